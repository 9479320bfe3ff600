#include "server/session/sharing.h"

#include <optional>
#include <utility>
#include <vector>

#include "base/log.h"
#include "server/core/locks.h"
#include "server/records/session_change.h"
#include "server/records/session_index.h"
#include "server/records/session_state.h"

namespace snapvm::server {

Status SessionSharing::Share(const std::string& bucket_id) {
  const auto needless = [&](const v1::Session& info) {
    return info.released() || info.bucket_id() == bucket_id ||
           info.state() == v1::Session::REMOVED || info.state() == v1::Session::IMPORTED;
  };
  RETURN_IF_ERROR(CheckNotThrowAway(record_.Describe()));
  if (needless(record_.Describe())) return OkStatus();
  return record_.Commit([&](SessionChange& change) {
    if (needless(change.info())) return OkStatus();
    change.info().set_bucket_id(bucket_id);
    if (change.claims().empty()) change.claims().Add(snapshot::NewId());
    return OkStatus();
  });
}

Status SessionSharing::Release(const Caller& caller, const std::string& bucket_id,
                               const std::string& remote_name,
                               const std::function<Status()>& publish) {
  const auto due = [&](const v1::Session& info) {
    return info.state() == v1::Session::PAUSED && info.pause_reason() == v1::Session::REQUESTED &&
           info.bucket_id() == bucket_id;
  };
  if (!due(record_.Describe())) return OkStatus();
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  if (!due(record_.Describe())) return OkStatus();
  if (record_.Describe().released()) return publish();
  RETURN_IF_ERROR(record_.Commit([&](SessionChange& change) {
    if (!due(change.info())) return ChangedMeanwhile(record_.name());
    change.info().set_released(true);
    change.SetCaller(caller);
    change.AddEvent(v1::Event::RELEASED, Cat("to the remote ", remote_name));
    return OkStatus();
  }));
  Log(LogLevel::kInfo, "session ", record_.name(), ": released to ", remote_name);
  return publish();
}

Status SessionSharing::Claim(const Caller& caller) {
  if (!record_.Describe().released()) return OkStatus();
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  return Claim(held, caller);
}

Status SessionSharing::Claim(const OperationLock::Held&, const Caller& caller) {
  const records::Session record = record_.Get();
  if (!record.info().released()) return OkStatus();
  RETURN_IF_ERROR(ownership_.Claim(record, [&](const std::vector<std::string>& claims) {
    return record_.Commit([&](SessionChange& change) {
      change.claims().Assign(claims.begin(), claims.end());
      return OkStatus();
    });
  }));
  RETURN_IF_ERROR(record_.Commit([&](SessionChange& change) {
    change.claims().DeleteSubrange(0, change.claims().size() - 1);
    change.info().set_released(false);
    change.SetCaller(caller);
    change.AddEvent(v1::Event::CLAIMED, Cat("by the daemon on ", ownership_.host_name()));
    return OkStatus();
  }));
  Log(LogLevel::kInfo, "session ", record_.name(), ": claimed");
  return OkStatus();
}

Status SessionSharing::Replace(const records::Session& expected, records::Session next,
                               const std::function<Status()>& store) {
  const std::optional<OperationLock::Held> held = operation_.TryLock(After(kMaxWait));
  if (!held) return ChangedMeanwhile(record_.name());
  RETURN_IF_ERROR(record_.Replace(expected, std::move(next), store));
  policy_.Reload();
  return OkStatus();
}

Status SessionSharing::RemoveReleased(const Request& request) {
  // With the lock, so that it is not removed between a claim in the bucket and its commit.
  ASSIGN_OR_RETURN(const OperationLock::Held held, operation_.Lock());
  const records::Session present = record_.Get();
  records::Session next = present;
  if (!next.info().released()) return ChangedMeanwhile(record_.name());
  ASSIGN_OR_RETURN(const bool ours, ownership_.MayStillOwn(next));
  if (ours) {
    return Error(v1::SESSION_BUSY, Cat("the bucket may still have this daemon as the owner of ",
                                       Quoted(record_.name()), "; first push it, or resume it"));
  }
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(MakeReadOnly(db_.catalog(), transaction, next));
  records::Request outcome;
  outcome.add_session_ids(record_.id());
  request.Record(transaction, outcome);
  v1::Event event;
  event.set_kind(v1::Event::REMOVED);
  event.set_caller(request.caller().name());
  event.set_detail(Cat("the released copy of ", record_.name(), " (session ", record_.id(), ")"));
  RETURN_IF_ERROR(record_.Replace(present, std::move(next), [&] {
    return db_.daemon_log().Commit(std::move(transaction), std::move(event));
  }));
  policy_.Reload();
  Log(LogLevel::kInfo, "session ", record_.name(), ": removed here, where a read-only copy stays");
  return OkStatus();
}

}  // namespace snapvm::server
