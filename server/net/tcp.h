// The daemon's end of a TCP connection that a guest has begun.
//
// The link is short, keeps frames in order and pushes back when it is full. It loses one only when
// the VM is stopped or the guest is out of memory. So this has no congestion control and no
// reassembly: after a silence it sends again all that was not acknowledged.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/time.h"
#include "server/net/bytes.h"
#include "server/net/link.h"
#include "server/net/packet.h"

namespace snapvm::server::net {

// For one thread at a time.
class TcpStream {
 public:
  // Leaves `opening` unanswered until Accept or Reset. Holds at most `buffer_bytes` each way.
  TcpStream(Link& link, const Segment& opening, size_t buffer_bytes);

  // Whether `segment` begins another connection between the same two ports.
  bool IsReplacedBy(const Segment& segment) const;

  void Receive(const Segment& segment);

  void Accept();

  // Refuses the connection, or breaks it off.
  void Reset();

  // Breaks it off without a word, for a guest that has forgotten it.
  void Abandon() { state_ = State::kBroken; }

  // What the guest has sent. Its sender waits until room is made here.
  ByteQueue& received() { return received_; }
  // Whether no more will be added to that.
  bool guest_finished() const { return guest_finished_; }

  // How much Send will take.
  size_t room() const { return buffer_bytes_ - outgoing_.size(); }
  void Send(std::string_view data);
  // Ends what is sent.
  void Finish();
  // Whether the guest has all that was sent.
  bool delivered() const { return outgoing_.empty(); }

  // Transmits what is due. Call it after any of the above, when the link has room again, and at
  // the deadline.
  void Flush(Deadline now);
  Deadline deadline() const { return timer_; }

  // Whether the guest has been told that it is accepted.
  bool answered() const { return answered_; }
  // Whether both sides have finished.
  bool closed() const { return guest_finished_ && finish_acknowledged_; }
  // Whether either side has reset it, or the guest has stopped answering.
  bool broken() const { return state_ == State::kBroken; }

 private:
  enum class State { kOffered, kAccepted, kOpen, kBroken };

  void TakeAcknowledgement(const Segment& segment);
  void TakeData(const Segment& segment);
  void SendAcceptance();
  bool SendData();
  Segment NextSegment(uint32_t sequence, uint8_t flags);
  uint32_t ReceiveRoom() const { return buffer_bytes_ - received_.size(); }

  Link& link_;
  const Flow flow_;
  const uint32_t buffer_bytes_;
  const uint32_t guest_start_;
  const std::optional<uint8_t> guest_shift_;
  const uint32_t max_segment_bytes_;
  State state_ = State::kOffered;
  bool answered_ = false;

  // From the guest.
  ByteQueue received_;
  uint32_t expected_;
  uint32_t window_end_ = 0;  // As the guest was last told.
  bool guest_finished_ = false;
  bool acknowledgement_due_ = false;

  // To the guest. The counts are from `acknowledged_`, and the end of the stream counts as one.
  ByteQueue outgoing_;
  uint32_t acknowledged_;  // The sequence number at which `outgoing_` starts.
  uint32_t sent_ = 0;      // Goes back to 0 after a silence.
  uint32_t ever_sent_ = 0;
  uint32_t guest_window_ = 0;
  bool finishing_ = false;
  bool finish_acknowledged_ = false;

  Deadline timer_ = kNoDeadline;
  int stalls_ = 0;    // Times that the timer ran out since the last progress.
  int silences_ = 0;  // The same, since the guest was last heard.
};

// Answers a segment that belongs to no connection, so that the guest gives that one up.
void Reject(Link& link, const Segment& segment);

// Makes a guest that still has this connection send a segment of it, and one that has not send a
// reset. It may take two `attempt`s in a row.
void Probe(Link& link, const Flow& flow, int attempt);

}  // namespace snapvm::server::net
