#include "clients/gateway/e2b/guest/multipart.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"

namespace snapvm::gateway::envd {
namespace {

constexpr size_t kMaxBoundaryBytes = 256;

Status MalformedForm(std::string_view cause) {
  return absl::InvalidArgumentError(Cat("the multipart form is malformed: ", cause));
}

// Takes what comes before the first of `ends`, and leaves that.
std::string TakeUntil(std::string_view& text, const char* ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return std::string(absl::StripAsciiWhitespace(ToAbsl(taken)));
}

// `text` begins at a quote. Some clients escape a backslash and some do not, so before most
// characters it stands for itself.
std::optional<std::string> TakeQuoted(std::string_view& text) {
  std::string value;
  for (size_t i = 1; i < text.size(); ++i) {
    if (text[i] == '"') {
      text.remove_prefix(i + 1);
      return value;
    }
    if (text.substr(i).starts_with("\\\\") || text.substr(i).starts_with("\\\"")) ++i;
    value += text[i];
  }
  return std::nullopt;
}

}  // namespace

StatusOr<HeaderValue> HeaderValue::Parse(std::string_view text) {
  const auto malformed = [whole = text] {
    return absl::InvalidArgumentError(Cat("the header value ", Quoted(whole), " is malformed"));
  };
  HeaderValue header;
  header.type = absl::AsciiStrToLower(TakeUntil(text, ";"));
  while (text.size() > 1) {
    text.remove_prefix(1);
    const std::string name = absl::AsciiStrToLower(TakeUntil(text, "=;"));
    if (!text.starts_with('=')) return malformed();
    text.remove_prefix(1);
    const std::optional<std::string> value =
        text.starts_with('"') ? TakeQuoted(text) : TakeUntil(text, ";");
    if (!value || !TakeUntil(text, ";").empty()) return malformed();
    if (!header.parameters.emplace(name, *value).second) return malformed();
  }
  return header;
}

StatusOr<MultipartReader> MultipartReader::Create(ByteSource source, std::string_view boundary) {
  if (boundary.empty() || boundary.size() > kMaxBoundaryBytes) {
    return MalformedForm(
        Cat("Content-Type needs a boundary of 1 to ", kMaxBoundaryBytes, " bytes"));
  }
  return MultipartReader(std::move(source), Cat("\r\n--", boundary));
}

Status MultipartReader::Fill() {
  ASSIGN_OR_RETURN(const std::string piece, source_());
  if (piece.empty()) return MalformedForm("it ends before its last boundary");
  buffer_.erase(0, std::exchange(used_, 0));
  buffer_ += piece;
  return OkStatus();
}

StatusOr<std::string> MultipartReader::Read() {
  while (in_part_) {
    const std::string_view text = unread();
    const void* match = memmem(text.data(), text.size(), delimiter_.data(), delimiter_.size());
    // Without a match, the last bytes may be the start of one.
    size_t content = match != nullptr ? static_cast<const char*>(match) - text.data()
                                      : text.size() - std::min(text.size(), delimiter_.size());
    if (match != nullptr && content == 0 && text.size() >= delimiter_.size() + 2) {
      const std::string_view after = text.substr(delimiter_.size(), 2);
      if (after == "--" || after == "\r\n" || after[0] == ' ' || after[0] == '\t') {
        used_ += delimiter_.size();
        in_part_ = false;
        break;
      }
      // A longer word that begins like the boundary.
      content = 1;
    }
    if (content > 0) return buffer_.substr(std::exchange(used_, used_ + content), content);
    RETURN_IF_ERROR(Fill());
  }
  return "";
}

StatusOr<std::string> MultipartReader::ReadLine(size_t& bytes_left) {
  for (size_t searched = 0;;) {
    const size_t end = unread().substr(0, bytes_left).find("\r\n", searched);
    if (end != std::string_view::npos) {
      bytes_left -= end + 2;
      return buffer_.substr(std::exchange(used_, used_ + end + 2), end);
    }
    if (unread().size() >= bytes_left) {
      return MalformedForm(Cat("a part's headers are past the limit of ", kMaxHeadBytes, " bytes"));
    }
    searched = std::max<size_t>(unread().size(), 1) - 1;
    RETURN_IF_ERROR(Fill());
  }
}

StatusOr<std::optional<FormPart>> MultipartReader::NextPart() {
  while (in_part_) RETURN_IF_ERROR(Read().status());
  ended_ = ended_ || unread().starts_with("--");
  if (ended_) return std::nullopt;

  size_t bytes_left = kMaxHeadBytes;
  ASSIGN_OR_RETURN(std::string line, ReadLine(bytes_left));
  if (!absl::StripAsciiWhitespace(line).empty()) return MalformedForm("text follows a boundary");
  FormPart part;
  while (true) {
    ASSIGN_OR_RETURN(line, ReadLine(bytes_left));
    if (line.empty()) break;
    std::string_view rest = line;
    const std::string name = absl::AsciiStrToLower(TakeUntil(rest, ":"));
    if (rest.empty()) return MalformedForm(Cat("the header ", Quoted(line), " has no colon"));
    if (name != "content-disposition" && name != "content-transfer-encoding") continue;
    ASSIGN_OR_RETURN(HeaderValue value, HeaderValue::Parse(rest.substr(1)));
    if (name == "content-disposition") {
      part = {value.parameters["name"], value.parameters["filename"]};
    } else if (value.type != "binary" && value.type != "8bit" && value.type != "7bit") {
      return MalformedForm(Cat("a part is encoded as ", Quoted(value.type)));
    }
  }
  in_part_ = true;
  return part;
}

}  // namespace snapvm::gateway::envd
