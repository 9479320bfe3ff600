// The lock that is held to capture, start or replace a session's guest, which takes long.
#pragma once

#include <optional>
#include <utility>

#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/records/session_state.h"
#include "server/session/record.h"

namespace snapvm::server {

// Marking a session failed does not need it, so that works while its holder waits for a guest that
// will never answer. Thread-safe.
class OperationLock {
 public:
  // A function that needs the lock takes this as its first argument.
  class Held {
   private:
    friend class OperationLock;
    explicit Held(Lease lease) : lease_(std::move(lease)) {}
    Lease lease_;
  };

  explicit OperationLock(const SessionRecord& record) : record_(record) {}

  // SESSION_BUSY after kMaxWait. Also fails if the session is removed or imported by then.
  StatusOr<Held> Lock() {
    std::optional<Held> held = TryLock(After(kMaxWait));
    if (!held) {
      return Error(v1::SESSION_BUSY, Cat("session ", Quoted(record_.name()), " has been busy for ",
                                         FormatDuration(kMaxWait), "; try again, or remove it"));
    }
    RETURN_IF_ERROR(CheckLive(record_.Describe()));
    return *std::move(held);
  }

  // Whatever the session's state.
  std::optional<Held> TryLock(Deadline deadline) {
    std::optional<Lease> lease = table_.LockExclusive({LockKind::kSessionOperation}, deadline);
    if (!lease) return std::nullopt;
    return Held(*std::move(lease));
  }

 private:
  const SessionRecord& record_;
  LockTable table_;  // Its own, so that sessions do not wake one another.
};

}  // namespace snapvm::server
