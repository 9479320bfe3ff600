#include "server/api/throw_away_copy.h"

#include "base/log.h"
#include "server/session/purge.h"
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
    model.mutable_origin()->set_session_id(source.session->id());
    model.mutable_origin()->set_session_name(source.session->name());
    model.mutable_origin()->set_step(source.step);
  }
  return model;
}

}  // namespace

StatusOr<std::unique_ptr<ThrowAwayCopy>> ThrowAwayCopy::Open(Sessions& sessions,
                                                             const std::string& ref,
                                                             const Request& request) {
  ASSIGN_OR_RETURN(ResolvedRef source,
                   ResolveRef(sessions, request.caller(), ref, Moment::kPresent));
  if (source.session != nullptr)
    RETURN_IF_ERROR(CheckNotPausedAgainst(request.caller(), source.session->Describe()));
  const v1::Session model = ModelOf(source);
  // Nothing finds it by this name, so it need not be unique. It shows in the shell's prompt.
  const std::string name =
      Cat("copy-of-", source.session != nullptr ? source.session->name() : "snapshot")
          .substr(0, kMaxNameBytes);

  std::unique_ptr<ThrowAwayCopy> copy(new ThrowAwayCopy(sessions));
  copy->snapshot_ = std::move(source.snapshot);
  ASSIGN_OR_RETURN(copy->quota_, sessions.context().quotas.Reserve(
                                     request.caller(), ShareOf(copy->snapshot_.info().machine())));
  const Labels no_labels;
  const StepIntent intent{v1::Step::FORK, Cat("a throw-away copy of ", ref), no_labels, request};
  ASSIGN_OR_RETURN(const std::vector<v1::Session> started,
                   sessions.Start({copy->snapshot_, {name}, model, intent}));
  ASSIGN_OR_RETURN(copy->session_, sessions.Find(Caller(), started[0].id()));
  return copy;
}

ThrowAwayCopy::~ThrowAwayCopy() {
  if (session_ == nullptr) return;
  session_->Discard();
  if (const Status status = EraseCopy(sessions_, session_->id()); !status.ok()) {
    Log(LogLevel::kError, "session ", session_->name(),
        ": cannot erase it before the next start: ", status.message());
  }
}

}  // namespace snapvm::server
