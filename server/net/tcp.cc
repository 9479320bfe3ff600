#include "server/net/tcp.h"

#include <algorithm>

#include "base/text.h"
#include "vmm/addresses.h"

namespace snapvm::server::net {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kMinSegmentBytes = 536;
constexpr uint32_t kMaxSegmentBytes = vmm::kMtuBytes - 40;
// A guest's kernel needs contiguous memory for each segment that it sends, and cannot wait for it.
constexpr uint32_t kMaxGuestSegmentBytes = 15 << 10;
constexpr uint8_t kOwnWindowShift = 4;
constexpr uint8_t kMaxWindowShift = 14;

constexpr Duration kFirstTimeout = 250ms;
constexpr int kMaxDoublings = 5;
constexpr int kMaxSilences = 24;  // About three minutes.
// A guest forgets, without a word, a connection that it has closed and the server has not.
constexpr Duration kHalfClosedCheck = 30s;

// A receiver delays its acknowledgement of a lone segment, so several must fit into a window.
uint32_t SegmentBytes(uint32_t wanted, uint32_t buffer_bytes) {
  return std::clamp(std::min(wanted, buffer_bytes / 4), kMinSegmentBytes, kMaxSegmentBytes);
}

}  // namespace

TcpStream::TcpStream(Link& link, const Segment& opening, size_t buffer_bytes)
    : link_(link),
      flow_(opening.flow),
      buffer_bytes_(buffer_bytes),
      guest_start_(opening.sequence),
      guest_shift_(opening.window_shift),
      max_segment_bytes_(SegmentBytes(opening.max_segment_bytes.value_or(0), buffer_bytes)),
      expected_(opening.sequence + 1),
      acknowledged_(Reader(RandomBytes(4)).Number(4)) {}

bool TcpStream::IsReplacedBy(const Segment& segment) const {
  return segment.opens() && segment.sequence != guest_start_;
}

void TcpStream::Receive(const Segment& segment) {
  if (state_ == State::kOffered || state_ == State::kBroken) return;
  silences_ = 0;
  if (segment.has(Segment::kReset)) {
    state_ = State::kBroken;
    return;
  }
  if (segment.has(Segment::kSyn) || !segment.has(Segment::kAck)) return;
  if (state_ == State::kAccepted) {
    if (segment.acknowledged != acknowledged_) return;
    state_ = State::kOpen;
    timer_ = kNoDeadline;
    stalls_ = 0;
  }
  TakeAcknowledgement(segment);
  TakeData(segment);
}

void TcpStream::TakeAcknowledgement(const Segment& segment) {
  const uint32_t progress = segment.acknowledged - acknowledged_;
  if (progress > ever_sent_) return;
  guest_window_ = uint32_t{segment.window} << std::min(guest_shift_.value_or(0), kMaxWindowShift);
  if (progress == 0) return;
  if (progress > outgoing_.size()) finish_acknowledged_ = true;
  outgoing_.Drop(std::min<size_t>(progress, outgoing_.size()));
  acknowledged_ += progress;
  ever_sent_ -= progress;
  sent_ -= std::min(sent_, progress);
  timer_ = kNoDeadline;
  stalls_ = 0;
}

void TcpStream::TakeData(const Segment& segment) {
  // Very large, by wrapping around, if something before this segment was lost.
  const uint32_t repeated = expected_ - segment.sequence;
  const bool behind = static_cast<int32_t>(repeated) > 0;
  if (!segment.data.empty() || segment.has(Segment::kFin) || behind) acknowledgement_due_ = true;
  if (guest_finished_ || repeated > segment.data.size()) return;
  const std::string_view fresh = segment.data.substr(repeated, ReceiveRoom());
  received_.Append(fresh);
  guest_finished_ = segment.has(Segment::kFin) && repeated + fresh.size() == segment.data.size();
  expected_ += fresh.size() + (guest_finished_ ? 1 : 0);
}

void TcpStream::Accept() {
  state_ = State::kAccepted;
  answered_ = true;
  SendAcceptance();
}

void TcpStream::Reset() {
  link_.Send(SegmentHeaders(NextSegment(acknowledged_ + sent_, Segment::kReset)));
  state_ = State::kBroken;
}

void TcpStream::Send(std::string_view data) {
  if (outgoing_.empty() && state_ == State::kOpen) timer_ = kNoDeadline;
  outgoing_.Append(data);
}

void TcpStream::Finish() {
  if (!finishing_) Send({});
  finishing_ = true;
}

