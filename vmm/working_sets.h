// Which pages a guest is likely to touch just after a restore: those that its relatives did.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

namespace snapvm::vmm {

// A guess that costs little when it is wrong. Not thread-safe.
class WorkingSets {
 public:
  // Enough for the kernel, the agent and a first small command.
  static constexpr size_t kMaxPages = 2560;

  // A page that a guest had to wait for. The oldest makes way, and comes back if it is missed.
  void NoteMiss(const std::string& family, uint64_t offset) {
    if (sets_.size() >= kMaxFamilies && !sets_.contains(family)) sets_.erase(sets_.begin());
    std::deque<uint64_t>& pages = sets_[family];
    if (std::find(pages.begin(), pages.end(), offset) != pages.end()) return;
    pages.push_back(offset);
    if (pages.size() > kMaxPages) pages.pop_front();
  }

  // Offsets, in the order in which they were first missed.
  std::vector<uint64_t> Of(const std::string& family) const {
    const auto found = sets_.find(family);
    if (found == sets_.end()) return {};
    return {found->second.begin(), found->second.end()};
  }

 private:
  static constexpr size_t kMaxFamilies = 256;

  std::map<std::string, std::deque<uint64_t>> sets_;
};

}  // namespace snapvm::vmm
