// The steps that a session's guest begins by itself: an agent's turns, and marks. Their snapshots
// are taken on threads of their own, while the requests go on to their servers.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "server/core/threads.h"
#include "server/net/connection_log.h"
#include "server/proxy/turn.h"
#include "server/session/guest_slot.h"
#include "server/session/operation_lock.h"
#include "server/session/record.h"
#include "server/session/step_queue.h"

namespace snapvm::server {

// Thread-safe.
class Turns final : public TurnKeeper {
 public:
  Turns(Database& db, Threads& threads, SessionRecord& record, OperationLock& operation,
        GuestSlot& slot, StepQueue& queue);
  ~Turns() override;

  // `guest` has become the session's. Its network is opened after this.
  void Adopt(const std::shared_ptr<Guest>& guest);

  // Ends Session.turns_held, if that is set.
  Status Release(const Caller& caller);

  // Ends the open turn, if there is one, in the session's latest snapshot. No process may have run
  // since that was taken.
  Status EndTurn();

  bool Holds(const std::string& summary) override;
  std::shared_ptr<Turn> Begin(const std::string& summary, const std::string& body_hash) override;
  std::shared_ptr<Turn> Current() const override;
  StatusOr<std::shared_ptr<Turn>> Mark(const std::string& text) override;
  bool TakeRoom(uint64_t bytes) override;
  void GiveRoomBack(uint64_t bytes) override { kept_bytes_ -= bytes; }
  Transcriber& transcriber() override { return *transcriber_; }

 private:
  // A step that has yet to be made.
  struct Pending {
    v1::Step::Kind kind;
    std::string summary;
    std::weak_ptr<Guest> guest;  // That asked for it.
    std::shared_ptr<Turn> turn = std::make_shared<Turn>();
  };

  void Start(Pending pending);
  void AwaitAllowance();
  void Make(const Pending& pending);
  StatusOr<Turn::Steps> Commit(const OperationLock::Held& held, const Pending& pending,
                               const Request& request,
                               const std::vector<records::Command>& running);
  void NoteCaptured(const Pending& pending);

  Threads& threads_;
  SessionRecord& record_;
  OperationLock& operation_;
  GuestSlot& slot_;
  StepQueue& queue_;
  const std::unique_ptr<Transcriber> transcriber_;
  std::atomic<uint64_t> kept_bytes_ = 0;

  mutable Mutex mutex_;  // Nothing else of the session is called under it.
  // Weak, so that its last reference is never dropped on its own network's thread.
  std::weak_ptr<Guest> guest_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Turn> latest_ ABSL_GUARDED_BY(mutex_);
  bool latest_waits_ ABSL_GUARDED_BY(mutex_) = false;  // Its snapshot has not begun.
  std::shared_ptr<Turn> current_ ABSL_GUARDED_BY(mutex_);
  // Whether the latest turn was answered, and then could not be stored. The next answer waits for
  // the commit, so that an agent does not run on with nothing to go back to.
  bool store_failed_ ABSL_GUARDED_BY(mutex_) = false;
  bool told_of_hold_ ABSL_GUARDED_BY(mutex_) = false;  // Once, however often an agent tries again.
  net::RateLimiter turns_ ABSL_GUARDED_BY(mutex_);
  net::RateLimiter marks_ ABSL_GUARDED_BY(mutex_);
  size_t waiting_marks_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace snapvm::server
