// The last output of a VMM or of a guest's console, to explain why it exited.
#pragma once

#include <string>
#include <thread>
#include <vector>

#include "base/fd.h"

namespace snapvm::vmm {

// Drains descriptors on a thread of its own, so that their writer never waits, and keeps the last
// few kilobytes of each. The writer must end before this is destroyed.
class OutputTails {
 public:
  explicit OutputTails(std::vector<Fd> sources);

  Status Start();

  // Waits for the end of every source, and returns their tails in order. For one thread at a time.
  const std::vector<std::string>& Finish();

 private:
  void Drain();

  const std::vector<Fd> sources_;
  std::vector<std::string> tails_;
  std::jthread thread_;
};

}  // namespace snapvm::vmm
