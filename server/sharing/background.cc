#include "server/sharing/background.h"

#include <map>

#include "base/log.h"
#include "server/core/repeat.h"
#include "server/records/session_index.h"
#include "server/sharing/arrivals.h"
#include "server/sharing/transfers.h"

namespace snapvm::server {
namespace {

constexpr std::chrono::seconds kLastPushTime(30);

// Takes the session off the list, unless it has grown past `head`.
Status CrossOff(Session& session, const std::string& head) {
  return session.RecordLoss([&](SessionChange& change) {
    if (change.info().record_head() == head) change.transaction().Erase(kUnpushed, session.id());
    return OkStatus();
  });
}

Status PushOne(Session& session, const std::shared_ptr<Remote>& remote,
               const storage::Progress& progress) {
  const std::string head = session.Describe().record_head();
  ASSIGN_OR_RETURN(const RemoteUse use, BeginTransfer(session.context(), remote->name, progress));
  RETURN_IF_ERROR(PushSession(session, Caller(), use, {}).status());
  return CrossOff(session, head);
}

Status PushAllDue(Sessions& sessions, const storage::Progress& progress) {
  Context& context = sessions.context();
  std::vector<std::string> ids;
  RETURN_IF_ERROR(context.catalog.reader().ScanKeys(kUnpushed.prefix, [&](std::string_view id) {
    ids.emplace_back(id);
    return OkStatus();
  }));
  std::map<std::shared_ptr<Remote>, Status> outcomes;
  std::vector<std::string> stranded;
  for (const std::string& id : ids) {
    RETURN_IF_ERROR(progress("", 0, 0));
    const std::shared_ptr<Session> session = sessions.Lookup(Caller(), id).value_or(nullptr);
    if (session == nullptr) continue;
    const v1::Session info = session->Describe();
    if (!info.settings().has_push_to()) {
      CrossOff(*session, info.record_head()).IgnoreError();
      continue;
    }
    // Without its remote it stays on the list, in case that is added again.
    const auto remote = context.remotes->FindBucket(info.settings().push_bucket_id());
    if (remote == nullptr) stranded.push_back(info.name());
    if (remote == nullptr || ReasonOf(outcomes[remote]) == v1::REMOTE_UNREACHABLE) continue;
    const Status status =
        Annotate(PushOne(*session, remote, progress), Cat("cannot push ", Quoted(info.name())));
    if (!status.ok()) outcomes[remote] = status;
  }
  for (const std::shared_ptr<Remote>& remote : context.remotes->All()) {
    context.remotes->NoteOutcome(*remote, Remotes::Chore::kPush, outcomes[remote]);
  }
  if (stranded.empty()) return OkStatus();
  return Error(v1::REMOTE_NOT_FOUND,
               Cat(Quoted(stranded[0]), stranded.size() > 1 ? " and others are" : " is",
                   " set to push to a bucket that is no remote here"));
}

}  // namespace

StatusOr<v1::SessionSettings> ResolvePushSetting(Context& context, const Caller& caller,
                                                 v1::SessionSettings changes) {
  changes.clear_push_bucket_id();
  if (changes.has_push_to() && !caller.is_admin()) {
    return Error(v1::NOT_PERMITTED, "only an admin may change where a session pushes itself");
  }
  if (changes.push_to().empty()) return changes;
  ASSIGN_OR_RETURN(const auto remote, context.remotes->Find(changes.push_to()));
  changes.set_push_bucket_id(remote->ledger.bucket_id());
  return changes;
}

Lease StartRemoteChores(Sessions& sessions, Duration interval) {
  Context& context = sessions.context();
  const auto push = [&sessions, &context, logged = Status()](const std::stop_token&) mutable {
    const Status status = PushAllDue(
        sessions, [&](auto...) { return context.stopping ? ShuttingDown() : OkStatus(); });
    if (std::exchange(logged, status) != status && !status.ok() && !context.stopping) {
      Log(LogLevel::kError, "cannot push all sessions: ", status.message());
    }
  };
  const auto pushing = std::make_shared<Lease>(Repeat("push", interval, push));
  const auto fetching =
      std::make_shared<Lease>(Repeat("fetch", interval, [&context](const std::stop_token&) {
        for (const std::shared_ptr<Remote>& remote : context.remotes->All()) {
          if (remote->arriving == 0 || context.stopping) continue;
          // On a thread of its own, so that one bucket's outage does not hold up another.
          context.threads.Start("fetch", [&context, remote] { FetchArrivals(context, remote); })
              .IgnoreError();
        }
      }));
  return Lease([pushing, fetching] {
    pushing->Release();
    fetching->Release();
  });
}

void PushBeforeStopping(Sessions& sessions) {
  const Deadline deadline = After(kLastPushTime);
  const auto in_time = [&](auto...) {
    return Clock::now() < deadline ? OkStatus() : absl::DeadlineExceededError("the daemon stopped");
  };
  const Status status = PushAllDue(sessions, in_time);
  if (!status.ok()) Log(LogLevel::kWarning, "not all sessions are pushed: ", status.message());
}

}  // namespace snapvm::server
