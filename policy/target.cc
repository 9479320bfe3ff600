#include "policy/target.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace snapvm::policy {
namespace {

Status AmbiguousTarget(std::string_view what) {
  return absl::InvalidArgumentError(Cat("its path has ", what));
}

bool HasEscapeAt(std::string_view text, size_t at) {
  return text[at] == '%' && at + 2 < text.size() && absl::ascii_isxdigit(text[at + 1]) &&
         absl::ascii_isxdigit(text[at + 2]);
}

template <typename Plain>
std::string Escaped(std::string_view text, const Plain& is_plain) {
  std::string escaped;
  for (const char c : text) {
    escaped += is_plain(c) ? std::string(1, c) : absl::StrFormat("%%%02X", static_cast<uint8_t>(c));
  }
  return escaped;
}

std::string InAscii(std::string_view text) { return Escaped(text, absl::ascii_isascii); }

std::vector<absl::string_view> SplitAtSlashes(std::string_view decoded) {
  return absl::StrSplit(ToAbsl(decoded), absl::ByAnyChar("/\\"), absl::SkipEmpty());
}

// For a decoded segment that is not itself "." or "..".
Status CheckSegment(const std::string& segment) {
  if (std::ranges::any_of(segment, absl::ascii_iscntrl))
    return AmbiguousTarget("a control character");
  for (const absl::string_view part : SplitAtSlashes(segment)) {
    const absl::string_view name = absl::StripAsciiWhitespace(part.substr(0, part.find(';')));
    if (name == "." || name == "..")
      return AmbiguousTarget("a '..' that only some servers would see");
  }
  if (segment.find_first_of("/\\", segment.find(';')) != std::string::npos) {
    return AmbiguousTarget("an escaped slash after a ';'");
  }
  const std::string lower = absl::AsciiStrToLower(segment);
  for (const char* twice : {"%2e", "%2f", "%5c", "%25"}) {
    if (lower.find(twice) != std::string::npos)
      return AmbiguousTarget("a character that is escaped twice");
  }
  // An overlong form of UTF-8, which old servers read as "." or "/".
  const bool overlong = segment.find_first_of("\xc0\xc1") != std::string::npos;
  return overlong ? AmbiguousTarget("bytes that are not UTF-8") : OkStatus();
}

}  // namespace

StatusOr<Target> ParseTarget(std::string_view text) {
  if (!text.starts_with('/')) return AmbiguousTarget("no / at its start");
  if (std::ranges::any_of(text, [](char c) { return absl::ascii_iscntrl(c) || c == ' '; })) {
    return AmbiguousTarget("a space or a control character");
  }
  if (text.find('#') != std::string_view::npos) return AmbiguousTarget("a '#'");
  const std::string_view path = text.substr(0, text.find('?'));
  if (path.find('\\') != std::string_view::npos) return AmbiguousTarget("a backslash");
  for (size_t at = 0; at < path.size(); ++at) {
    if (path[at] == '%' && !HasEscapeAt(path, at))
      return AmbiguousTarget("a '%' that begins no escape");
  }

  Target target{.query = InAscii(text.substr(path.size()))};
  std::vector<std::string_view> written;
  bool directory = false;
  for (const absl::string_view piece : absl::StrSplit(ToAbsl(path.substr(1)), '/')) {
    std::string segment = PercentDecoded(ToStd(piece));
    directory = segment.empty() || segment == "." || segment == "..";
    if (segment == "..") {
      if (written.empty()) return AmbiguousTarget("a '..' that leads above its root");
      written.pop_back();
      target.segments.pop_back();
    }
    if (directory) continue;
    RETURN_IF_ERROR(CheckSegment(segment));
    written.push_back(ToStd(piece));
    target.segments.push_back(std::move(segment));
  }
  for (const std::string_view piece : written) target.path += "/" + InAscii(piece);
  if (directory) target.path += '/';
  for (const std::string& segment : target.segments) {
    for (std::string& part : LenientSegments(segment)) target.loose.push_back(std::move(part));
  }
  return target;
}

std::vector<std::string> LenientSegments(std::string_view segment) {
  std::vector<std::string> parts;
  for (absl::string_view part : SplitAtSlashes(segment)) {
    part = part.substr(0, part.find(';'));
    part = part.substr(0, part.find_last_not_of(". ") + 1);
    if (!part.empty()) parts.push_back(absl::AsciiStrToLower(part));
  }
  return parts;
}

std::string PercentDecoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    if (HasEscapeAt(text, at)) {
      decoded += absl::HexStringToBytes(ToAbsl(text.substr(at + 1, 2)));
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

std::string PercentEncoded(std::string_view text) {
  return Escaped(text, [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-._~").find(c) != std::string_view::npos;
  });
}

std::vector<std::string_view> ParametersOf(std::string_view query) {
  if (query.starts_with('?')) query.remove_prefix(1);
  std::vector<std::string_view> parameters;
  if (query.empty()) return parameters;
  for (const absl::string_view each : absl::StrSplit(ToAbsl(query), '&')) {
    parameters.push_back(ToStd(each));
  }
  return parameters;
}

}  // namespace snapvm::policy
