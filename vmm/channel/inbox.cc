#include "vmm/channel/inbox.h"

#include <utility>

#include "vmm/channel/channel.h"

namespace snapvm::vmm {
namespace {

constexpr size_t kWideWindow = 512 * 1024;

}  // namespace

Inbox::~Inbox() {
  budget_.read_ahead_bytes += window_ - kInitialCredit;
  budget_.large_message_bytes += reserved_bytes_;
}

Status Inbox::Begin(size_t message_bytes, std::string_view piece) {
  if (missing_bytes_ > 0) return absl::DataLossError("a message began inside another");
  if (message_bytes > kMaxMessageBytes) return absl::DataLossError("a message is too long");
  RETURN_IF_ERROR(Spend(kMessageCost));
  if (message_bytes == 0 && piece.empty()) {
    messages_.emplace_back();
    return OkStatus();
  }
  missing_bytes_ = message_bytes;
  if (message_bytes <= window_) partial_.reserve(message_bytes);
  return Continue(piece);
}

Status Inbox::Continue(std::string_view piece) {
  if (missing_bytes_ == 0 || piece.size() > missing_bytes_) {
    return absl::DataLossError("a message is longer than it said");
  }
  RETURN_IF_ERROR(Spend(piece.size()));
  partial_.append(piece);
  missing_bytes_ -= piece.size();
  if (missing_bytes_ == 0) messages_.push_back(std::exchange(partial_, {}));
  return OkStatus();
}

Status Inbox::Spend(size_t cost) {
  if (cost > granted_ - spent_) return absl::DataLossError("a stream sent more than its credit");
  spent_ += cost;
  return OkStatus();
}

std::optional<std::string> Inbox::Take() {
  if (messages_.empty()) return std::nullopt;
  std::string message = std::move(messages_.front());
  messages_.pop_front();
  taken_ += kMessageCost + message.size();
  budget_.large_message_bytes += std::exchange(reserved_bytes_, 0);
  return message;
}

uint32_t Inbox::Grant(bool awaited) {
  if (window_ == kInitialCredit && taken_ >= 2 * kInitialCredit &&
      budget_.read_ahead_bytes >= kWideWindow - kInitialCredit) {
    budget_.read_ahead_bytes -= kWideWindow - kInitialCredit;
    window_ = kWideWindow;
  }
  uint64_t limit = taken_ + window_;
  bool urgent = false;
  starved_ = false;
  if (messages_.empty() && missing_bytes_ > 0) {
    const uint64_t message_end = spent_ + missing_bytes_;
    const size_t message_bytes = partial_.size() + missing_bytes_;
    if (awaited && message_end > limit && reserved_bytes_ == 0) {
      starved_ = budget_.large_message_bytes < message_bytes;
      if (!starved_) {
        budget_.large_message_bytes -= message_bytes;
        reserved_bytes_ = message_bytes;
        partial_.reserve(message_bytes);
      }
    }
    if (reserved_bytes_ > 0) limit = message_end + window_;
    urgent = granted_ < message_end && message_end <= limit;
  }
  // Small grants would each cost the peer a wake-up.
  if (!urgent && limit < granted_ + window_ / 2) return 0;
  return static_cast<uint32_t>(limit - std::exchange(granted_, limit));
}

}  // namespace snapvm::vmm
