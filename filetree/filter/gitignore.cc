#include "filetree/filter/gitignore.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"

namespace snapvm::filetree {
namespace {

using ByteSet = std::bitset<256>;

constexpr uint32_t kStar = 256;
constexpr uint32_t kFirstSet = 257;  // Which is that of `?`.

bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Takes one byte, which may be escaped.
std::optional<uint8_t> TakeByte(std::string_view& text) {
  Consume(text, "\\");
  if (text.empty()) return std::nullopt;
  const auto byte = static_cast<uint8_t>(text.front());
  text.remove_prefix(1);
  return byte;
}

std::string_view WithoutTrailingSpaces(std::string_view line) {
  size_t end = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == ' ') continue;
    if (line[i] == '\\') ++i;
    end = i + 1;
  }
  return line.substr(0, end);
}

bool AddClass(std::string_view name, ByteSet& set) {
  constexpr std::pair<std::string_view, bool (*)(unsigned char)> kClasses[] = {
      {"alnum", absl::ascii_isalnum},
      {"alpha", absl::ascii_isalpha},
      {"blank", absl::ascii_isblank},
      {"cntrl", absl::ascii_iscntrl},
      {"digit", absl::ascii_isdigit},
      {"graph", absl::ascii_isgraph},
      {"lower", absl::ascii_islower},
      {"print", absl::ascii_isprint},
      {"punct", absl::ascii_ispunct},
      // Git leaves out the form feed and the vertical tab.
      {"space", [](unsigned char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }},
      {"upper", absl::ascii_isupper},
      {"xdigit", absl::ascii_isxdigit}};
  for (const auto& [known, has] : kClasses) {
    if (known != name) continue;
    for (unsigned char c = 0; c < 128; ++c) set[c] = set[c] || has(c);
    return true;
  }
  return false;
}

// Takes a bracket expression, from after its '['.
std::optional<ByteSet> TakeSet(std::string_view& text) {
  const bool negated = Consume(text, "!") || Consume(text, "^");
  ByteSet set;
  unsigned range_start = 0;  // The byte before, if a range may begin with it.
  const char* close = nullptr;
  do {
    if (text.starts_with("[:")) {
      if (close == nullptr || close < text.data()) {
        if (text.find(']') == std::string_view::npos) return std::nullopt;
        close = &text[text.find(']')];
      }
      if (const size_t size = close - text.data(); size > 2 && text[size - 1] == ':') {
        if (!AddClass(text.substr(2, size - 3), set)) return std::nullopt;
        text.remove_prefix(size + 1);
        range_start = 0;
        continue;
      }
    }
    const bool is_range = range_start != 0 && !text.starts_with("-]") && Consume(text, "-");
    const std::optional<uint8_t> byte = TakeByte(text);
    if (!byte) return std::nullopt;
    for (unsigned c = is_range ? range_start : *byte; c <= *byte; ++c) set.set(c);
    range_start = is_range ? 0 : *byte;
  } while (!Consume(text, "]"));
  return negated ? ~set : set;
}

// Whether `pattern` covers all of `items`. An element that `is_run` stands for any number of items,
// and any other for one that it `fits`. Only the latest run ever has to grow.
template <typename Pattern, typename Items, typename IsRun, typename Fits>
bool Covers(const Pattern& pattern, const Items& items, IsRun is_run, Fits fits) {
  size_t next = 0;
  size_t after_run = 0;  // 0 until there has been one.
  size_t run_end = 0;
  for (size_t item = 0; item < items.size();) {
    if (next < pattern.size() && is_run(pattern[next])) {
      after_run = ++next;
      run_end = item;
    } else if (next < pattern.size() && fits(pattern[next], items[item])) {
      ++next;
      ++item;
    } else if (after_run != 0) {
      next = after_run;
      item = ++run_end;
    } else {
      return false;
    }
  }
  return std::all_of(pattern.begin() + next, pattern.end(), is_run);
}

}  // namespace

GitIgnore::GitIgnore(std::string_view content) : sets_{~ByteSet()} {
  Consume(content, "\xef\xbb\xbf");
  while (!content.empty()) {
    std::string_view line = content.substr(0, content.find('\n'));
    content.remove_prefix(std::min(line.size() + 1, content.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!line.starts_with('#')) AddRule(WithoutTrailingSpaces(line.substr(0, line.find('\0'))));
  }
}

void GitIgnore::AddRule(std::string_view line) {
  Rule rule;
  rule.negated = Consume(line, "!");
  rule.directories_only = line.ends_with('/');
  if (rule.directories_only) line.remove_suffix(1);
  rule.anchored = line.find('/') != std::string_view::npos;
  Consume(line, "/");
  std::optional<std::vector<Part>> parts = ParseParts(line, rule.anchored);
  if (line.empty() || !parts) return;
  rule.parts = *std::move(parts);
  rules_.push_back(std::move(rule));
}

std::optional<std::vector<GitIgnore::Part>> GitIgnore::ParseParts(std::string_view pattern,
                                                                  bool anchored) {
  std::vector<Part> parts(1);
  while (!pattern.empty()) {
    std::vector<Token>& tokens = parts.back().tokens;
    if (const size_t stars = std::min(pattern.find_first_not_of('*'), pattern.size()); stars > 0) {
      pattern.remove_prefix(stars);
      const bool any_depth = anchored && stars > 1 && tokens.empty();
      if (any_depth && pattern.starts_with('/')) {
        parts.back().any_depth = true;
        continue;
      }
      tokens.push_back(kStar);
      // Unless a plain slash follows, `**` stands for at least one name.
      if (any_depth && (pattern.empty() || pattern.starts_with("\\/"))) {
        parts.push_back({.any_depth = true});
      }
    } else if (Consume(pattern, "?")) {
      tokens.push_back(kFirstSet);
    } else if (Consume(pattern, "[")) {
      const std::optional<ByteSet> set = TakeSet(pattern);
      if (!set) return std::nullopt;
      tokens.push_back(kFirstSet + sets_.size());
      sets_.push_back(*set);
    } else if (const std::optional<uint8_t> byte = TakeByte(pattern); !byte) {
      return std::nullopt;
    } else if (*byte == '/') {
      parts.emplace_back();
    } else {
      tokens.push_back(*byte);
    }
  }
  return parts;
}

bool GitIgnore::Matches(const Part& part, std::string_view name) const {
  const auto fits = [this](Token token, char c) {
    const auto byte = static_cast<uint8_t>(c);
    return token < kStar ? token == byte : sets_[token - kFirstSet][byte];
  };
  // Most rules, such as "*.o", are ruled out by a name's end.
  if (part.tokens.empty() || name.empty()) return false;
  if (part.tokens.back() != kStar && !fits(part.tokens.back(), name.back())) return false;
  return Covers(
      part.tokens, name, [](Token token) { return token == kStar; }, fits);
}

std::optional<bool> GitIgnore::Ignores(std::span<const std::string_view> path,
                                       bool is_directory) const {
  if (path.empty()) return std::nullopt;
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if (rule->directories_only && !is_directory) continue;
    if (Covers(
            rule->parts, rule->anchored ? path : path.last(1),
            [](const Part& part) { return part.any_depth; },
            [this](const Part& part, std::string_view name) { return Matches(part, name); })) {
      return !rule->negated;
    }
  }
  return std::nullopt;
}

}  // namespace snapvm::filetree
