// The differences that a caller of Replay has said do not count.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "snapvm/v1/replay.pb.h"

namespace re2 {
class RE2;
}

namespace snapvm::server {

// Thread-safe.
class IgnoreRules {
 public:
  // Checks the request's patterns.
  static StatusOr<IgnoreRules> Of(const v1::ReplayRequest& request);

  // `path` is absolute.
  bool CoversPath(const std::string& path) const;

  bool covers_output() const { return !expressions_.empty(); }

  // A line of output without what the expressions match. They do not see its line end. If they take
  // all the rest, that goes too.
  std::string Clean(std::string line) const;

 private:
  std::vector<std::string> paths_;
  std::vector<std::shared_ptr<const re2::RE2>> expressions_;
};

}  // namespace snapvm::server
