// Takes steps of a replay one at a time, and finds each a copy to run in.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/replay/deps.h"
#include "server/replay/file_check.h"
#include "server/replay/ignore_rules.h"
#include "server/replay/recorded_step.h"
#include "server/replay/replay_guest.h"
#include "server/replay/step_run.h"
#include "server/session/session.h"

namespace snapvm::server {

// What the runners of one replay share.
struct ReplayJob {
  const ReplayDeps& deps;
  const Session& session;
  const Caller& caller;
  const v1::ReplayRequest& request;
  const IgnoreRules& ignore_rules;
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
  StatusOr<v1::StepReplay> RunAlone(const RecordedStep& recorded_step);
  StatusOr<v1::StepReplay> RunInChain(const RecordedStep& recorded_step);
  StatusOr<StepRunResult> Try(const RecordedStep& recorded_step, Duration max_lead_in);
  Status StartCopy(const RecordedStep& recorded_step, Duration max_lead_in);
  Duration LeadIn(const RecordedStep& recorded_step, Duration max_lead_in) const;
  void DropCopy();

  const ReplayJob& job_;
  std::unique_ptr<ReplayGuest> copy_;
  std::unique_ptr<FileCheck> files_;  // Of that copy.
  Duration reached_{};                // The moment of the original that it stands for.
  bool chain_begun_ = false;
};

}  // namespace snapvm::server
