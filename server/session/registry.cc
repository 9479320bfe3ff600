#include "server/session/registry.h"

#include <algorithm>

#include "base/log.h"
#include "base/parallel.h"
#include "proto/times.h"
#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/machine/guest.h"
#include "server/machine/launcher.h"
#include "server/records/session_index.h"
#include "server/records/session_state.h"
#include "server/session/record_writer.h"

namespace snapvm::server {
namespace {

// Only its exclusive holder may make an object for the session.
LockKey LoadKey(const std::string& id) { return {LockKind::kSessionLoad, id}; }

StatusOr<records::Session> RecordNew(Database& db, RecordWriter& writer, const NewSessions& spec,
                                     const Identity& identity, snapshot::Transaction& transaction) {
  SessionChange change(db, {}, transaction);
  v1::Session& info = change.info() = spec.model;
  info.set_id(identity.session_id);
  info.set_name(identity.host_name);
  info.set_owner(spec.intent.request.caller().name());
  *info.mutable_create_time() = TimestampNow();
  info.mutable_origin()->set_snapshot(spec.snapshot.info().id());
  change.SetState(v1::Session::RUNNING);
  change.RenewLifetime();
  change.SetHead(spec.snapshot.info());
  change.AddWholeStep(spec.intent, spec.snapshot.info().id());
  if (spec.edit) RETURN_IF_ERROR(spec.edit(change));
  if (info.throw_away()) {
    // It is found by its id alone, and a daemon that dies leaves word to erase it.
    transaction.Put(kErasures, info.id(), snapshot::LinkTo(info.id()));
    return writer.Finish(change);
  }
  AddReference(transaction, info.id(), spec.snapshot.info().id());
  IndexLive(transaction, info);
  return writer.Finish(change);
}

StatusOr<std::vector<std::shared_ptr<Guest>>> RestoreAll(GuestLauncher& launcher,
                                                         const ShutdownFlag& shutdown,
                                                         const NewSessions& spec,
                                                         const std::vector<Identity>& identities) {
  const records::Snapshot& snapshot = spec.snapshot.record;
  const Request& request = spec.intent.request;
  ASSIGN_OR_RETURN(std::vector<Lease> reservations,
                   launcher.Reserve(request.caller().tenant(), snapshot, identities.size()));
  std::vector<std::shared_ptr<Guest>> guests(identities.size());
  Mutex mutex;  // Guards `failure`.
  Status failure;
  ParallelFor(guests.size(), 2 * CoreCount(), [&](size_t i) {
    MutexLock lock(mutex);
    if (shutdown.is_set()) failure.Update(ShuttingDown());
    if (request.cancelled()) failure.Update(vmm::CallerGone());
    if (!failure.ok()) return;
    lock.unlock();
    auto guest = launcher.Restore(std::move(reservations[i]), identities[i], snapshot);
    lock.lock();
    failure.Update(guest.status());
    guests[i] = guest.value_or(nullptr);
  });
  RETURN_IF_ERROR(failure);
  return guests;
}

}  // namespace

StatusOr<std::shared_ptr<Session>> SessionRegistry::Lookup(const Caller& caller,
                                                           const std::string& name_or_id) {
  const auto load = [&](const std::string& id) -> StatusOr<std::shared_ptr<Session>> {
    ASSIGN_OR_RETURN(std::shared_ptr<Session> session, Load(id));
    return session != nullptr && caller.Sees(session->Describe()) ? session : nullptr;
  };
  // Ids come first, so that no name can stand in the way of a record.
  if (name_or_id.size() == snapshot::kIdDigits) {
    ASSIGN_OR_RETURN(std::shared_ptr<Session> session, load(name_or_id));
    if (session != nullptr) return session;
  }
  ASSIGN_OR_RETURN(const std::optional<records::Link> live,
                   db_.catalog().Find(snapshot::kSessionNames, name_or_id));
  if (live) {
    ASSIGN_OR_RETURN(std::shared_ptr<Session> session, load(live->id()));
    if (session != nullptr) return session;
  }
  const bool own = caller.role() == v1::ROLE_AGENT;
  ASSIGN_OR_RETURN(
      const std::optional<std::string> archived,
      FindArchived(db_.catalog(), name_or_id, own ? std::optional(caller.name()) : std::nullopt));
  if (!archived) return nullptr;
  return load(*archived);
}

StatusOr<std::shared_ptr<Session>> SessionRegistry::Find(const Caller& caller,
                                                         const std::string& name_or_id) {
  if (name_or_id.empty()) return Error(v1::INVALID_REQUEST, "no session was given");
  ASSIGN_OR_RETURN(std::shared_ptr<Session> session, Lookup(caller, name_or_id));
  if (session == nullptr) {
    return Error(v1::SESSION_NOT_FOUND,
                 Cat("there is no session ", Quoted(name_or_id), "; 'snapctl ls' lists them"));
  }
  RETURN_IF_ERROR(caller.CheckNeed(session->Describe()));
  return session;
}

StatusOr<std::shared_ptr<Session>> SessionRegistry::Find(const std::string& name_or_id,
                                                         const Request& request) {
  const bool retry = request.earlier() && !request.earlier()->session_ids().empty();
  return Find(request.caller(), retry ? request.earlier()->session_ids(0) : name_or_id);
}

StatusOr<v1::Session> SessionRegistry::Describe(const std::string& id) {
  if (const std::shared_ptr<Session> session = InMemory(id)) return session->Describe();
  ASSIGN_OR_RETURN(const std::optional<records::Session> record,
                   db_.catalog().Find(snapshot::kSessions, id));
  if (!record) return Error(v1::SESSION_NOT_FOUND, Cat("session ", id, " has been purged"));
  // It may have been started or woken while we read.
  const std::optional<Lease> loaded = db_.locks().LockShared(LoadKey(id), After(kMaxWait));
  if (const std::shared_ptr<Session> session = InMemory(id)) return session->Describe();
  return DescribeStored(*record);
}

StatusOr<std::vector<v1::Session>> SessionRegistry::Start(const NewSessions& spec) {
  std::vector<Identity> identities;
  identities.reserve(spec.names.size());
  for (const std::string& name : spec.names) identities.push_back({snapshot::NewId(), name});
  ASSIGN_OR_RETURN(const std::vector<std::shared_ptr<Guest>> guests,
                   RestoreAll(deps_.launcher, deps_.shutdown, spec, identities));

  const std::optional<Lease> starting = starting_.LockShared({LockKind::kStart}, kNoDeadline);
  RETURN_IF_ERROR(deps_.shutdown.Check());
  snapshot::Transaction transaction;
  records::Request outcome;
  std::vector<std::shared_ptr<Session>> sessions;
  std::vector<v1::Session> infos;
  // Nobody gets hold of a session until it is on record, and has its threads.
  std::vector<std::optional<Lease>> unpublished;
  for (size_t i = 0; i < guests.size(); ++i) {
    ASSIGN_OR_RETURN(records::Session record,
                     RecordNew(db_, deps_.writer, spec, identities[i], transaction));
    outcome.add_session_ids(record.info().id());
    unpublished.push_back(db_.locks().LockExclusive(LoadKey(record.info().id()), Clock::now()));
    sessions.push_back(std::make_shared<Session>(deps_, std::move(record), guests[i]));
    infos.push_back(sessions.back()->Describe());
  }
  spec.intent.request.Record(transaction, outcome);
  // A caller who has gone would never learn their names.
  if (spec.intent.request.cancelled()) return vmm::CallerGone();
  RETURN_IF_ERROR(deps_.writer.Commit(transaction));
  for (size_t i = 0; i < sessions.size(); ++i) {
    sessions[i]->OnGuestStarted(guests[i]);
    Remember(sessions[i]);
    Log(LogLevel::kInfo, "session ", sessions[i]->name(), ": started: ", spec.intent.summary);
  }
  return infos;
}

void SessionRegistry::Forget(const std::string& id) {
  // A load that read the record before it was erased must not bring it back.
  const std::optional<Lease> loading = db_.locks().LockExclusive(LoadKey(id), After(kMaxWait));
  const MutexLock lock(mutex_);
  in_memory_.erase(id);
}

uint64_t SessionRegistry::CountRunning() {
  const std::vector<std::shared_ptr<Session>> sessions = AllInMemory();
  return std::count_if(sessions.begin(), sessions.end(), [](const auto& session) {
    const v1::Session info = session->Describe();
    return info.state() == v1::Session::RUNNING && !info.throw_away();
  });
}

Status SessionRegistry::Shutdown() {
  SNAPVM_CHECK(deps_.shutdown.is_set());
  // Those that got past the flag are being put on record.
  starting_.LockExclusive({LockKind::kStart}, kNoDeadline);
  const std::vector<std::shared_ptr<Session>> sessions = AllInMemory();
  std::vector<Status> results(sessions.size());
  ParallelFor(sessions.size(), 4 * CoreCount(), [&](size_t i) {
    if (sessions[i]->Describe().throw_away()) return sessions[i]->removal().Discard();
    const bool ran = sessions[i]->guest() != nullptr;
    const Status status = sessions[i]->lifecycle().Pause(v1::Session::SHUTDOWN, Request());
    if (const std::shared_ptr<Guest> left = sessions[i]->guest()) {
      sessions[i]->lifecycle().Fail(left,
                                    Cat("it could not be paused at shutdown: ", status.message()));
    }
    const v1::Session info = sessions[i]->Describe();
    if (!ran || info.state() != v1::Session::FAILED) return;
    results[i] = Annotate(status.ok() ? Error(v1::SESSION_FAILED, info.failure()) : status,
                          Cat("cannot pause session ", Quoted(info.name())));
  });
  Status first;
  for (const Status& result : results) first.Update(result);
  return first;
}

std::shared_ptr<Session> SessionRegistry::InMemory(const std::string& id) {
  const MutexLock lock(mutex_);
  const auto found = in_memory_.find(id);
  return found != in_memory_.end() ? found->second.lock() : nullptr;
}

std::vector<std::shared_ptr<Session>> SessionRegistry::AllInMemory() {
  std::vector<std::shared_ptr<Session>> sessions;
  const MutexLock lock(mutex_);
  for (const auto& entry : in_memory_) {
    if (auto session = entry.second.lock()) sessions.push_back(std::move(session));
  }
  return sessions;
}

void SessionRegistry::Remember(const std::shared_ptr<Session>& session) {
  const MutexLock lock(mutex_);
  in_memory_[session->id()] = session;
  if (in_memory_.size() < sweep_size_) return;
  std::erase_if(in_memory_, [](const auto& entry) { return entry.second.expired(); });
  sweep_size_ = 2 * in_memory_.size() + 64;
}

StatusOr<std::shared_ptr<Session>> SessionRegistry::Load(const std::string& id) {
  if (std::shared_ptr<Session> session = InMemory(id)) return session;
  // Two objects for one session would each think that they own its record.
  const std::optional<Lease> lock = db_.locks().LockExclusive(LoadKey(id), After(kMaxWait));
  if (!lock) return Error(v1::SESSION_BUSY, Cat("session ", Quoted(id), " is still being read"));
  if (std::shared_ptr<Session> session = InMemory(id)) return session;
  ASSIGN_OR_RETURN(std::optional<records::Session> record,
                   db_.catalog().Find(snapshot::kSessions, id));
  if (!record) return nullptr;
  auto session = std::make_shared<Session>(deps_, *std::move(record), nullptr);
  session->lifecycle().Recover();
  Remember(session);
  return session;
}

}  // namespace snapvm::server
