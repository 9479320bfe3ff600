#include "server/net/http_reader.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"

namespace snapvm::server::net {
namespace {

constexpr size_t kMaxFields = 256;

Status Malformed(std::string_view what) {
  return absl::InvalidArgumentError(Cat("its HTTP has ", what));
}

bool HasName(std::string_view field, std::string_view name) {
  return absl::EqualsIgnoreCase(ToAbsl(field.substr(0, field.find(':'))), ToAbsl(name));
}

// This also refuses a line that continues the one before, and a space before the colon.
Status CheckField(std::string_view line) {
  const size_t end = std::find_if_not(line.begin(), line.end(), IsTokenCharacter) - line.begin();
  if (end > 0 && end < line.size() && line[end] == ':') return OkStatus();
  return Malformed("a header line that is not NAME: VALUE");
}

std::optional<uint64_t> ReadNumber(std::string_view text, int base) {
  // Some servers wrap around at 63 bits, and none is sent so much.
  constexpr uint64_t kMaxNumber = uint64_t{1} << 50;
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  if (error != std::errc() || end != text.end() || number > kMaxNumber) return std::nullopt;
  return number;
}

StatusOr<std::string_view> WithoutEnd(std::string_view line) {
  line.remove_suffix(line.ends_with("\r\n") ? 2 : 1);
  const auto control = [](char c) { return absl::ascii_iscntrl(c) && c != '\t'; };
  if (std::any_of(line.begin(), line.end(), control)) return Malformed("a control character");
  return line;
}

}  // namespace

bool IsTokenCharacter(char c) {
  return absl::ascii_isalnum(c) ||
         std::string_view("!#$%&'*+-.^_`|~").find(c) != std::string_view::npos;
}

std::vector<std::string_view> HttpHead::Values(std::string_view name) const {
  std::vector<std::string_view> values;
  for (const std::string_view field : fields) {
    if (!HasName(field, name)) continue;
    values.push_back(ToStd(absl::StripAsciiWhitespace(ToAbsl(field.substr(name.size() + 1)))));
  }
  return values;
}

void HttpHead::Remove(std::string_view name) {
  std::erase_if(fields, [name](const std::string& field) { return HasName(field, name); });
}

std::string HttpHead::Text() const {
  std::string text = first_line + "\r\n";
  for (const std::string& field : fields) text.append(field).append("\r\n");
  return text.append("\r\n");
}

StatusOr<std::optional<HttpHead>> HttpReader::Read(std::string_view& input, std::string* passed) {
  const auto take = [&input](size_t count) {
    const std::string_view taken = input.substr(0, count);
    input.remove_prefix(taken.size());
    return taken;
  };
  while (!input.empty()) {
    if (part_ == Part::kBody || part_ == Part::kChunk) {
      const std::string_view content = take(remaining_bytes_);
      if (passed != nullptr) *passed += content;
      remaining_bytes_ -= content.size();
      if (remaining_bytes_ == 0) part_ = part_ == Part::kBody ? Part::kHead : Part::kChunkEnd;
      continue;
    }
    line_ += take(std::min(input.find('\n'), input.size()) + 1);
    if (head_bytes_ + line_.size() > kMaxHeadBytes) return Malformed("a head of over 64 KiB");
    if (!line_.ends_with('\n')) break;
    const std::string whole = std::exchange(line_, {});
    ASSIGN_OR_RETURN(const std::string_view line, WithoutEnd(whole));

    if (part_ != Part::kHead) {
      if (!whole.ends_with("\r\n")) return Malformed("a line without CR in a chunked body");
      RETURN_IF_ERROR(TakeFramingLine(line));
      if (passed != nullptr) *passed += whole;
    } else if (head_bytes_ == 0 && line.empty()) {
      if (passed != nullptr) *passed += whole;
    } else if (line.empty()) {
      head_bytes_ = 0;
      return std::exchange(head_, {});
    } else if (head_bytes_ == 0) {
      head_.first_line = line;
      head_bytes_ = whole.size();
    } else {
      RETURN_IF_ERROR(CheckField(line));
      if (head_.fields.size() == kMaxFields) return Malformed("over 256 header lines");
      head_.fields.emplace_back(line);
      head_bytes_ += whole.size();
    }
  }
  return std::nullopt;
}

Status HttpReader::TakeFramingLine(std::string_view line) {
  if (part_ == Part::kChunkEnd) {
    part_ = Part::kChunkSize;
    return line.empty() ? OkStatus() : Malformed("a chunk that is longer than it says");
  }
  if (part_ == Part::kTrailer) {
    if (line.empty()) part_ = Part::kHead;
    if (HasName(line, "host")) return Malformed("a Host after the body");
    return line.empty() ? OkStatus() : CheckField(line);
  }
  const std::optional<uint64_t> size = ReadNumber(line.substr(0, line.find(';')), 16);
  // A server might look past the end of the line for a closing quotation mark.
  if (!size || line.find('"') != std::string_view::npos) return Malformed("a bad chunk size");
  remaining_bytes_ = *size;
  part_ = *size > 0 ? Part::kChunk : Part::kTrailer;
  return OkStatus();
}

StatusOr<bool> HttpReader::ExpectBody(const HttpHead& head) {
  const std::vector<std::string_view> codings = head.Values("transfer-encoding");
  const std::vector<std::string_view> lengths = head.Values("content-length");
  if (codings.size() + lengths.size() > 1) return Malformed("two lengths for one body");
  if (!codings.empty()) {
    if (!absl::EqualsIgnoreCase(ToAbsl(codings[0]), "chunked")) {
      return Malformed("a Transfer-Encoding other than chunked");
    }
    part_ = Part::kChunkSize;
    return true;
  }
  if (lengths.empty()) return false;
  const std::optional<uint64_t> length = ReadNumber(lengths[0], 10);
  if (!length) return Malformed("a bad Content-Length");
  remaining_bytes_ = *length;
  if (*length > 0) part_ = Part::kBody;
  return true;
}

bool HttpReader::between_messages() const {
  return part_ == Part::kHead && head_bytes_ == 0 && line_.empty();
}

}  // namespace snapvm::server::net
