#include "server/session/turn_steps.h"

#include <algorithm>

#include "server/session/lost_commands.h"
#include "snapshot/blob.h"

namespace snapvm::server {
namespace {

// `add` puts the intent on record. Returns the step's number.
template <typename Add>
uint64_t WithIntent(const SessionChange& change, const GuestStep& step, const Add& add) {
  const Labels labels;
  v1::Turn turn;
  if (step.command.session_id() == change.id()) turn.set_command_step(step.command.step());
  return add(StepIntent{.kind = step.kind,
                        .summary = step.summary,
                        .labels = labels,
                        .request = step.request,
                        .command_id = step.command.info().id(),
                        .turn = &turn})
      .number();
}

}  // namespace

records::Command AgentCommand(const SessionChange& change,
                              const std::vector<records::Command>& running) {
  const std::string former = change.agent().value_or(records::Agent()).command_id();
  const auto same =
      std::ranges::find(running, former, [](const auto& command) { return command.info().id(); });
  if (same != running.end()) return *same;
  return running.empty() ? records::Command() : running.back();
}

uint64_t BeginTurn(SessionChange& change, const GuestStep& step) {
  records::Agent agent;
  agent.set_command_id(step.command.info().id());
  agent.set_open_turn(
      WithIntent(change, step, [&](const StepIntent& intent) { return change.BeginStep(intent); }));
  change.SetAgent(agent);
  return agent.open_turn();
}

uint64_t AddWholeGuestStep(SessionChange& change, const GuestStep& step,
                           const std::string& snapshot) {
  return WithIntent(change, step, [&](const StepIntent& intent) {
    return change.AddWholeStep(intent, snapshot);
  });
}

StatusOr<std::optional<uint64_t>> EndOpenTurn(SessionChange& change, const std::string& snapshot) {
  std::optional<records::Agent> agent = change.agent();
  if (!agent || !agent->has_open_turn() || !change.IsOpen(agent->open_turn())) return std::nullopt;
  ASSIGN_OR_RETURN(v1::Step step, change.LoadStep(agent->open_turn()));
  step.set_snapshot(snapshot);
  change.EndStep(step, OkStatus());
  agent->clear_open_turn();
  change.SetAgent(agent);
  return step.number();
}

void NoteAgentIn(const SessionChange& change, const records::CommandTable& commands,
                 v1::Snapshot& snapshot) {
  const std::optional<records::Agent> agent = change.agent();
  if (!agent) return;
  // One that is part of no command may run for as long as the guest does.
  const std::string& id = agent->command_id();
  if (!id.empty() && !RunningIn(commands).contains(id)) return;
  snapshot.set_has_agent(true);
  snapshot.set_agent_command_id(id);
}

Status HoldRestoredAgent(Database& db, SessionChange& change, const records::Snapshot& snapshot,
                         const std::optional<records::Agent>& later) {
  std::optional<records::Agent> agent;
  if (snapshot.info().has_agent()) {
    agent.emplace().set_command_id(snapshot.info().agent_command_id());
  } else if (later && !later->command_id().empty()) {
    records::CommandTable commands;
    RETURN_IF_ERROR(snapshot::ReadBlob(db.volumes(), snapshot.commands(), commands));
    if (RunningIn(commands).contains(later->command_id())) {
      agent.emplace().set_command_id(later->command_id());
    }
  }
  change.info().set_turns_held(agent.has_value());
  change.SetAgent(agent);
  return OkStatus();
}

}  // namespace snapvm::server