void TcpStream::Flush(Deadline now) {
  if (state_ == State::kOffered || state_ == State::kBroken) return;
  const bool timed_out = now >= timer_;
  if (timed_out) {
    if (++silences_ > kMaxSilences) return Reset();
    stalls_ = std::min(stalls_ + 1, kMaxDoublings);
    timer_ = kNoDeadline;
    sent_ = 0;
  }
  if (state_ == State::kAccepted) {
    if (timed_out) SendAcceptance();
  } else {
    // An old sequence number makes the guest say what its window is.
    if (!SendData() && timed_out) link_.Send(SegmentHeaders(NextSegment(acknowledged_ - 1, 0)));
    const auto opened = static_cast<int32_t>(expected_ + ReceiveRoom() - window_end_);
    if (acknowledgement_due_ || opened >= static_cast<int32_t>(buffer_bytes_ / 4)) {
      link_.Send(SegmentHeaders(NextSegment(acknowledged_ + ever_sent_, 0)));
    }
  }
  if (timer_ != kNoDeadline) return;
  if (state_ == State::kAccepted || !outgoing_.empty() || finishing_ != finish_acknowledged_) {
    timer_ = now + kFirstTimeout * (1 << stalls_);
  } else if (guest_finished_) {
    timer_ = now + kHalfClosedCheck;
  }
}

void TcpStream::SendAcceptance() {
  Segment segment = NextSegment(acknowledged_ - 1, Segment::kSyn);
  segment.window = std::min<uint32_t>(buffer_bytes_, UINT16_MAX);  // Never scaled here.
  segment.max_segment_bytes = SegmentBytes(kMaxGuestSegmentBytes, buffer_bytes_);
  if (guest_shift_) segment.window_shift = kOwnWindowShift;
  link_.Send(SegmentHeaders(segment));
}

// Returns whether it sent anything.
bool TcpStream::SendData() {
  const uint32_t before = sent_;
  while (!link_.full() && !finish_acknowledged_ && sent_ <= outgoing_.size()) {
    const uint32_t unsent = outgoing_.size() - sent_;
    const uint32_t wanted = std::min(unsent, max_segment_bytes_);
    const uint32_t size = std::min(wanted, guest_window_ - std::min(guest_window_, sent_));
    const bool last = finishing_ && size == unsent;
    // Rather than fill a window with slivers, wait for the acknowledgement that is on its way.
    if ((size == 0 && !last) || (size < wanted && sent_ > 0)) break;
    const bool was_due = acknowledgement_due_;
    const uint32_t window_end = window_end_;
    Segment segment =
        NextSegment(acknowledged_ + sent_, Segment::kPush | (last ? Segment::kFin : 0));
    segment.data = outgoing_.view().substr(sent_, size);
    if (!link_.TrySend(SegmentHeaders(segment), segment.data)) {
      acknowledgement_due_ = was_due;
      window_end_ = window_end;
      break;
    }
    sent_ += size + (last ? 1 : 0);
    ever_sent_ = std::max(ever_sent_, sent_);
  }
  return sent_ != before;
}

// Each segment tells the guest what has arrived, and how much more may.
Segment TcpStream::NextSegment(uint32_t sequence, uint8_t flags) {
  acknowledgement_due_ = false;
  window_end_ = expected_ + ReceiveRoom();
  const uint32_t window = ReceiveRoom() >> (guest_shift_ ? kOwnWindowShift : 0);
  return {.flow = flow_,
          .sequence = sequence,
          .acknowledged = expected_,
          .flags = static_cast<uint8_t>(flags | Segment::kAck),
          .window = static_cast<uint16_t>(std::min<uint32_t>(window, UINT16_MAX))};
}

void Reject(Link& link, const Segment& segment) {
  if (segment.has(Segment::kReset)) return;
  Segment reset{.flow = segment.flow, .sequence = segment.acknowledged, .flags = Segment::kReset};
  if (!segment.has(Segment::kAck)) {
    reset.acknowledged = segment.sequence + 1;
    reset.flags |= Segment::kAck;
  }
  link.Send(SegmentHeaders(reset));
}

void Probe(Link& link, const Flow& flow, int attempt) {
  // TCP answers a segment outside its window, and no window holds both of these numbers.
  const uint32_t sequence = attempt % 2 == 0 ? 0 : 1U << 31;
  link.Send(SegmentHeaders({.flow = flow, .sequence = sequence, .flags = Segment::kAck}));
}

}  // namespace snapvm::server::net
