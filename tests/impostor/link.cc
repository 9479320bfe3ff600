#include "tests/impostor/link.h"

#include <algorithm>

#include "vmm/channel/inbox.h"

namespace snapvm::impostor {

using vmm::FrameType;

void Link::Serve(const OnCall& on_call) {
  vmm::FrameDecoder decoder;
  for (bool busy = false;;) {
    char buffer[4096];
    const size_t got = ReadSome(port_.get(), buffer, busy ? Clock::now() : kNoDeadline).value_or(0);
    std::string_view input(buffer, got);
    while (const auto frame = decoder.Next(input)) {
      if (frame->ok()) Take(**frame, on_call);
    }
    busy = false;
    for (auto& [stream, outbox] : outboxes_) busy |= SendPiece(stream, outbox);
  }
}

void Link::Take(const vmm::Frame& frame, const OnCall& on_call) {
  if (frame.type == FrameType::kHello) {
    outboxes_.clear();
    Write(std::string_view(&vmm::kFrameEnd, 1));
    Write({FrameType::kWelcome, 0, frame.value, frame.payload});
  } else if (frame.type == FrameType::kOpen) {
    outboxes_[frame.stream].credit = vmm::kInitialCredit;
    on_call(frame.stream, frame.payload);
  } else if (frame.type == FrameType::kMessage) {
    // Or the daemon would stop reading a command's output, once it could not acknowledge it.
    Write({FrameType::kCredit, frame.stream, frame.value + uint32_t{vmm::kMessageCost}});
  } else if (frame.type == FrameType::kClose) {
    outboxes_.erase(frame.stream);
  } else if (frame.type == FrameType::kCredit && outboxes_.contains(frame.stream)) {
    outboxes_[frame.stream].credit += frame.value;
  }
}

void Link::Send(uint32_t stream, std::string message, size_t claimed_bytes) {
  Outbox& outbox = outboxes_[stream];
  const auto size = static_cast<uint32_t>(std::max(message.size(), claimed_bytes));
  outbox.credit -= vmm::kMessageCost;
  outbox.sent_bytes = std::min({message.size(), outbox.credit, vmm::kMaxPayloadBytes});
  outbox.credit -= outbox.sent_bytes;
  outbox.message = std::move(message);
  Write({FrameType::kMessage, stream, size, {outbox.message.data(), outbox.sent_bytes}});
}

void Link::SendForever(uint32_t stream, Source source) {
  outboxes_[stream].source = std::move(source);
}

bool Link::SendPiece(uint32_t stream, Outbox& outbox) {
  const std::string_view piece =
      std::string_view(outbox.message)
          .substr(outbox.sent_bytes, std::min(outbox.credit, vmm::kMaxPayloadBytes));
  if (!piece.empty()) {
    Write({FrameType::kMore, stream, 0, piece});
    outbox.sent_bytes += piece.size();
    outbox.credit -= piece.size();
    return true;
  }
  if (!outbox.source || outbox.credit < vmm::kMessageCost) return false;
  Send(stream, outbox.source());
  return true;
}

void Link::Write(const vmm::Frame& frame) {
  std::string wire;
  EncodeFrame(frame, wire);
  Write(wire);
}

void Link::Write(std::string_view bytes) { WriteAll(port_.get(), bytes).IgnoreError(); }

}  // namespace snapvm::impostor
