#include "vmm/guest/output_log.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::guest {
namespace {

// Output that changes stream with every byte costs far more than its bytes.
constexpr size_t kMaxChunks = 4096;

}  // namespace

size_t OutputLog::FreeBytesLocked() const {
  const size_t limit = budget_.used_bytes < budget_.limit_bytes ? kMaxWaitingBytes : kMaxChunkBytes;
  const size_t waiting = end_ - acknowledged_;
  return waiting >= limit || chunks_.size() >= kMaxChunks ? 0 : limit - waiting;
}

size_t OutputLog::FreeBytes() {
  const MutexLock lock(mutex_);
  const size_t room = FreeBytesLocked();
  held_back_ = room == 0;
  return room;
}

void OutputLog::Append(api::Output::Stream stream, std::string_view data) {
  {
    const MutexLock lock(mutex_);
    if (discarding_) return;
    if (chunks_.empty() || chunks_.back().stream != stream ||
        chunks_.back().data.size() + data.size() > kMaxChunkBytes) {
      chunks_.push_back({stream, end_, {}});
    }
    chunks_.back().data.append(data);
    end_ += data.size();
    budget_.used_bytes += data.size();
  }
  changed_.notify_all();
}

void OutputLog::End(api::Exit exit) {
  {
    const MutexLock lock(mutex_);
    exit_ = std::move(exit);
  }
  changed_.notify_all();
}

void OutputLog::Discard() {
  const MutexLock lock(mutex_);
  discarding_ = true;
  Acknowledge(end_);
  ++follower_;
  changed_.notify_all();
}

void OutputLog::Acknowledge(uint64_t offset) {
  offset = std::clamp(offset, acknowledged_, end_);
  budget_.used_bytes -= offset - std::exchange(acknowledged_, offset);
  while (!chunks_.empty() && chunks_.front().offset + chunks_.front().data.size() <= offset) {
    chunks_.pop_front();
  }
  if (held_back_ && FreeBytesLocked() > 0) {
    held_back_ = false;
    space_available_.Set();
  }
}

Status OutputLog::Follow(uint64_t offset, ListenableCall& call) {
  uint64_t follower = 0;
  {
    const MutexLock lock(mutex_);
    if (offset < acknowledged_ || offset > end_) {
      return Error(api::INVALID_REQUEST, Cat("the guest has the command's output from byte ",
                                             acknowledged_, " to ", end_, ", not from ", offset));
    }
    // Otherwise a full log that the daemon has already would never be acknowledged.
    Acknowledge(offset);
    follower = ++follower_;
    finished_ = false;
    abandoned_ = OkStatus();
    changed_.notify_all();
  }
  // Acknowledgements must get in while a send is waiting, or each end could wait for the other.
  call.Listen([this, follower](const StatusOr<v1::Input>& input) { TakeInput(follower, input); });
  return SendAll(follower, offset, call);
}

void OutputLog::TakeInput(uint64_t follower, const StatusOr<v1::Input>& input) {
  const MutexLock lock(mutex_);
  if (follower != follower_) return;
  if (input.ok() && !input->finish()) return Acknowledge(input->acknowledged());
  finished_ = finished_ || input.ok();
  abandoned_.Update(input.status());
  changed_.notify_all();
}

Status OutputLog::SendAll(uint64_t follower, uint64_t offset, Call& call) {
  v1::Reply reply;
  for (bool exit_sent = false;; exit_sent = reply.has_exit()) {
    MutexLock lock(mutex_);
    changed_.wait(lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return follower != follower_ || !abandoned_.ok() ||
             (exit_sent ? finished_ : offset < end_ || exit_.has_value());
    });
    if (follower != follower_) return absl::CancelledError("another call follows the command");
    if (exit_sent && finished_) return OkStatus();
    RETURN_IF_ERROR(abandoned_);
    offset = std::max(offset, acknowledged_);
    if (offset < end_) {
      FillOutput(offset, *reply.mutable_output());
      offset += reply.output().data().size();
    } else if (exit_) {
      reply.clear_output();
      *reply.mutable_exit() = *exit_;
    } else {
      continue;
    }
    lock.unlock();
    RETURN_IF_ERROR(call.Send(reply));
  }
}

void OutputLog::FillOutput(uint64_t offset, api::Output& output) const {
  const Chunk& chunk = *std::partition_point(chunks_.begin(), chunks_.end(), [&](const Chunk& c) {
    return c.offset + c.data.size() <= offset;
  });
  output.set_stream(chunk.stream);
  output.set_offset(offset);
  output.mutable_data()->assign(chunk.data, offset - chunk.offset, kMaxChunkBytes);
}

}  // namespace snapvm::guest
