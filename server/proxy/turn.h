// A step that the guest has asked for, by a request to its model or for a mark, and what the
// inspection of requests asks of the session that makes such steps.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "server/core/lease.h"

namespace snapvm::server {

class Transcriber;

// Shared by the requests that are part of it. Thread-safe.
class Turn {
 public:
  struct Steps {
    uint64_t begun;
    std::optional<uint64_t> ended;  // The turn before it.
  };

  // For its session, which must call Settle.

  // The VM has been captured, so whatever the guest is told from here on comes after the snapshot.
  void SetCaptured();
  // It is on record, or has failed.
  void Settle(StatusOr<Steps> outcome);

  // Counts a request as part of this turn if no answer can have changed anything yet, and if it
  // repeats one or runs beside one. With `always`, in any case.
  bool Join(const std::string& body_hash, bool always);

  // For its requests.

  // An answer of the model's has begun to reach the guest.
  void SetAnswered();
  // After Join.
  void Leave();

  // Whether an answer may go to the guest. An error if none ever may.
  StatusOr<bool> MayAnswer() const;
  // Nothing until it is settled.
  std::optional<StatusOr<Steps>> outcome() const;

  // `wake` is called, under a mutex, when one of those two may have changed.
  Lease Watch(std::function<void()> wake);

  // Runs `work` now, or else within Settle.
  void WhenSettled(std::function<void()> work);

 private:
  mutable Mutex mutex_;
  bool captured_ ABSL_GUARDED_BY(mutex_) = false;
  bool answered_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<StatusOr<Steps>> outcome_ ABSL_GUARDED_BY(mutex_);
  size_t requests_ ABSL_GUARDED_BY(mutex_) = 0;  // That have not left.
  std::set<std::string> body_hashes_ ABSL_GUARDED_BY(mutex_);
  std::list<std::function<void()>> watchers_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::function<void()>> deferred_ ABSL_GUARDED_BY(mutex_);
};

// Thread-safe. Nothing here waits for a snapshot.
class TurnKeeper {
 public:
  virtual ~TurnKeeper() = default;

  // Whether a request, of which this is the summary, must wait for the user.
  virtual bool Holds(const std::string& summary) = 0;

  // The turn that a request begins or joins. The request must leave it.
  virtual std::shared_ptr<Turn> Begin(const std::string& summary, const std::string& body_hash) = 0;

  // The latest for which the VM has been captured. May be null.
  virtual std::shared_ptr<Turn> Current() const = 0;

  // RESOURCE_EXHAUSTED if marks come too fast.
  virtual StatusOr<std::shared_ptr<Turn>> Mark(const std::string& text) = 0;

  // Bodies are kept in memory for the transcript, within a budget for the session.
  virtual bool TakeRoom(uint64_t bytes) = 0;
  virtual void GiveRoomBack(uint64_t bytes) = 0;

  virtual Transcriber& transcriber() = 0;
};

}  // namespace snapvm::server
