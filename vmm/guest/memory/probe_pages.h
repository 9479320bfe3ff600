// A few pages that the agent allocates and frees, to see what the kernel does with them.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/status.h"

namespace snapvm::guest {

// Destruction frees the pages, onto a list of the CPU that it runs on.
class ProbePages {
 public:
  static StatusOr<ProbePages> Allocate();

  const std::vector<uint64_t>& frames() const { return frames_; }
  void Free() { mapping_.reset(); }

 private:
  std::shared_ptr<void> mapping_;
  std::vector<uint64_t> frames_;
};

}  // namespace snapvm::guest
