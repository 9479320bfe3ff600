// Session: passing from one daemon to another.
//
// Only a daemon whose copy is not `released` adds to the record. It marks its copy before it tells
// the bucket that the session is free, and the bucket accepts its claim before it takes the mark
// off. So whatever fails between the two, at most one copy is unmarked.

#include "base/log.h"
#include "server/records/chain.h"
#include "server/records/daemon_log.h"
#include "server/records/session_index.h"
#include "server/session/policy.h"
#include "server/session/session.h"
#include "server/sharing/ownership.h"
#include "server/sharing/remotes.h"

namespace snapvm::server {
namespace {

Status ChangedMeanwhile(const std::string& name) {
  return Error(v1::SESSION_BUSY, Cat("session ", Quoted(name), " changed meanwhile; try again"));
}

}  // namespace

Status Session::Share(const std::string& bucket_id) {
  const auto needless = [&](const v1::Session& info) {
    return info.released() || info.bucket_id() == bucket_id ||
           info.state() == v1::Session::REMOVED || info.state() == v1::Session::IMPORTED;
  };
  RETURN_IF_ERROR(CheckNotThrowAway(Describe()));
  if (needless(Describe())) return OkStatus();
  return Commit([&](SessionChange& change) {
    if (needless(change.info())) return OkStatus();
    change.info().set_bucket_id(bucket_id);
    if (change.claims().empty()) change.claims().Add(snapshot::NewId());
    return OkStatus();
  });
}

Status Session::Release(const Caller& caller, const std::string& bucket_id,
                        const std::string& remote_name, const std::function<Status()>& publish) {
  const auto due = [&](const v1::Session& info) {
    return info.state() == v1::Session::PAUSED && info.pause_reason() == v1::Session::REQUESTED &&
           info.bucket_id() == bucket_id;
  };
  if (!due(Describe())) return OkStatus();
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  if (!due(Describe())) return OkStatus();
  if (Describe().released()) return publish();
  RETURN_IF_ERROR(Commit([&](SessionChange& change) {
    if (!due(change.info())) return ChangedMeanwhile(name_);
    change.info().set_released(true);
    change.SetCaller(caller);
    change.AddEvent(v1::Event::RELEASED, Cat("to the remote ", remote_name));
    return OkStatus();
  }));
  Log(LogLevel::kInfo, "session ", name_, ": released to ", remote_name);
  return publish();
}

Status Session::Own(const Caller& caller) {
  if (!Describe().released()) return OkStatus();
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  return OwnInTurn(caller);
}

Status Session::OwnInTurn(const Caller& caller) {
  std::unique_lock lock(mutex_);
  const records::Session record = record_;
  lock.unlock();
  if (!record.info().released()) return OkStatus();
  RETURN_IF_ERROR(ClaimInBucket(context_, record, [&](const std::vector<std::string>& claims) {
    return Commit([&](SessionChange& change) {
      change.claims().Assign(claims.begin(), claims.end());
      return OkStatus();
    });
  }));
  RETURN_IF_ERROR(Commit([&](SessionChange& change) {
    change.claims().DeleteSubrange(0, change.claims().size() - 1);
    change.info().set_released(false);
    change.SetCaller(caller);
    change.AddEvent(v1::Event::CLAIMED, Cat("by the daemon on ", context_.remotes->host_name()));
    return OkStatus();
  }));
  Log(LogLevel::kInfo, "session ", name_, ": claimed");
  return OkStatus();
}

Status Session::Replace(const records::Session& expected, records::Session next,
                        const std::function<Status()>& commit) {
  const Turn turn(turn_, After(kMaxWait));
  std::unique_lock lock(mutex_);
  if (!turn || audit::Canonical(record_) != audit::Canonical(expected)) {
    return ChangedMeanwhile(name_);
  }
  RETURN_IF_ERROR(commit());
  record_ = std::move(next);
  committed_.notify_all();
  lock.unlock();
  policy_->Reload();
  return OkStatus();
}

Status Session::RemoveReleased(const Request& request) {
  // With the turn, so that it is not removed between a claim in the bucket and its commit.
  ASSIGN_OR_RETURN(const Turn turn, TakeTurn());
  std::unique_lock lock(mutex_);
  records::Session next = record_;
  if (!next.info().released()) return ChangedMeanwhile(name_);
  ASSIGN_OR_RETURN(const bool ours, MayStillOwn(context_, next));
  if (ours) {
    return Error(v1::SESSION_BUSY, Cat("the bucket may still have this daemon as the owner of ",
                                       Quoted(name_), "; first push it, or resume it"));
  }
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(MakeReadOnly(context_.catalog, transaction, next));
  records::Request outcome;
  outcome.add_session_ids(id_);
  request.Record(transaction, outcome);
  v1::Event event;
  event.set_kind(v1::Event::REMOVED);
  event.set_caller(request.caller().name());
  event.set_detail(Cat("the released copy of ", name_, " (session ", id_, ")"));
  RETURN_IF_ERROR(CommitWithDaemonEvent(context_, std::move(transaction), std::move(event)));
  record_ = std::move(next);
  committed_.notify_all();
  lock.unlock();
  policy_->Reload();
  Log(LogLevel::kInfo, "session ", name_, ": removed here, where a read-only copy stays");
  return OkStatus();
}

Status MakeReadOnly(const snapshot::Catalog& catalog, snapshot::Transaction& transaction,
                    records::Session& record) {
  ClearSharing(record);
  v1::Session& session = *record.mutable_info();
  session.set_state(v1::Session::IMPORTED);
  session.clear_pause_reason();
  transaction.Put(snapshot::kSessions, session.id(), record);
  transaction.Put(kGivenUp, session.id(), TimestampNow());
  UnfileLive(transaction, session);
  ErasePolicy(transaction, session.id());
  transaction.Erase(kUnpushed, session.id());
  return FileImported(catalog, transaction, session, {});
}

}  // namespace snapvm::server
