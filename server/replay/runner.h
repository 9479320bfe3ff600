// Takes steps of a replay one at a time, and finds each a copy to run in.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "server/replay/step_run.h"

namespace snapvm::server {

// What the runners of one replay share.
struct ReplayJob {
  const Session& session;
  const Caller& caller;
  const v1::ReplayRequest& request;
  const Noise& noise;
  // Room for one more copy. It may wait.
  std::function<StatusOr<Lease>(const records::Snapshot&)> reserve;
  vmm::Cancelled cancelled;
};

// Has at most one copy at a time. Not thread-safe.
class Runner {
 public:
  explicit Runner(const ReplayJob& job) : job_(job) {}

  // In a chain, `number` follows the last.
  StatusOr<v1::StepReplay> Run(uint64_t number);

 private:
  StatusOr<v1::StepReplay> RunAlone(const Script& script);
  StatusOr<v1::StepReplay> RunInChain(const Script& script);
  StatusOr<TrialResult> Try(const Script& script, Duration max_lead_in);
  Status StartCopy(const Script& script, Duration max_lead_in);
  Duration LeadIn(const Script& script, Duration max_lead_in) const;
  void DropCopy();

  const ReplayJob& job_;
  std::unique_ptr<Copy> copy_;
  std::unique_ptr<FileCheck> files_;  // Of that copy.
  Duration reached_{};                // The moment of the original that it stands for.
  bool chain_begun_ = false;
};

}  // namespace snapvm::server
