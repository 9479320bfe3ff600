#include "server/session/registry.h"

#include <algorithm>

#include "base/log.h"
#include "base/parallel.h"
#include "proto/times.h"
#include "server/machine/launcher.h"
#include "server/records/session_index.h"
#include "server/session/committed.h"

namespace snapvm::server {
namespace {

// Whoever holds it exclusively is the only one who may make an object for the session.
std::string LoadKey(const std::string& id) { return Cat("load/", id); }

StatusOr<records::Session> RecordBirth(Context& context, const Birth& birth,
                                       const Identity& identity,
                                       snapshot::Transaction& transaction) {
  SessionChange change(context, {}, transaction);
  v1::Session& info = change.info() = birth.model;
  info.set_id(identity.session_id);
  info.set_name(identity.host_name);
  info.set_owner(birth.intent.request.caller().name());
  *info.mutable_create_time() = TimestampNow();
  info.mutable_origin()->set_snapshot(birth.snapshot.info().id());
  change.SetState(v1::Session::RUNNING);
  change.SetHead(birth.snapshot.info());
  change.AddWholeStep(birth.intent, birth.snapshot.info().id());
  if (birth.edit) RETURN_IF_ERROR(birth.edit(change));
  if (info.throw_away()) {
    // It is found by its id alone, and a daemon that dies leaves word to erase it.
    transaction.Put(kErasures, info.id(), snapshot::LinkTo(info.id()));
    return change.Finish();
  }
  Borrow(transaction, info.id(), birth.snapshot.info().id());
  FileLive(transaction, info);
  return change.Finish();
}

StatusOr<std::vector<std::shared_ptr<Guest>>> RestoreAll(Context& context, const Birth& birth,
                                                         const std::vector<Identity>& identities) {
  const records::Snapshot& snapshot = birth.snapshot.record;
  const Request& request = birth.intent.request;
  ASSIGN_OR_RETURN(std::vector<Lease> rooms,
                   ReserveGuests(context, request.caller().tenant(), snapshot, identities.size()));
  std::vector<std::shared_ptr<Guest>> guests(identities.size());
  std::mutex mutex;
  Status failure;
  ParallelFor(guests.size(), 2 * CoreCount(), [&](size_t i) {
    std::unique_lock lock(mutex);
    if (context.stopping) failure.Update(ShuttingDown());
    if (request.cancelled()) failure.Update(vmm::CallerGone());
    if (!failure.ok()) return;
    lock.unlock();
    auto guest = Guest::Restore(context, std::move(rooms[i]), identities[i], snapshot);
    lock.lock();
    failure.Update(guest.status());
    guests[i] = guest.value_or(nullptr);
  });
  RETURN_IF_ERROR(failure);
  return guests;
}

}  // namespace

StatusOr<std::shared_ptr<Session>> Sessions::Lookup(const Caller& caller,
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
                   context_.catalog.Find(snapshot::kSessionNames, name_or_id));
  if (live) {
    ASSIGN_OR_RETURN(std::shared_ptr<Session> session, load(live->id()));
    if (session != nullptr) return session;
  }
  const bool own = caller.role() == v1::ROLE_AGENT;
  ASSIGN_OR_RETURN(const std::optional<std::string> archived,
                   FindArchived(context_.catalog, name_or_id,
                                own ? std::optional(caller.name()) : std::nullopt));
  if (!archived) return nullptr;
  return load(*archived);
}

