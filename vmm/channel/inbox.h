// The receiving half of one stream: puts messages together, and decides what credit to give.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

namespace snapvm::vmm {

// Each direction of a stream starts with this much credit. A message costs its bytes and
// kMessageCost, so that empty ones cannot pile up either.
inline constexpr size_t kInitialCredit = 32 * 1024;
inline constexpr size_t kMessageCost = 64;

// What the streams of one channel may hold between them, beyond kInitialCredit each. There are two
// parts so that streams which nobody reads cannot keep a large message from arriving.
struct ReceiveBudget {
  // Lets busy streams run further ahead of their readers.
  size_t read_ahead_bytes = 0;
  // For messages larger than their stream's window. Each is paid for whole, so it can always
  // finish.
  size_t large_message_bytes = 0;
};

// Not thread-safe, and neither is the budget.
class Inbox {
 public:
  // Gives back, on destruction, all that it took from `budget`.
  explicit Inbox(ReceiveBudget& budget) : budget_(budget) {}
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox();

  // Take the first and the later pieces of a message. An error is the peer's breach of protocol.
  Status Begin(size_t message_bytes, std::string_view piece);
  Status Continue(std::string_view piece);

  bool has_message() const { return !messages_.empty(); }
  std::optional<std::string> Take();

  // The credit to send now, often none. `awaited` says that a reader wants the next message.
  uint32_t Grant(bool awaited);

  // Whether the last Grant found the budget too low. Call it again when another inbox has let go.
  bool starved() const { return starved_; }

 private:
  Status Spend(size_t cost);

  ReceiveBudget& budget_;
  std::list<std::string> messages_;
  std::string partial_;
  size_t missing_bytes_ = 0;
  size_t window_ = kInitialCredit;
  size_t reserved_bytes_ = 0;  // For the oldest message.
  bool starved_ = false;

  // Credit since the stream opened: taken_ <= spent_ <= granted_.
  uint64_t taken_ = 0;
  uint64_t spent_ = 0;
  uint64_t granted_ = kInitialCredit;
};

}  // namespace snapvm::vmm
