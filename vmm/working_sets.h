// Which pages a guest is likely to touch just after a restore: those that its relatives did.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "vmm/vm.h"

namespace snapvm::vmm {

// A guess that costs little when it is wrong. Thread-safe.
class WorkingSets {
 public:
  // Enough for the kernel, the agent and a first small command.
  static constexpr size_t kMaxPages = 2560;

  // A page that a guest had to wait for, so long after its restore. When the set is full, the
  // oldest page is evicted.
  void NoteMiss(const std::string& family, uint64_t page, Duration when);

  // The soonest wanted first.
  std::vector<uint64_t> Of(const std::string& family) const;

  void Save(store::v1::RestoreHints& hints) const;
  void Load(const store::v1::RestoreHints& hints);

 private:
  struct Miss {
    uint64_t page;
    uint32_t milliseconds;
  };

  std::deque<Miss>& SetOf(const std::string& family) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::map<std::string, std::deque<Miss>> sets_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::vmm
