#include "vmm/working_sets.h"

#include <algorithm>

#include "snapvm/store/v1/hints.pb.h"

namespace snapvm::vmm {
namespace {

constexpr size_t kMaxFamilies = 256;

}  // namespace

void WorkingSets::NoteMiss(const std::string& family, uint64_t page, Duration when) {
  Miss miss{page, static_cast<uint32_t>(when / std::chrono::milliseconds(1))};
  const MutexLock lock(mutex_);
  std::deque<Miss>& misses = SetOf(family);
  if (const auto known = std::ranges::find(misses, page, &Miss::page); known != misses.end()) {
    miss.milliseconds = std::min(miss.milliseconds, known->milliseconds);
    misses.erase(known);
  }
  misses.push_back(miss);
  if (misses.size() > kMaxPages) misses.pop_front();
}

std::vector<uint64_t> WorkingSets::Of(const std::string& family) const {
  const MutexLock lock(mutex_);
  const auto found = sets_.find(family);
  if (found == sets_.end()) return {};
  std::vector<Miss> misses(found->second.begin(), found->second.end());
  std::ranges::stable_sort(misses, {}, &Miss::milliseconds);
  std::vector<uint64_t> pages(misses.size());
  std::ranges::transform(misses, pages.begin(), &Miss::page);
  return pages;
}

void WorkingSets::Save(store::v1::RestoreHints& hints) const {
  const MutexLock lock(mutex_);
  for (const auto& [family, misses] : sets_) {
    store::v1::RestoreHints::WorkingSet& set = *hints.add_working_sets();
    set.set_family(family);
    for (const Miss& miss : misses) {
      set.add_pages(miss.page);
      set.add_milliseconds(miss.milliseconds);
    }
  }
}

void WorkingSets::Load(const store::v1::RestoreHints& hints) {
  const MutexLock lock(mutex_);
  for (const auto& set : hints.working_sets()) {
    std::deque<Miss>& misses = SetOf(set.family());
    misses.resize(std::min<int>({set.pages_size(), set.milliseconds_size(), kMaxPages}));
    for (int i = 0; Miss & miss : misses) {
      miss = {set.pages(i), set.milliseconds(i)};
      ++i;
    }
  }
}

std::deque<WorkingSets::Miss>& WorkingSets::SetOf(const std::string& family) {
  if (sets_.size() >= kMaxFamilies && !sets_.contains(family)) sets_.erase(sets_.begin());
  return sets_[family];
}

}  // namespace snapvm::vmm
