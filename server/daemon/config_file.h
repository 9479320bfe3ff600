// The daemon's configuration file: TOML, with a key for each flag.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace snapvm::server {

struct Setting {
  enum class Type { kBoolean, kText, kList };

  std::string name;
  Type type = Type::kText;
  // As they would follow a flag, each with its place: "FILE:LINE". A boolean is "true" or "false".
  struct Value {
    std::string text;
    std::string place;
  };
  std::vector<Value> values;
  std::string place;
};

// The settings in the order of their lines. Knows no names: an error, which begins with its place,
// is of syntax or of a type that no flag takes.
StatusOr<std::vector<Setting>> ReadConfigFile(const std::string& path);

}  // namespace snapvm::server
