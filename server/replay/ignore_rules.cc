#include "server/replay/ignore_rules.h"

#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"
#include "server/core/validation.h"

namespace snapvm::server {
namespace {

constexpr int kMaxPatterns = 64;
constexpr uint64_t kMaxPatternBytes = kKiB;
constexpr int64_t kMaxExpressionMemoryBytes = kMiB;

Status CheckPatterns(const google::protobuf::RepeatedPtrField<std::string>& patterns,
                     std::string_view what) {
  if (patterns.size() > kMaxPatterns) {
    return Error(v1::LIMIT_EXCEEDED, Cat("there are ", patterns.size(), " patterns of ", what,
                                         " to ignore, and the limit is ", kMaxPatterns));
  }
  for (const std::string& pattern : patterns) {
    RETURN_IF_ERROR(CheckSize(Cat("a pattern of ", what), pattern.size(), kMaxPatternBytes));
    if (pattern.empty() || pattern.find('\0') != std::string::npos) {
      return Error(v1::INVALID_REQUEST,
                   Cat("a pattern of ", what, " to ignore is empty or holds a NUL; leave it out"));
    }
  }
  return OkStatus();
}

}  // namespace

StatusOr<IgnoreRules> IgnoreRules::Of(const v1::ReplayRequest& request) {
  RETURN_IF_ERROR(CheckPatterns(request.ignore_paths(), "paths"));
  RETURN_IF_ERROR(CheckPatterns(request.ignore_output(), "output"));
  IgnoreRules ignore_rules;
  for (std::string path : request.ignore_paths()) {
    while (path.ends_with('/')) path.pop_back();
    while (path.starts_with("./")) path.erase(0, 2);
    ignore_rules.paths_.push_back(std::move(path));  // "/" is now "", which leads every path.
  }
  RE2::Options options;
  options.set_log_errors(false);
  options.set_never_capture(true);
  options.set_max_mem(kMaxExpressionMemoryBytes);
  for (const std::string& pattern : request.ignore_output()) {
    auto expression = std::make_shared<const RE2>(pattern, options);
    if (!expression->ok()) {
      return Error(v1::INVALID_REQUEST, Cat(Quoted(pattern),
                                            " is not a regular expression in "
                                            "RE2's syntax: ",
                                            Printable(expression->error(), 256)));
    }
    ignore_rules.expressions_.push_back(std::move(expression));
  }
  return ignore_rules;
}

bool IgnoreRules::CoversPath(const std::string& path) const {
  return std::any_of(paths_.begin(), paths_.end(), [&](const std::string& pattern) {
    const auto matches = [&](size_t from) {
      return fnmatch(pattern.c_str(), path.c_str() + from, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    };
    if (pattern.empty() || pattern.starts_with('/')) return matches(0);
    for (size_t slash = 0; slash < path.size(); slash = path.find('/', slash + 1)) {
      if (matches(slash + 1)) return true;
    }
    return false;
  });
}

std::string IgnoreRules::Clean(std::string line) const {
  if (!covers_output()) return line;
  const std::string_view end = line.ends_with("\r\n") ? "\r\n" : line.ends_with('\n') ? "\n" : "";
  line.resize(line.size() - end.size());
  const bool blank = line.empty();
  for (const auto& expression : expressions_) RE2::GlobalReplace(&line, *expression, "");
  if (blank || !line.empty()) line += end;
  return line;
}

}  // namespace snapvm::server
