#include "server/api/throw_away_copy.h"

#include <memory>
#include <string>
#include <vector>

#include "base/log.h"
#include "server/core/lease.h"
#include "server/core/validation.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/records/session_state.h"
#include "server/session/refs.h"

namespace snapvm::server {
namespace {

v1::Session ModelOf(const ResolvedRef& source) {
  v1::Session model;
  model.set_throw_away(true);
  model.set_image(source.snapshot.info().image());
  v1::SessionSettings& settings = *model.mutable_settings();
  settings.set_snapshot_mode(v1::SNAPSHOT_MODE_ON_REQUEST);
  settings.mutable_idle_timeout()->set_seconds(0);
  settings.mutable_snapshot_interval()->set_seconds(0);
  if (source.session != nullptr) {
    const v1::SessionSettings inherited = source.session->Describe().settings();
    *settings.mutable_environment() = inherited.environment();
    if (inherited.has_work_tree()) settings.set_work_tree(inherited.work_tree());
    model.mutable_origin()->set_session_id(source.session->id());
    model.mutable_origin()->set_session_name(source.session->name());
    model.mutable_origin()->set_step(source.step);
  }
  return model;
}

}  // namespace

Status ThrowAwayCopies::Serve(const Caller& caller, const StreamReader<v1::OpenCopyRequest>& read,
                              const StreamWriter<v1::OpenCopyResponse>& write) {
  v1::OpenCopyRequest in;
  if (!read(in)) return Error(v1::INVALID_REQUEST, "the stream must begin with a ref");
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, "", in));
  ASSIGN_OR_RETURN(ResolvedRef source,
                   ResolveRef(db_, sessions_, caller, in.ref(), RefTime::kPresent));
  if (source.session != nullptr) {
    RETURN_IF_ERROR(CheckNotPausedAgainst(caller, source.session->Describe()));
  }
  const v1::Session model = ModelOf(source);
  // Nothing finds it by this name, so it need not be unique. It shows in the shell's prompt.
  const std::string name =
      Cat("copy-of-", source.session != nullptr ? source.session->name() : "snapshot")
          .substr(0, kMaxNameBytes);
  source.session = nullptr;

  ASSIGN_OR_RETURN(const Lease quota,
                   quotas_.Reserve(caller, ShareOf(source.snapshot.info().machine())));
  const Labels no_labels;
  const StepIntent intent{v1::Step::FORK, Cat("a throw-away copy of ", in.ref()), no_labels,
                          request};
  ASSIGN_OR_RETURN(const std::vector<v1::Session> started,
                   sessions_.Start({source.snapshot, {name}, model, intent}));
  ASSIGN_OR_RETURN(const std::shared_ptr<Session> copy, sessions_.Find(Caller(), started[0].id()));
  const Lease closer([&] { Close(*copy); });

  v1::OpenCopyResponse out;
  *out.mutable_session() = copy->Describe();
  RETURN_IF_ERROR(write(out));
  // Returns when the client closes its side or vanishes, its token ends, or the daemon stops.
  if (!read(in)) return OkStatus();
  return Error(v1::INVALID_REQUEST, "a stream opens one copy; open another for the next");
}

void ThrowAwayCopies::Close(Session& copy) {
  copy.removal().Discard();
  if (const Status status = purger_.EraseCopy(copy.id()); !status.ok()) {
    Log(LogLevel::kError, "session ", copy.name(),
        ": cannot erase it before the next start: ", status.message());
  }
}

}  // namespace snapvm::server
