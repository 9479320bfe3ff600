// Running one step in a copy, and judging what came of it.
#pragma once

#include "server/records/database.h"
#include "server/replay/file_check.h"
#include "server/replay/ignore_rules.h"
#include "server/replay/recorded_step.h"
#include "server/replay/replay_guest.h"
#include "server/session/session.h"

namespace snapvm::server {

inline constexpr std::chrono::hours kMaxStepTimeout(24);

struct StepRunOptions {
  Database& db;
  const Session& session;
  const IgnoreRules& ignore_rules;
  ReplayGuest& copy;
  FileCheck& files;
  vmm::Cancelled cancelled;
  Duration time_limit;
  // How long the copy's processes, if it has any, get to run before the step.
  Duration lead_in;
};

struct StepRunResult {
  v1::StepReplay replay;
  // Whether processes of earlier steps were running.
  bool background = false;
};

// `recorded_step` has no obstacle. Whatever the guest does is a result; an error is the host's.
StatusOr<StepRunResult> RunStep(const StepRunOptions& options, const RecordedStep& recorded_step);

// Makes `replay` NOT_COMPARABLE.
void SetObstacle(const Obstacle& obstacle, v1::StepReplay& replay);

}  // namespace snapvm::server
