// Profiles: how to install and run one agent. docs/profiles.md is their manual.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "snapvm/v1/machine.pb.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::cli {

// Where the agent's model is.
struct ModelEndpoint {
  // Reads "[https://]HOST[:PORT][/PATH]".
  static StatusOr<ModelEndpoint> Parse(std::string_view text);

  std::string host;  // With its port, as a secret has it.
  std::string text;  // What "{endpoint}" stands for.
};

struct Download {
  std::string file;
  // One of these two.
  std::string url;
  std::string npm;  // NAME@VERSION.
  std::string sha256;
};

struct ImageRecipe {
  std::string from;  // An image. Empty: Debian.
  std::vector<Download> downloads;
  v1::Policy policy;
  std::string install;
};

struct Profile {
  struct Secret {
    std::string name;
    std::string prefix;  // A key that is typed goes into the last secret whose prefix it has.
  };

  std::string name;
  std::vector<std::string> command;
  ModelEndpoint endpoint;
  bool own_endpoint =
      false;  // Its host is the one that the file names, whatever has overridden it.
  v1::Machine machine;
  std::vector<Secret> secrets;  // Alternatives, of which a session gets one.
  std::vector<std::string> environment;
  v1::Policy policy;
  std::set<std::string> expected_refusals;  // Hosts whose first refusal gives no notice.
  ImageRecipe image;
};

// The user's profile of that name, or else the built-in one. A UsageError if there is neither. If
// `endpoint` is not empty, it replaces the profile's.
StatusOr<Profile> LoadProfile(const std::string& name, const std::string& endpoint);

// The same from TOML. Errors begin with `file_name`.
StatusOr<Profile> ParseProfile(const std::string& name, std::string_view text,
                               const std::string& file_name, const std::string& endpoint);

// The text of a built-in profile. Empty if there is none.
std::string_view BuiltInProfile(std::string_view name);

}  // namespace snapvm::cli
