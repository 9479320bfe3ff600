#include "server/session/turn_steps.h"

#include <algorithm>

#include "server/session/lost_commands.h"
#include "snapshot/blob.h"

namespace snapvm::server {
namespace {

v1::Turn PartOf(const SessionChange& change, const records::Command& command) {
  v1::Turn turn;
  if (command.session_id() == change.id()) turn.set_command_step(command.step());
  return turn;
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

uint64_t BeginTurn(SessionChange& change, const std::string& summary, const Request& request,
                   const records::Command& command) {
  const Labels labels;
  const v1::Turn turn = PartOf(change, command);
  const uint64_t number = change
                              .BeginStep({v1::Step::TURN, summary, labels, request,
                                          command.info().id(), "", nullptr, &turn})
                              .number();
  records::Agent agent;
  agent.set_command_id(command.info().id());
  agent.set_open_turn(number);
  change.SetAgent(agent);
  return number;
}

uint64_t AddMark(SessionChange& change, const std::string& text, const Request& request,
                 const records::Command& command, const std::string& snapshot) {
  const Labels labels;
  const v1::Turn turn = PartOf(change, command);
  return change
      .AddWholeStep(
          {v1::Step::MARK, text, labels, request, command.info().id(), "", nullptr, &turn},
          snapshot)
      .number();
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
