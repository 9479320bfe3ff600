// SessionPolicy: what it keeps, and how that changes.

#include "server/session/policy.h"

#include <algorithm>

#include "base/log.h"
#include "policy/policy.h"
#include "server/records/tables.h"
#include "server/session/policy_state.h"
#include "storage/object.h"

namespace snapvm::server {
namespace {

constexpr int kMaxDecisions = 512;

// Whether this session started the command, and has not seen it end or be lost since.
bool RunsOnRecord(const snapshot::Catalog& catalog, const std::string& session_id,
                  const std::string& command_id) {
  const auto record = catalog.Find(snapshot::kCommands, snapshot::Key(session_id, command_id));
  return record.ok() && record->has_value() && (*record)->info().state() == v1::Command::RUNNING;
}

}  // namespace

const v1::Approval* SessionPolicy::State::DecisionOn(const std::string& key) const {
  for (const records::Decisions::Decision& decision : decisions.decisions()) {
    if (decision.key() == key) return &decision.approval();
  }
  return nullptr;
}

StatusOr<v1::Policy> SessionPolicy::Get() const {
  ASSIGN_OR_RETURN(const auto state, LoadState());
  return state->rules->policy();
}

StatusOr<std::vector<v1::Approval>> SessionPolicy::Decisions() const {
  ASSIGN_OR_RETURN(const auto state, LoadState());
  std::vector<v1::Approval> approvals;
  for (const auto& decision : state->decisions.decisions()) {
    approvals.push_back(decision.approval());
  }
  return approvals;
}

StatusOr<v1::Step> SessionPolicy::Set(Change change, const v1::Policy& given, const Caller& caller,
                                      const CommitStep& commit) {
  const std::string owner = record_.Describe().owner();
  MutexLock changing(changes_);
  ASSIGN_OR_RETURN(const auto present, LoadState());
  const v1::Policy& before = present->rules->policy();
  v1::Policy wanted = given;
  if (change == Change::kAdd) {
    ASSIGN_OR_RETURN(wanted, policy::WithAdded(before, given));
  }
  ASSIGN_OR_RETURN(v1::Policy after, ceilings_.Permit(caller, owner, wanted, &before));
  ASSIGN_OR_RETURN(const v1::Policy told, policy::Normalised(given));
  std::string summary = Cat(change == Change::kAdd ? "add: " : "", policy::Summary(told));

  const bool forget = change == Change::kReplace && caller.is_admin();
  const auto next = std::make_shared<const State>(
      State{std::make_shared<const policy::Rulebook>(std::move(after)),
            forget ? records::Decisions() : present->decisions});
  const auto edit = [&](SessionChange& edited) {
    RecordPolicy(edited, caller, next->rules->policy());
    if (forget) edited.transaction().Erase(kDecisions, record_.id());
    return OkStatus();
  };
  StatusOr<v1::Step> step = commit(std::move(summary), edit, [&] { Install(next); });
  changing.unlock();
  Recheck();
  return step;
}

void SessionPolicy::Adopt(const std::shared_ptr<Guest>& guest) {
  if (const Status loaded = LoadState().status(); !loaded.ok()) {
    Log(LogLevel::kError, "session ", record_.name(), ": has no network: ", loaded.message());
  }
  std::map<const Command*, RunningCommand> restored;
  for (const auto& command : guest->restored_commands()) {
    const std::string tool = command->Describe().tool();
    restored[command.get()] = {
        guest.get(), tool, !tool.empty() && !RunsOnRecord(catalog_, record_.id(), command->id())};
  }
  const MutexLock lock(mutex_);
  guest_ = guest.get();
  commands_.merge(restored);
}

void SessionPolicy::CommandStarts(const Guest& guest, const Command& command) {
  RunningCommand running{&guest, command.Describe().tool(), /*foreign=*/false};
  MutexLock lock(mutex_);
  commands_[&command] = std::move(running);
  const bool tools =
      std::ranges::any_of(commands_, [](const auto& entry) { return !entry.second.tool.empty(); });
  lock.unlock();
  if (tools) Recheck();
}

void SessionPolicy::CommandEnded(const Command& command) {
  MutexLock lock(mutex_);
  const auto ended = commands_.extract(&command);
  lock.unlock();
  if (ended && !ended.mapped().tool.empty()) Recheck();
}

Lease SessionPolicy::Watch(std::function<void()> recheck) {
  const auto watcher = std::make_shared<Callback<>>(std::move(recheck));
  const MutexLock lock(mutex_);
  watchers_.push_back(watcher);
  return Lease([this, watcher] {
    watcher->Revoke();
    const MutexLock done(mutex_);
    std::erase(watchers_, watcher);
  });
}

StatusOr<std::shared_ptr<const SessionPolicy::State>> SessionPolicy::LoadState() const {
  const MutexLock lock(mutex_);
  if (state_ != nullptr) return state_;

  ASSIGN_OR_RETURN(const auto stored, catalog_.Find(kPolicies, record_.id()));
  ASSIGN_OR_RETURN(const auto decisions, catalog_.Find(kDecisions, record_.id()));
  // This refuses a newer release's rules, which would be wider without the fields that we lack.
  ASSIGN_OR_RETURN(v1::Policy checked, policy::Normalised(stored.value_or(v1::Policy())));
  state_ = std::make_shared<const State>(
      State{std::make_shared<const policy::Rulebook>(std::move(checked)),
            decisions.value_or(records::Decisions())});
  return state_;
}

void SessionPolicy::Install(std::shared_ptr<const State> state) {
  const MutexLock lock(mutex_);
  state_ = std::move(state);
}

SessionPolicy::View SessionPolicy::CurrentView() const {
  const MutexLock lock(mutex_);
  View now{state_};
  if (state_ == nullptr) {
    now.closed = "the session's policy cannot be read";
    return now;
  }
  for (const auto& [key, command] : commands_) {
    if (command.guest != guest_) continue;
    now.running.insert(command.tool);
    const v1::ToolGrant* tool = policy::FindTool(state_->rules->policy(), command.tool);
    if (command.foreign && tool != nullptr && tool->action() == v1::ACTION_ASK) {
      now.closed = Cat("a command of tool ", command.tool,
                       " came back with a snapshot, and has no approval; kill it");
    }
  }
  return now;
}

Status SessionPolicy::RecordApproval(const std::string& key, const v1::Approval& approval) {
  const bool pending = approval.state() == v1::Approval::PENDING;
  const auto tell = [&](SessionChange& change) {
    v1::Event event;
    *event.mutable_approval() = approval;
    const bool by_caller = pending && approval.kind() != v1::Approval::CONNECTION &&
                           approval.kind() != v1::Approval::REQUEST;
    event.set_caller(by_caller ? approval.requester() : approval.decider());
    change.AddEvent(pending ? v1::Event::APPROVAL_REQUESTED : v1::Event::APPROVAL_ENDED, "",
                    std::move(event));
    return OkStatus();
  };
  if (approval.scope() != v1::Approval::SESSION) return record_.Commit(tell);

  MutexLock changing(changes_);
  ASSIGN_OR_RETURN(const auto present, LoadState());
  const auto next = std::make_shared<State>(*present);
  auto& decisions = *next->decisions.mutable_decisions();
  const auto same = [&](const auto& decision) { return decision.key() == key; };
  decisions.erase(std::remove_if(decisions.begin(), decisions.end(), same), decisions.end());
  if (decisions.size() >= kMaxDecisions) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat("session ", Quoted(record_.name()), " has ", kMaxDecisions,
                     " decisions that stand already; decide once, or change its policy"));
  }
  records::Decisions::Decision& decision = *decisions.Add();
  decision.set_key(key);
  v1::Approval& kept = *decision.mutable_approval() = approval;
  kept.clear_details();
  kept.set_subject(Summarise(approval.subject()));
  kept.set_comment(Summarise(approval.comment()));
  const auto edit = [&](SessionChange& change) {
    change.transaction().Put(kDecisions, record_.id(), next->decisions);
    return tell(change);
  };
  RETURN_IF_ERROR(record_.Commit(edit, {.then = [&] { Install(next); }}));
  changing.unlock();
  if (approval.state() == v1::Approval::REJECTED) Recheck();
  return OkStatus();
}

void SessionPolicy::Recheck() {
  MutexLock lock(mutex_);
  const auto watchers = watchers_;
  lock.unlock();
  for (const auto& watcher : watchers) watcher->Run();
}

std::string ApprovalKey(v1::Approval::Kind kind, std::string_view identity) {
  return std::string(storage::ObjectId::Of(Cat(kind, ":", identity)).bytes());
}

void RecordPolicy(SessionChange& change, const Caller& caller, const v1::Policy& policy) {
  change.transaction().Put(kPolicies, change.info().id(), policy);
  v1::Event event;
  *event.mutable_policy() = policy;
  event.set_caller(caller.name());
  change.AddEvent(v1::Event::POLICY_SET, Summarise(policy::Summary(policy)), std::move(event));
}

}  // namespace snapvm::server
