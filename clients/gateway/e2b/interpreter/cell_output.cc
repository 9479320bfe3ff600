#include "clients/gateway/e2b/interpreter/cell_output.h"

#include <algorithm>

#include "base/text.h"
#include "clients/gateway/json.h"

namespace snapvm::gateway {
namespace {

constexpr char kRecordSeparator = '\x1e';

// In ASCII, since the Python SDK also ends a line at U+2028 and the like.
std::string AsciiLine(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

// How much of `text` is left without a last character that is not complete.
size_t WholeCharacterBytes(std::string_view text) {
  for (size_t back = 1; back <= std::min<size_t>(3, text.size()); ++back) {
    const auto byte = static_cast<unsigned char>(text[text.size() - back]);
    if ((byte & 0xC0) == 0x80) continue;
    const size_t length = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : byte >= 0xC0 ? 2 : 1;
    return length > back ? text.size() - back : text.size();
  }
  return text.size();
}

// Takes the first `bytes` out of `text`.
std::string TakeTextLine(const char* type, std::string& text, size_t bytes, int64_t time_ns) {
  if (bytes == 0) return "";
  std::string line =
      AsciiLine({{"type", type}, {"text", text.substr(0, bytes)}, {"timestamp", time_ns}});
  text.erase(0, bytes);
  return line;
}

}  // namespace

std::string CellOutput::AddStdout(std::string_view bytes, int64_t time_ns) {
  std::string lines;
  while (!bytes.empty()) {
    accepted_ = true;
    const size_t end = bytes.find(state_ == State::kText ? kRecordSeparator : '\n');
    const bool ends = end != std::string_view::npos;
    const std::string_view piece = bytes.substr(0, end);
    bytes.remove_prefix(piece.size() + (ends ? 1 : 0));
    if (state_ == State::kText) {
      stdout_ += piece;
      const size_t ready = ends ? stdout_.size() : WholeCharacterBytes(stdout_);
      lines += TakeTextLine("stdout", stdout_, ready, time_ns);
      if (ends) state_ = State::kRecordStart;
      continue;
    }
    if (!piece.empty()) state_ = State::kRecord;
    lines += piece;
    if (ends && std::exchange(state_, State::kText) == State::kRecord) lines += '\n';
  }
  return lines + FlushStderr(time_ns);
}

StatusOr<std::string> CellOutput::AddStderr(std::string_view bytes, int64_t time_ns) {
  stderr_ += bytes;
  std::string lines = FlushStderr(time_ns);
  if (stderr_.size() <= kMaxHeldBytes) return lines;
  return absl::DataLossError(Cat("the sandbox's interpreter printed more than ",
                                 FormatSize(kMaxHeldBytes), " on stderr out of turn"));
}

StatusOr<std::string> CellOutput::Finish(int64_t time_ns) {
  if (in_line()) return absl::DataLossError("the sandbox's interpreter ended within a result");
  const std::string line = TakeTextLine("stdout", stdout_, stdout_.size(), time_ns);
  return line + TakeTextLine("stderr", stderr_, stderr_.size(), time_ns);
}

std::string CellOutput::FlushStderr(int64_t time_ns) {
  if (!accepted_ || in_line()) return "";
  return TakeTextLine("stderr", stderr_, WholeCharacterBytes(stderr_), time_ns);
}

std::string CellErrorLine(std::string_view name, std::string_view value) {
  return AsciiLine({{"type", "error"}, {"name", name}, {"value", value}, {"traceback", ""}});
}

}  // namespace snapvm::gateway
