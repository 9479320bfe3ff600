#include "server/replay/output_check.h"

#include <algorithm>
#include <utility>

namespace snapvm::server {
namespace {

// Bounds the work of an expression on one line, which can grow with the square of its length.
constexpr size_t kMaxLineBytes = 16 * kKiB;

constexpr size_t kBytesBeforeDifference = 60;
constexpr size_t kExcerptBytes = 200;

std::string Excerpt(std::string_view line, size_t difference) {
  const size_t from = difference - std::min(difference, kBytesBeforeDifference);
  return std::string(line.substr(from, kExcerptBytes));
}

}  // namespace

void OutputCheck::Lines::Add(std::string_view data) {
  buffer_.erase(0, std::exchange(position_, 0));
  buffer_ += data;
}

std::optional<std::string> OutputCheck::Lines::Next() {
  std::string_view line = rest().substr(0, kMaxLineBytes);
  if (const size_t end = line.find('\n'); end != std::string_view::npos) {
    line = line.substr(0, end + 1);
  } else if (line.size() < kMaxLineBytes) {
    return std::nullopt;
  }
  position_ += line.size();
  return std::string(line);
}

OutputCheck::OutputCheck(snapshot::Volumes& volumes, const OutputLog& recorded,
                         std::optional<uint64_t> limit, const IgnoreRules& ignore_rules,
                         vmm::Cancelled cancelled)
    : limit_(limit),
      ignore_rules_(ignore_rules),
      cancelled_(std::move(cancelled)),
      streams_{Stream{v1::Output::STDOUT, {volumes, recorded}},
               Stream{v1::Output::STDERR, {volumes, recorded}}} {}

void OutputCheck::Take(const v1::Output& piece) {
  const MutexLock lock(mutex_);
  Stream& stream = streams_[piece.stream() == v1::Output::STDERR ? 1 : 0];
  if (stream.settled || !status_.ok()) return;
  stream.replayed.Add(piece.data());
  while (!stream.settled && Working()) {
    std::optional<std::string> line = stream.replayed.Next();
    if (!line) break;
    const std::string clean = ignore_rules_.Clean(*std::move(line));
    if (!clean.empty()) Compare(stream, clean);
  }
}

bool OutputCheck::CaughtUp() {
  const MutexLock lock(mutex_);
  return std::all_of(streams_.begin(), streams_.end(),
                     [this](Stream& stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                       if (stream.settled) return true;
                       LookAhead(stream);
                       return !stream.expected &&
                              (ignore_rules_.covers_output() ||
                               stream.replayed.rest().size() >= stream.recorded.rest().size());
                     });
}

Status OutputCheck::Finish(v1::StepReplay& replay) {
  const MutexLock lock(mutex_);
  for (Stream& stream : streams_) {
    if (!stream.settled) Compare(stream, ignore_rules_.Clean(std::string(stream.replayed.rest())));
    if (!stream.settled) Compare(stream, "");
    stream.settled = true;
    if (stream.difference) *replay.add_outputs() = *stream.difference;
  }
  return status_;
}

bool OutputCheck::Working() {
  if (status_.ok() && cancelled_ && cancelled_()) status_ = vmm::CallerGone();
  return status_.ok();
}

// Sets `expected`, unless the record has no more whole lines.
void OutputCheck::LookAhead(Stream& stream) {
  while (!stream.expected && Working()) {
    if (std::optional<std::string> line = stream.recorded.Next()) {
      ++stream.lines;
      std::string clean = ignore_rules_.Clean(*std::move(line));
      if (!clean.empty()) stream.expected = std::move(clean);
      continue;
    }
    if (stream.exhausted) return;
    const StatusOr<OutputLog::Piece> next = stream.cursor.Next();
    status_.Update(next.status());
    const OutputLog::Piece piece = next.value_or(nullptr);
    if (piece == nullptr || piece->offset() != stream.offset ||
        stream.offset >= limit_.value_or(UINT64_MAX)) {
      stream.exhausted = true;
      stream.cut = piece != nullptr || limit_.has_value();
      return;
    }
    stream.offset += piece->data().size();
    if (piece->stream() == stream.name) stream.recorded.Add(piece->data());
  }
}

// `line` is the copy's next, or empty for its end.
void OutputCheck::Compare(Stream& stream, const std::string& line) {
  LookAhead(stream);
  std::string expected;
  if (stream.expected) {
    expected = *std::exchange(stream.expected, std::nullopt);
  } else {
    ++stream.lines;
    expected = ignore_rules_.Clean(std::string(stream.recorded.rest()));
    stream.recorded = {};
    if (stream.cut) {
      stream.settled = true;
      // An expression cannot be trusted on half a line.
      if (ignore_rules_.covers_output() || line.starts_with(expected)) return;
    }
  }
  if (line == expected) return;
  const size_t at =
      std::mismatch(line.begin(), line.end(), expected.begin(), expected.end()).first -
      line.begin();
  v1::StepReplay::OutputDifference& difference = stream.difference.emplace();
  difference.set_stream(stream.name);
  difference.set_line(stream.lines);
  const bool brief = std::max(line.size(), expected.size()) <= kExcerptBytes;
  difference.set_recorded(Excerpt(expected, brief ? 0 : at));
  difference.set_replayed(Excerpt(line, brief ? 0 : at));
  stream.settled = true;
}

}  // namespace snapvm::server
