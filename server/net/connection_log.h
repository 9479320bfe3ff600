// What a session's guest has done on the network, on its way into the record. It bounds how fast a
// guest can make that record grow.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/time.h"
#include "snapvm/store/v1/records.pb.h"
#include "snapvm/v1/network.pb.h"

namespace snapvm::server::net {

// Allows so many things at once, and then so many each second.
class RateLimiter {
 public:
  RateLimiter(int burst, int per_second)
      : cost_(Duration(std::chrono::seconds(1)) / per_second), credit_(burst * cost_) {}

  bool Take(Deadline now, int count = 1);

 private:
  const Duration cost_;
  const Duration credit_;
  std::optional<Deadline> paid_until_;
};

// Thread-safe.
class ConnectionLog {
 public:
  // An inspected request that has ended, and what keeps the pages of its answer.
  struct Exchange {
    store::v1::Exchange record;
    std::shared_ptr<const void> pin;
    std::string answer;  // For a turn's request: one line on what its model said.
  };

  struct Entry {
    enum Kind { kOpened, kClosed, kRefused, kRequestSent, kRequestEnded } kind;
    v1::Connection connection;
    std::vector<Exchange> exchanges;
    google::protobuf::Timestamp time;  // When it happened, which is before its commit.
  };

  // `on_news` is called, with no mutex held, when entries begin to wait, and not again until
  // CaughtUp has said true.
  explicit ConnectionLog(std::function<void()> on_news = [] {}) : on_news_(std::move(on_news)) {}

  // For the guest's network.

  // Whether another connection can be put on record. If not, it must be refused.
  bool Admit();
  // Gives it its id. Closed or Refused must follow.
  void Opened(v1::Connection& connection);
  // These two are also for a connection that never opened.
  void Closed(const v1::Connection& connection);
  void Refused(const v1::Connection& connection, std::optional<Exchange> exchange = std::nullopt);

  // The same for an inspected request. One that is admitted ends in Refused or RequestEnded, with
  // its exchange. It uses up the allowance of `weight` small ones.
  bool AdmitRequest(int weight);
  void RequestSent(v1::Connection& request);
  void RequestEnded(const v1::Connection& request, Exchange exchange);
  // Whether so much more of an answer can go on record. Each new step brings a new budget.
  bool TakeRoomForAnswer(uint64_t bytes);

  std::vector<uint64_t> open_steps() const;

  // For the session.

  // Later ids are higher than this.
  void SkipIds(uint64_t last);
  // Starts counting for the new ones, and forgets any others.
  void SetOpenSteps(const std::vector<uint64_t>& steps);
  // Nothing if the step is not open, or the guest has done nothing during it.
  std::optional<v1::NetworkUse> UseOf(uint64_t step) const;
  // As Turn.answer, for an open step.
  std::string AnswersIn(uint64_t step) const;

  // The entries that wait. They go on waiting until DropOffered, which is for the latest
  // OfferPending.
  std::vector<Entry> OfferPending();
  void DropOffered();
  // Those that wait, and then one of the present time for each connection and request that has not
  // ended. They have no exchanges.
  std::vector<Entry> Unrecorded() const;
  // Whether those that wait are worth a commit of their own.
  bool Due() const;
  bool CaughtUp();

 private:
  void CountEnd(const v1::Connection& connection) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Calls on_news_ if Add has made that due.
  void Announce() ABSL_LOCKS_EXCLUDED(mutex_);
  void Add(Entry entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::function<void()> on_news_;
  std::atomic<bool> news_due_ = false;

  mutable Mutex mutex_;
  std::vector<Entry> waiting_ ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, Entry> in_flight_ ABSL_GUARDED_BY(mutex_);  // By id.
  size_t offered_ ABSL_GUARDED_BY(mutex_) = 0;  // So many at the front must not change.
  bool announced_ ABSL_GUARDED_BY(mutex_) = false;
  Deadline oldest_ ABSL_GUARDED_BY(mutex_);
  RateLimiter connections_ ABSL_GUARDED_BY(mutex_){4096, 200};
  RateLimiter requests_ ABSL_GUARDED_BY(mutex_){4096, 200};
  RateLimiter refusals_ ABSL_GUARDED_BY(mutex_){512, 2};
  size_t exchanges_waiting_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t answer_bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // Since the latest step began.
  uint64_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t open_connections_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t open_inspected_ ABSL_GUARDED_BY(mutex_) = 0;              // Of those.
  std::map<uint64_t, v1::NetworkUse> uses_ ABSL_GUARDED_BY(mutex_);  // By open step.
  std::map<uint64_t, std::string> answers_ ABSL_GUARDED_BY(mutex_);  // The same.
};

}  // namespace snapvm::server::net
