// What the record says of one step: how to run it again, and what should come of that.
#pragma once

#include <optional>
#include <string>

#include "server/machine/command.h"
#include "server/records/database.h"
#include "server/session/session.h"
#include "snapvm/v1/replay.pb.h"

namespace snapvm::server {

// Why a step cannot be compared.
struct Obstacle {
  v1::StepReplay::Obstacle kind;
  std::string cause;
};

// Times are those of TimeOf.
struct RecordedStep {
  v1::Step step;
  // If this is set, the step is not to be run, and the rest may be missing.
  std::optional<Obstacle> obstacle;
  // If this is, it cannot start from `step.snapshot_before`.
  std::optional<Obstacle> no_start;

  // For EXEC.
  std::optional<Command::State> command;
  v1::CommandSpec spec;
  // Set for a detached command that ran on after `end`: how much it had printed by then.
  std::optional<uint64_t> output_limit;

  // For any other step.
  agent::Request request;
  std::optional<records::Blob> payload;

  // When what counts of it was over.
  Duration end{};
  // The snapshot that has its files. Empty if there is none.
  std::string snapshot;
};

StatusOr<RecordedStep> ReadRecordedStep(Database& db, const Session& session, uint64_t number);

// Whether a step of this kind can change the machine.
bool TouchesMachine(const v1::Step& step);

}  // namespace snapvm::server
