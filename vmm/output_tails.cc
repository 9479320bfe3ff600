#include "vmm/output_tails.h"

#include <poll.h>

#include "base/thread.h"
#include "base/units.h"

namespace snapvm::vmm {
namespace {

constexpr size_t kTailBytes = 16 * kKiB;

}  // namespace

OutputTails::OutputTails(std::vector<Fd> sources)
    : sources_(std::move(sources)), tails_(sources_.size()) {}

Status OutputTails::Start() {
  ASSIGN_OR_RETURN(thread_, StartThread("console", [this] { Drain(); }));
  return OkStatus();
}

const std::vector<std::string>& OutputTails::Finish() {
  if (thread_.joinable()) thread_.join();
  return tails_;
}

void OutputTails::Drain() {
  std::vector<pollfd> entries;
  entries.reserve(sources_.size());
  for (const Fd& source : sources_) entries.push_back({source.get(), POLLIN, 0});
  for (size_t open = entries.size(); open > 0;) {
    if (poll(entries.data(), entries.size(), -1) < 0) continue;
    for (size_t i = 0; i < entries.size(); ++i) {
      if (entries[i].revents == 0) continue;
      char buffer[4096];
      const size_t got = ReadSome(entries[i].fd, buffer).value_or(0);
      std::string& tail = tails_[i].append(buffer, got);
      if (tail.size() > 2 * kTailBytes) tail.erase(0, tail.size() - kTailBytes);
      if (got == 0) {
        entries[i].fd = -1;
        --open;
      }
    }
  }
}

}  // namespace snapvm::vmm
