// Session: its record, and the one way in which that changes.

#include "server/session/session.h"

#include "base/log.h"
#include "server/session/committed.h"
#include "server/session/network.h"
#include "server/session/policy.h"

namespace snapvm::server {
namespace {

// Whether the session takes changes at all.
Status CheckLive(const v1::Session& session) {
  if (session.state() == v1::Session::REMOVED) return Removed(session);
  if (session.state() != v1::Session::IMPORTED) return OkStatus();
  return Error(v1::SESSION_READ_ONLY,
               Cat("session ", Quoted(session.name()), " was imported, and stays as it is; ",
                   "'snapctl inspect ", session.name(), "' opens a copy"));
}

}  // namespace

Session::Session(Context& context, records::Session record, std::shared_ptr<Guest> guest)
    : context_(context),
      id_(record.info().id()),
      name_(record.info().name()),
      tenant_(context.tokens.TenantOf(record.info().owner())),
      throw_away_(record.info().throw_away()),
      record_(std::move(record)),
      guest_(std::move(guest)),
      last_use_(Clock::now()),
      last_snapshot_(Clock::now()),
      policy_(std::make_unique<SessionPolicy>(*this)),
      network_(std::make_unique<SessionNetwork>(*this)) {}

Session::~Session() = default;

Status Session::Record(const Edit& edit, const std::function<void()>& then) {
  return Commit(edit, nullptr, std::nullopt, then);
}

v1::Session Session::Describe() const {
  const std::lock_guard lock(mutex_);
  v1::Session info = record_.info();
  if (info.state() == v1::Session::RUNNING) *info.mutable_jail() = context_.jail;
  return info;
}

Status Session::RecordLoss(const Edit& edit) {
  Status status = Record(edit);
  const std::lock_guard lock(mutex_);
  if (status.ok() || record_.info().state() != v1::Session::REMOVED) return status;

  snapshot::Transaction transaction;
  SessionChange change(context_, record_, transaction);
  RETURN_IF_ERROR(edit(change));
  ASSIGN_OR_RETURN(records::Session changed, change.Finish());
  RETURN_IF_ERROR(context_.catalog.Commit(transaction));
  CountCommitted(transaction, context_.metrics);
  record_ = std::move(changed);
  committed_.notify_all();
  return OkStatus();
}

void Session::Charge(uint64_t bytes) const {
  StoredBytes& accounts = context_.stored_bytes;
  throw_away_ ? accounts.ChargeUntilCollected(tenant_, bytes) : accounts.Charge(tenant_, bytes);
}

void Session::Discard() {
  network_->CutConnections();
  std::unique_lock lock(mutex_);
  SNAPVM_CHECK(record_.info().throw_away());
  record_.mutable_info()->set_state(v1::Session::REMOVED);
  const Status reason = context_.stopping ? ShuttingDown() : Removed(record_.info());
  const std::shared_ptr<Guest> former = std::exchange(guest_, nullptr);
  endings_.clear();
  committed_.notify_all();
  lock.unlock();
  if (former != nullptr) former->End(reason);
}

void Session::Recover() {
  if (Describe().state() != v1::Session::RUNNING) return;
  constexpr char kCause[] = "the daemon died";
  const auto edit = [&](SessionChange& change) {
    change.SetState(v1::Session::PAUSED);
    change.info().set_pause_reason(v1::Session::DAEMON_DIED);
    change.AddEvent(v1::Event::PAUSED, kCause);
    return OkStatus();
  };
  CommitLoss(nullptr, kCause, edit, ShuttingDown());
}

void Session::AwaitEvent(uint64_t sequence, Deadline deadline,
                         const vmm::Cancelled& cancelled) const {
  std::unique_lock lock(mutex_);
  while (record_.last_event() <= sequence && Clock::now() < deadline && !context_.stopping &&
         !(cancelled && cancelled())) {
    committed_.wait_until(lock, std::min(deadline, After(vmm::kCancelCheckInterval)));
  }
}

StatusOr<std::vector<std::shared_ptr<Command>>> Session::Commands() const {
  if (const std::shared_ptr<Guest> running = guest()) return running->commands().All();
  const v1::Session info = Describe();
  ASSIGN_OR_RETURN(records::CommandTable table, CommandsAt(info.head_snapshot()));
  std::vector<std::shared_ptr<Command>> commands;
  for (records::Command& record : *table.mutable_commands()) {
    // It goes on in a fork of that snapshot, but never here.
    if (info.state() == v1::Session::REMOVED && record.info().state() == v1::Command::RUNNING)
      continue;
    commands.push_back(std::make_shared<Command>(context_, std::move(record), /*started=*/true));
  }
  return commands;
}

std::shared_ptr<Guest> Session::guest() const {
  const std::lock_guard lock(mutex_);
  return guest_;
}

StatusOr<Session::Turn> Session::TakeTurn() {
  Turn turn(turn_, After(kMaxWait));
  if (!turn) {
    return Error(v1::SESSION_BUSY, Cat("session ", Quoted(name_), " has been busy for ",
                                       FormatDuration(kMaxWait), "; try again, or remove it"));
  }
  RETURN_IF_ERROR(CheckLive(Describe()));
  return turn;
}

Status Session::Commit(const Edit& edit, const std::shared_ptr<Guest>& guest,
                       const std::optional<Handover>& handover, const std::function<void()>& then) {
  if (handover && (guest == nullptr || guest == this->guest())) network_->CutConnections();
  std::unique_lock lock(mutex_);
  RETURN_IF_ERROR(CheckLive(record_.info()));
  if (guest != nullptr && guest != guest_) {
    lock.unlock();
    return guest->AwaitReplacement();
  }
  snapshot::Transaction transaction;
  SessionChange change(context_, record_, transaction);
  change.BeforeEachStepEnds([this](v1::Step& step) { network_->Describe(step); });
  if (!record_.info().released()) network_->AddPendingEvents(change);
  RETURN_IF_ERROR(edit(change));
  if (change.info().head_snapshot() != record_.info().head_snapshot()) {
    RETURN_IF_ERROR(CheckNotThrowAway(record_.info()));
  }
  ASSIGN_OR_RETURN(records::Session changed, change.Finish());
  if (record_.info().released() && changed.info().released() &&
      changed.last_event() != record_.last_event()) {
    return Error(v1::SESSION_ELSEWHERE, Cat("session ", Quoted(name_), " is released; to own it, ",
                                            "run: snapctl resume ", name_));
  }
  RETURN_IF_ERROR(context_.catalog.Commit(transaction));
  CountCommitted(transaction, context_.metrics);
  network_->Committed(change);
  if (changed.info().head_snapshot() != record_.info().head_snapshot() || handover) {
    last_snapshot_ = Clock::now();
    quiet_ = uncaptured_ = false;
  }
  record_ = std::move(changed);
  if (then) then();
  committed_.notify_all();
  if (!handover) return OkStatus();

  const std::shared_ptr<Guest> former = std::exchange(guest_, handover->next);
  endings_.clear();
  last_use_ = Clock::now();
  lock.unlock();
  if (handover->next != nullptr) StartThreads(handover->next);
  if (former == nullptr) return OkStatus();
  // Whoever frees a guest's room may count on its memory. Whoever replaces it has a guest to use.
  handover->next == nullptr ? former->End(handover->reason) : former->Abandon(handover->reason);
  return OkStatus();
}

void Session::CommitLoss(const std::shared_ptr<Guest>& guest, std::string_view cause,
                         const Edit& edit, const Status& reason) {
  const auto whole_edit = [&](SessionChange& change) -> Status {
    // A command that the latest snapshot has goes on from there, and so does its step.
    ASSIGN_OR_RETURN(const records::CommandTable table, CommandsAt(change.info().head_snapshot()));
    RETURN_IF_ERROR(change.InterruptSteps(cause, RunningIn(table)));
    RecordLostCommands(change, guest.get(), cause);
    return edit(change);
  };
  const Status status = Commit(whole_edit, guest, Handover{nullptr, reason});

  const std::lock_guard lock(mutex_);
  if (status.ok() || guest != guest_ || record_.info().state() != v1::Session::RUNNING) return;
  Log(LogLevel::kError, "session ", name_, ": cannot record that ", cause, ": ", status.message());
  snapshot::Transaction unused;
  SessionChange change(context_, record_, unused);
  edit(change).IgnoreError();
  *record_.mutable_info() = change.info();
  guest_ = nullptr;
  endings_.clear();
}

StatusOr<records::CommandTable> Session::CommandsAt(const std::string& snapshot_id) const {
  ASSIGN_OR_RETURN(const PinnedSnapshot snapshot, PinSnapshot(context_, snapshot_id));
  records::CommandTable table;
  RETURN_IF_ERROR(snapshot::ReadBlob(context_.volumes, snapshot.record.commands(), table));
  return table;
}

std::set<std::string> Session::RunningIn(const records::CommandTable& table) {
  std::set<std::string> ids;
  for (const records::Command& command : table.commands()) {
    if (command.info().state() == v1::Command::RUNNING) ids.insert(command.info().id());
  }
  return ids;
}

v1::Session DescribeStored(const records::Session& record) {
  v1::Session info = record.info();
  if (info.state() == v1::Session::RUNNING) {
    info.set_state(v1::Session::PAUSED);
    info.set_pause_reason(v1::Session::DAEMON_DIED);
  }
  return info;
}

Status Removed(const v1::Session& session) {
  const std::string& name = session.name();
  return Error(v1::SESSION_NOT_FOUND,
               session.throw_away()
                   ? Cat("the throw-away copy ", Quoted(name), " has been closed")
                   : Cat("session ", Quoted(name), " has been removed; 'snapctl fork ", name,
                         "' goes on from its last snapshot"));
}

Status CheckNotPausedAgainst(const Caller& caller, const v1::Session& session) {
  if (session.paused_by().empty() || caller.role() != v1::ROLE_AGENT) return OkStatus();
  return Error(v1::NOT_PERMITTED,
               Cat("session ", Quoted(session.name()), " was paused by the admin ",
                   Quoted(session.paused_by()), ", and only an admin can resume it"));
}

Status CheckNotThrowAway(const v1::Session& session) {
  if (!session.throw_away()) return OkStatus();
  return Error(v1::SESSION_READ_ONLY,
               Cat(Quoted(session.name()), " is a throw-away copy, which only runs commands and ",
                   "serves files; to keep your work, fork the original"));
}

}  // namespace snapvm::server
