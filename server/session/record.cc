#include "server/session/record.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "audit/entry.h"
#include "server/core/locks.h"
#include "server/records/session_state.h"
#include "server/session/network_events.h"

namespace snapvm::server {

SessionRecord::SessionRecord(Database& db, RecordWriter& writer, const ShutdownFlag& shutdown,
                             const v1::Jail& jail, net::ConnectionLog& network_log,
                             records::Session record, std::function<std::shared_ptr<void>()> owner)
    : db_(db),
      writer_(writer),
      shutdown_(shutdown),
      jail_(jail),
      network_log_(network_log),
      owner_(std::move(owner)),
      id_(record.info().id()),
      name_(record.info().name()),
      tenant_(writer.TenantOf(record.info())),
      throw_away_(record.info().throw_away()),
      record_(std::move(record)) {}

std::shared_ptr<SessionRecord> SessionRecord::Retain() {
  const std::shared_ptr<void> session = owner_();
  return session != nullptr ? std::shared_ptr<SessionRecord>(session, this) : nullptr;
}

v1::Session SessionRecord::Describe() const {
  const MutexLock lock(mutex_);
  v1::Session info = record_.info();
  if (info.state() == v1::Session::RUNNING) *info.mutable_jail() = jail_;
  return info;
}

records::Session SessionRecord::Get() const {
  const MutexLock lock(mutex_);
  return record_;
}

Status SessionRecord::Commit(const Edit& edit, const CommitOptions& options) {
  const MutexLock lock(mutex_);
  const v1::Session& before = record_.info();
  const bool removed = before.state() == v1::Session::REMOVED;
  if (!removed || !options.allow_removed) RETURN_IF_ERROR(CheckLive(before));

  snapshot::Transaction transaction;
  SessionChange change(db_, record_, transaction);
  if (!removed) AddNetworkEvents(network_log_, change);
  RETURN_IF_ERROR(edit(change));
  if (change.info().head_snapshot() != before.head_snapshot()) {
    RETURN_IF_ERROR(CheckNotThrowAway(before));
  }
  ASSIGN_OR_RETURN(records::Session changed, writer_.Finish(change));
  if (before.released() && changed.info().released() &&
      changed.last_event() != record_.last_event()) {
    return Error(v1::SESSION_ELSEWHERE, Cat("session ", Quoted(name_), " is released; to own it, ",
                                            "run: snapctl resume ", name_));
  }
  RETURN_IF_ERROR(writer_.Commit(transaction));

  if (!removed) NetworkEventsCommitted(network_log_, change);
  record_ = std::move(changed);
  if (options.then) options.then();
  committed_.notify_all();
  return OkStatus();
}

Status SessionRecord::ApplyUnstored(const Edit& edit) {
  const MutexLock lock(mutex_);
  snapshot::Transaction unused;
  SessionChange change(db_, record_, unused);
  RETURN_IF_ERROR(edit(change));
  *record_.mutable_info() = change.info();
  committed_.notify_all();
  return OkStatus();
}

Status SessionRecord::Replace(const records::Session& expected, records::Session next,
                              const std::function<Status()>& store) {
  const MutexLock lock(mutex_);
  if (audit::Canonical(record_) != audit::Canonical(expected)) return ChangedMeanwhile(name_);
  RETURN_IF_ERROR(store());
  record_ = std::move(next);
  committed_.notify_all();
  return OkStatus();
}

void SessionRecord::AwaitEvent(uint64_t sequence, Deadline deadline,
                               const vmm::Cancelled& cancelled) const {
  MutexLock lock(mutex_);
  while (record_.last_event() <= sequence && Clock::now() < deadline && !shutdown_.is_set() &&
         !(cancelled && cancelled())) {
    committed_.wait_until(lock, std::min(deadline, After(vmm::kCancelCheckInterval)));
  }
}

StatusOr<v1::Step> SessionRecord::GetStep(uint64_t number) const {
  ASSIGN_OR_RETURN(std::optional<v1::Step> step,
                   db_.catalog().Find(snapshot::kSteps, snapshot::Key(id_, number)));
  if (step) return *std::move(step);
  return Error(v1::STEP_NOT_FOUND, Cat("session ", Quoted(name_), " has no step ", number,
                                       "; its latest is ", Describe().last_step()));
}

StatusOr<v1::Step> SessionRecord::AwaitStep(uint64_t number,
                                            const vmm::Cancelled& cancelled) const {
  const Deadline deadline = After(kMaxWait);
  while (true) {
    MutexLock lock(mutex_);
    const uint64_t seen = record_.last_event();
    lock.unlock();
    ASSIGN_OR_RETURN(v1::Step step, GetStep(number));
    RETURN_IF_ERROR(OutcomeOf(step));
    if (step.state() != v1::Step::RUNNING) return step;
    RETURN_IF_ERROR(shutdown_.Check());
    if (Clock::now() >= deadline || (cancelled && cancelled())) {
      return Error(v1::SESSION_BUSY, Cat("step ", number, " has not ended; try again later"));
    }
    AwaitEvent(seen, deadline, cancelled);
  }
}

Status ChangedMeanwhile(const std::string& name) {
  return Error(v1::SESSION_BUSY, Cat("session ", Quoted(name), " changed meanwhile; try again"));
}

}  // namespace snapvm::server
