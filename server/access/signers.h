// Finding which scoped token made a FileSignature, which does not say.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "base/time.h"
#include "snapvm/v1/token.pb.h"

namespace snapvm::server {

// The secrets that may sign, in memory. Anybody can ask for a search, so the work is rationed: the
// signers that were last issued or used are always tried, and the rest out of an allowance that all
// searches share. Thread-safe.
class Signers {
 public:
  struct Signer {
    std::string session_id;
    std::string maker;
    std::string secret;
    int64_t end_seconds = 0;  // Since 1970.
  };

  // In hashes of a short path.
  struct Allowance {
    size_t free = 256;
    double burst = 500'000;
    double per_second = 250'000;
  };

  Signers() : Signers(Allowance()) {}
  explicit Signers(const Allowance& allowance) : allowance_(allowance), left_(allowance.burst) {}

  // Replaces any of the same session and maker.
  void Put(Signer signer);

  // Asks `ended` about each signer, with no lock held.
  void EraseIf(const std::function<bool(const Signer&)>& ended);

  // TOKEN_INVALID if none made it, and NO_CAPACITY if the allowance ran out first.
  StatusOr<Signer> Find(const v1::FileSignature& signature);

 private:
  using Entry = std::shared_ptr<const Signer>;

  // The next signers in `by_rank_` before `rank`, which moves past them.
  std::vector<Entry> Older(uint64_t& rank);
  std::vector<Entry> NewerThan(uint64_t rank);
  bool Spend(double hashes);
  void PutFirst(const Entry& signer) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsCurrent(const Entry& signer) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Allowance allowance_;

  Mutex mutex_;
  std::map<uint64_t, Entry> by_rank_ ABSL_GUARDED_BY(mutex_);      // The latest has the highest.
  std::map<std::string, uint64_t> ranks_ ABSL_GUARDED_BY(mutex_);  // By session and maker.
  uint64_t next_rank_ ABSL_GUARDED_BY(mutex_) = 0;
  double left_ ABSL_GUARDED_BY(mutex_);
  Deadline refilled_ ABSL_GUARDED_BY(mutex_) = Clock::now();
};

}  // namespace snapvm::server
