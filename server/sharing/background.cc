#include "server/sharing/background.h"

#include <map>

#include "base/log.h"
#include "server/core/caller.h"
#include "server/core/repeat.h"
#include "server/records/session_change.h"
#include "server/session/session.h"
#include "server/sharing/transfers.h"

namespace snapvm::server {
namespace {

constexpr std::chrono::seconds kLastPushTime(30);

// Takes the session off the list, unless it has grown past `head`.
Status MarkPushed(Session& session, const std::string& head) {
  return session.record().Commit(
      [&](SessionChange& change) {
        if (change.info().record_head() == head)
          change.transaction().Erase(kUnpushed, session.id());
        return OkStatus();
      },
      {.allow_removed = true});
}

Status PushOne(Database& db, Remotes& remotes, Session& session,
               const std::shared_ptr<Remote>& remote, const storage::Progress& progress) {
  const std::string head = session.Describe().record_head();
  ASSIGN_OR_RETURN(const RemoteHandle handle, BeginTransfer(remotes, remote->name, progress));
  RETURN_IF_ERROR(PushSession(db, remotes, session, Caller(), handle, {}).status());
  return MarkPushed(session, head);
}

}  // namespace

Lease BackgroundTransfers::Start(Duration interval) {
  const auto push = [this, logged = Status()](const std::stop_token&) mutable {
    const Status status = PushAllDue([this](auto...) { return shutdown_.Check(); });
    if (std::exchange(logged, status) != status && !status.ok() && !shutdown_.is_set()) {
      Log(LogLevel::kError, "cannot push all sessions: ", status.message());
    }
  };
  const auto fetch = [this](const std::stop_token&) {
    for (const std::shared_ptr<Remote>& remote : remotes_.All()) {
      if (remote->arriving > 0 && !shutdown_.is_set()) fetcher_.FetchInBackground(remote);
    }
  };
  return Both(Repeat("push", interval, push), Repeat("fetch", interval, fetch));
}

void BackgroundTransfers::PushBeforeStopping() {
  const Deadline deadline = After(kLastPushTime);
  const auto in_time = [&](auto...) {
    return Clock::now() < deadline ? OkStatus() : absl::DeadlineExceededError("the daemon stopped");
  };
  const Status status = PushAllDue(in_time);
  if (!status.ok()) Log(LogLevel::kWarning, "not all sessions are pushed: ", status.message());
}

Status BackgroundTransfers::PushAllDue(const storage::Progress& progress) {
  std::vector<std::string> ids;
  RETURN_IF_ERROR(db_.catalog().reader().ScanKeys(kUnpushed.prefix, [&](std::string_view id) {
    ids.emplace_back(id);
    return OkStatus();
  }));
  std::map<std::shared_ptr<Remote>, Status> outcomes;
  std::vector<std::string> stranded;
  for (const std::string& id : ids) {
    RETURN_IF_ERROR(progress("", 0, 0));
    const std::shared_ptr<Session> session = sessions_.Lookup(Caller(), id).value_or(nullptr);
    if (session == nullptr) continue;
    const v1::Session info = session->Describe();
    if (!info.settings().has_push_to()) {
      MarkPushed(*session, info.record_head()).IgnoreError();
      continue;
    }
    // Without its remote it stays on the list, in case that is added again.
    const auto remote = remotes_.FindBucket(info.settings().push_bucket_id());
    if (remote == nullptr) stranded.push_back(info.name());
    if (remote == nullptr || ReasonOf(outcomes[remote]) == v1::REMOTE_UNREACHABLE) continue;
    const Status status = Annotate(PushOne(db_, remotes_, *session, remote, progress),
                                   Cat("cannot push ", Quoted(info.name())));
    if (!status.ok()) outcomes[remote] = status;
  }
  for (const std::shared_ptr<Remote>& remote : remotes_.All()) {
    remotes_.NoteOutcome(*remote, Remotes::Task::kPush, outcomes[remote]);
  }
  if (stranded.empty()) return OkStatus();
  return Error(v1::REMOTE_NOT_FOUND,
               Cat(Quoted(stranded[0]), stranded.size() > 1 ? " and others are" : " is",
                   " set to push to a bucket that is no remote here"));
}

}  // namespace snapvm::server
