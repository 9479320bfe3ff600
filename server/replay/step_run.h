// Running one step in a copy, and judging what came of it.
#pragma once

#include "server/replay/file_check.h"
#include "server/replay/ignore_rules.h"
#include "server/replay/recorded_step.h"
#include "server/replay/replay_guest.h"

namespace snapvm::server {

inline constexpr std::chrono::hours kMaxStepTimeout(24);

struct TrialSetting {
  const Session& session;
  const Noise& noise;
  Copy& copy;
  FileCheck& files;
  vmm::Cancelled cancelled;
  Duration time_limit;
  // How long the copy's processes, if it has any, get to run before the step.
  Duration lead_in;
};

struct TrialResult {
  v1::StepReplay replay;
  // Whether processes of earlier steps were running.
  bool background = false;
};

// `script` has no obstacle. Whatever the guest does is a result; an error is the host's.
StatusOr<TrialResult> RunTrial(const TrialSetting& setting, const Script& script);

// Makes `replay` NOT_COMPARABLE.
void SetObstacle(const Obstacle& obstacle, v1::StepReplay& replay);

}  // namespace snapvm::server
