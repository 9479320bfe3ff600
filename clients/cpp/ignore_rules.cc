#include "clients/cpp/ignore_rules.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace snapvm::sdk {
namespace {

// Matches the paths that `pattern` names, and those below them.
std::string ExpressionFor(absl::string_view pattern) {
  std::string expression;
  while (!pattern.empty()) {
    if (absl::ConsumePrefix(&pattern, "**/")) {
      expression += "(.*/)?";
    } else if (absl::ConsumePrefix(&pattern, "**")) {
      expression += ".*";
    } else if (absl::ConsumePrefix(&pattern, "*")) {
      expression += "[^/]*";
    } else if (absl::ConsumePrefix(&pattern, "?")) {
      expression += "[^/][\\x80-\\xbf]*";  // One character of UTF-8.
    } else if (pattern.front() == '[') {
      const absl::string_view set =
          pattern.substr(0, std::min(pattern.find(']'), pattern.size()) + 1);
      expression += std::string(set);
      pattern.remove_prefix(set.size());
    } else {
      if (pattern.size() > 1) absl::ConsumePrefix(&pattern, "\\");
      expression += RE2::QuoteMeta(std::string(1, pattern.front()));
      pattern.remove_prefix(1);
    }
  }
  return expression + "(/.*)?";
}

bool MayMatchBelow(const std::string& pattern, const std::string& directory) {
  const size_t wildcard = pattern.find_first_of("*?[\\");
  const std::string inside = directory + "/";
  if (pattern.starts_with(inside)) return true;
  if (wildcard == std::string::npos || !inside.starts_with(pattern.substr(0, wildcard)))
    return false;
  return pattern.find("**") != std::string::npos ||
         std::ranges::count(pattern, '/') >= std::ranges::count(inside, '/');
}

}  // namespace

StatusOr<IgnoreRules> IgnoreRules::Parse(std::string_view text) {
  RE2::Options options(RE2::Latin1);
  options.set_dot_nl(true);
  options.set_log_errors(false);
  IgnoreRules parsed;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(ToAbsl(text), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    const bool is_exception = absl::ConsumePrefix(&line, "!");
    const std::filesystem::path path(ToStd(absl::StripAsciiWhitespace(line)));
    std::string pattern = path.lexically_normal().relative_path();
    if (pattern.ends_with('/')) pattern.pop_back();
    if (pattern.empty()) continue;
    auto matcher = std::make_unique<RE2>(ExpressionFor(pattern), options);
    if (!matcher->ok()) {
      return absl::InvalidArgumentError(Cat("line ", number, ": ", Quoted(ToStd(line)),
                                            " is not a pattern; write a literal [ as \\["));
    }
    parsed.rules_.push_back({std::move(pattern), is_exception, std::move(matcher)});
  }
  return parsed;
}

bool IgnoreRules::Ignores(const std::string& path) const { return Skips(path, false); }

bool IgnoreRules::Skips(const std::string& path, bool is_directory) const {
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if (RE2::FullMatch(path, *rule->matcher)) return !rule->is_exception;
    if (is_directory && rule->is_exception && MayMatchBelow(rule->pattern, path)) return false;
  }
  return false;
}

}  // namespace snapvm::sdk