StatusOr<std::shared_ptr<Session>> Sessions::Find(const Caller& caller,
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

StatusOr<std::shared_ptr<Session>> Sessions::Find(const std::string& name_or_id,
                                                  const Request& request) {
  const bool retry = request.earlier() && !request.earlier()->session_ids().empty();
  return Find(request.caller(), retry ? request.earlier()->session_ids(0) : name_or_id);
}

StatusOr<v1::Session> Sessions::Describe(const std::string& id) {
  if (const std::shared_ptr<Session> session = InMemory(id)) return session->Describe();
  ASSIGN_OR_RETURN(const std::optional<records::Session> record,
                   context_.catalog.Find(snapshot::kSessions, id));
  if (!record) return Error(v1::SESSION_NOT_FOUND, Cat("session ", id, " has been purged"));
  // It may have been started or woken while we read.
  const std::optional<Lease> loaded = context_.claims.Shared(LoadKey(id), After(kMaxWait));
  if (const std::shared_ptr<Session> session = InMemory(id)) return session->Describe();
  return DescribeStored(*record);
}

StatusOr<std::vector<v1::Session>> Sessions::Start(const Birth& birth) {
  std::vector<Identity> identities;
  identities.reserve(birth.names.size());
  for (const std::string& name : birth.names) identities.push_back({snapshot::NewId(), name});
  ASSIGN_OR_RETURN(const std::vector<std::shared_ptr<Guest>> guests,
                   RestoreAll(context_, birth, identities));

  const std::shared_lock lock(births_);
  if (context_.stopping) return ShuttingDown();
  snapshot::Transaction transaction;
  records::Request outcome;
  std::vector<std::shared_ptr<Session>> sessions;
  std::vector<v1::Session> infos;
  // Nobody gets hold of a session until it is on record, and has its threads.
  std::vector<std::optional<Lease>> unpublished;
  for (size_t i = 0; i < guests.size(); ++i) {
    ASSIGN_OR_RETURN(records::Session record,
                     RecordBirth(context_, birth, identities[i], transaction));
    outcome.add_session_ids(record.info().id());
    unpublished.push_back(context_.claims.Exclusive(LoadKey(record.info().id()), Clock::now()));
    sessions.push_back(std::make_shared<Session>(context_, std::move(record), guests[i]));
    infos.push_back(sessions.back()->Describe());
  }
  birth.intent.request.Record(transaction, outcome);
  // A caller who has gone would never learn their names.
  if (birth.intent.request.cancelled()) return vmm::CallerGone();
  RETURN_IF_ERROR(context_.catalog.Commit(transaction));
  CountCommitted(transaction, context_.metrics);
  for (size_t i = 0; i < sessions.size(); ++i) {
    sessions[i]->StartThreads(guests[i]);
    Remember(sessions[i]);
    Log(LogLevel::kInfo, "session ", sessions[i]->name(), ": started: ", birth.intent.summary);
  }
  return infos;
}

void Sessions::Forget(const std::string& id) {
  // A load that read the record before it was erased must not bring it back.
  const std::optional<Lease> sole = context_.claims.Exclusive(LoadKey(id), After(kMaxWait));
  const std::lock_guard lock(mutex_);
  in_memory_.erase(id);
}

uint64_t Sessions::CountRunning() {
  const std::vector<std::shared_ptr<Session>> sessions = AllInMemory();
  return std::count_if(sessions.begin(), sessions.end(), [](const auto& session) {
    const v1::Session info = session->Describe();
    return info.state() == v1::Session::RUNNING && !info.throw_away();
  });
}

Status Sessions::Shutdown() {
  {
    const std::lock_guard lock(births_);
    context_.stopping = true;
  }
  const std::vector<std::shared_ptr<Session>> sessions = AllInMemory();
  std::vector<Status> results(sessions.size());
  ParallelFor(sessions.size(), 4 * CoreCount(), [&](size_t i) {
    if (sessions[i]->Describe().throw_away()) return sessions[i]->Discard();
    const bool ran = sessions[i]->guest() != nullptr;
    const Status status = sessions[i]->Pause(v1::Session::SHUTDOWN, Request());
    if (const std::shared_ptr<Guest> left = sessions[i]->guest()) {
      sessions[i]->Fail(left, Cat("it could not be paused at shutdown: ", status.message()));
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

std::shared_ptr<Session> Sessions::InMemory(const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto found = in_memory_.find(id);
  return found != in_memory_.end() ? found->second.lock() : nullptr;
}

std::vector<std::shared_ptr<Session>> Sessions::AllInMemory() {
  std::vector<std::shared_ptr<Session>> sessions;
  const std::lock_guard lock(mutex_);
  for (const auto& entry : in_memory_) {
    if (auto session = entry.second.lock()) sessions.push_back(std::move(session));
  }
  return sessions;
}

void Sessions::Remember(const std::shared_ptr<Session>& session) {
  const std::lock_guard lock(mutex_);
  in_memory_[session->id()] = session;
  if (in_memory_.size() < sweep_size_) return;
  std::erase_if(in_memory_, [](const auto& entry) { return entry.second.expired(); });
  sweep_size_ = 2 * in_memory_.size() + 64;
}

StatusOr<std::shared_ptr<Session>> Sessions::Load(const std::string& id) {
  if (std::shared_ptr<Session> session = InMemory(id)) return session;
  // Two objects for one session would each think that they own its record.
  const std::optional<Lease> sole = context_.claims.Exclusive(LoadKey(id), After(kMaxWait));
  if (!sole) return Error(v1::SESSION_BUSY, Cat("session ", Quoted(id), " is still being read"));
  if (std::shared_ptr<Session> session = InMemory(id)) return session;
  ASSIGN_OR_RETURN(std::optional<records::Session> record,
                   context_.catalog.Find(snapshot::kSessions, id));
  if (!record) return nullptr;
  auto session = std::make_shared<Session>(context_, *std::move(record), nullptr);
  session->Recover();
  Remember(session);
  return session;
}

}  // namespace snapvm::server
