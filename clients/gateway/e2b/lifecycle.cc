// Changes to a sandbox that exists. Its timeout is the session's ttl, which a pause must stop.
#include "base/text.h"
#include "clients/gateway/e2b/describe.h"
#include "clients/gateway/e2b/network.h"
#include "clients/gateway/e2b/sandboxes.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"
#include "proto/times.h"
#include "snapvm/policy.h"

namespace snapvm::gateway {
namespace {

// The values of kRebootLabel, which PauseSandbox sets and the next start removes.
constexpr char kKeepMemory[] = "no";
constexpr char kDropMemory[] = "yes";
constexpr char kDropMemoryThenAutoResume[] = "yes, and restore auto_resume";

// The request's body, and its session.
struct Change {
  Json json;
  v1::Session session;
  // Not cancelled if the client leaves, since some changes take two calls.
  Client daemon;

  static StatusOr<Change> Open(Call& call, const Caller& caller) {
    ASSIGN_OR_RETURN(Json json, call.ReadJson());
    ASSIGN_OR_RETURN(v1::Session session, FindSandbox(call, caller));
    ASSIGN_OR_RETURN(Client daemon, caller.daemon.WithToken(caller.secret));
    return Change{std::move(json), std::move(session), std::move(daemon)};
  }

  Duration time_left() const { return Between(TimestampNow(), session.expire_time()); }

  // Makes no step if there is nothing to change.
  Status Update(v1::UpdateSessionRequest request) {
    if (request.ByteSizeLong() == 0) return OkStatus();
    request.set_session(session.id());
    ASSIGN_OR_RETURN(session, daemon.UpdateSession(std::move(request)));
    return OkStatus();
  }
};

v1::UpdateSessionRequest TtlUpdate(Duration ttl) {
  v1::UpdateSessionRequest update;
  *update.mutable_settings()->mutable_ttl() = ToProto(ttl);
  return update;
}

// Resumes it if it is paused, and gives it at least the request's timeout.
Status EnsureRunning(Change& change) {
  const JsonFields body(change.json);
  const Duration timeout = ReadTimeout(body);
  const bool keeps_memory = body.Bool("memory").value_or(true);
  RETURN_IF_ERROR(body.status());
  const std::string reboot = LabelOf(change.session, kRebootLabel);
  if (IsPausedSandbox(change.session)) {
    v1::ResumeSessionRequest resume;
    resume.set_session(change.session.id());
    resume.set_cold(!keeps_memory ||
                    (reboot.empty() ? change.session.labels().contains(kRebootAfterTimeoutLabel)
                                    : reboot != kKeepMemory));
    ASSIGN_OR_RETURN(change.session, change.daemon.ResumeSession(resume));
  }
  // A session that is no sandbox of ours must not come to an end because someone connected to it.
  const bool extends = change.session.has_expire_time()
                           ? change.time_left() < timeout
                           : change.session.labels().contains(kTemplateLabel);
  v1::UpdateSessionRequest update = extends ? TtlUpdate(timeout) : v1::UpdateSessionRequest();
  if (!reboot.empty()) update.add_remove_session_labels(kRebootLabel);
  if (reboot == kDropMemoryThenAutoResume) update.mutable_settings()->set_auto_resume(true);
  return change.Update(std::move(update));
}

Status AnswerWithAccess(Call& call, Change& change) {
  const int status = IsPausedSandbox(change.session) ? 201 : 200;
  RETURN_IF_ERROR(EnsureRunning(change));
  ASSIGN_OR_RETURN(const Json access, SandboxAccess(change.daemon, change.session, call.config()));
  return call.RespondJson(status, access);
}

Status Conflict(const v1::Session& session, std::string_view state) {
  return absl::AbortedError(Cat("sandbox ", session.id(), " is ", state));
}

}  // namespace

Status ConnectSandbox(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(Change change, Change::Open(call, caller));
  return AnswerWithAccess(call, change);
}

Status ResumeSandbox(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(Change change, Change::Open(call, caller));
  if (!IsPausedSandbox(change.session)) return Conflict(change.session, "already running");
  return AnswerWithAccess(call, change);
}

Status PauseSandbox(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(Change change, Change::Open(call, caller));
  const JsonFields body(change.json);
  const bool keeps_memory = body.Bool("memory").value_or(true);
  RETURN_IF_ERROR(body.status());
  const v1::Session before = change.session;
  if (IsPausedSandbox(before)) return Conflict(before, "already paused");

  // Before the pause, so that no failure between the two can lose a paused sandbox.
  v1::UpdateSessionRequest update;
  v1::UpdateSessionRequest undo;
  if (before.has_expire_time() && !before.settings().pause_at_ttl() &&
      before.labels().contains(kTemplateLabel)) {
    update = TtlUpdate(Duration::zero());
    undo = TtlUpdate(std::max<Duration>(change.time_left(), std::chrono::seconds(1)));
  }
  if (!keeps_memory || before.labels().contains(kRebootAfterTimeoutLabel)) {
    const bool would_wake = !keeps_memory && before.settings().auto_resume();
    (*update.mutable_set_session_labels())[kRebootLabel] = would_wake ? kDropMemoryThenAutoResume
                                                           : keeps_memory ? kKeepMemory
                                                                          : kDropMemory;
    undo.add_remove_session_labels(kRebootLabel);
    if (would_wake) {
      update.mutable_settings()->set_auto_resume(false);
      undo.mutable_settings()->set_auto_resume(true);
    }
  }
  RETURN_IF_ERROR(change.Update(std::move(update)));
  v1::PauseSessionRequest pause;
  pause.set_session(before.id());
  if (const Status status = change.daemon.PauseSession(pause).status(); !status.ok()) {
    change.Update(std::move(undo)).IgnoreError();
    // To the SDKs, 409 means that it is paused.
    return HttpStatusOf(status) == 409 ? WithHttpStatus(503, status) : status;
  }
  return call.RespondNoContent();
}

Status SetSandboxTimeout(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(Change change, Change::Open(call, caller));
  const JsonFields body(change.json);
  const bool at_once = body.Integer("timeout", 0, INT64_MAX) == 0;
  const Duration timeout = at_once ? std::chrono::seconds(1) : ReadTimeout(body);
  RETURN_IF_ERROR(body.status());
  if (!body.Has("timeout")) return absl::InvalidArgumentError("timeout is missing");
  // As in E2B, where only a running sandbox has one.
  if (IsPausedSandbox(change.session)) {
    return WithHttpStatus(404, Conflict(change.session, "paused; connect to it first"));
  }
  RETURN_IF_ERROR(change.Update(TtlUpdate(timeout)));
  RETURN_IF_ERROR(PublishPorts(change.daemon, change.session));
  return call.RespondNoContent();
}

Status KillSandbox(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const Change change, Change::Open(call, caller));
  v1::DeleteSessionRequest request;
  request.set_session(change.session.id());
  RETURN_IF_ERROR(change.daemon.DeleteSession(request));
  return call.RespondNoContent();
}

Status SetSandboxNetwork(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(Change change, Change::Open(call, caller));
  ASSIGN_OR_RETURN(const Egress egress, Egress::Read(change.json));
  if (change.json.contains("allowPublicTraffic")) {
    return NotImplemented("changing allowPublicTraffic");
  }
  const PolicyClient policies(change.daemon);
  ASSIGN_OR_RETURN(const v1::GetPolicyResponse present, policies.GetPolicy(change.session.id()));
  v1::SetPolicyRequest request;
  request.set_session(change.session.id());
  ASSIGN_OR_RETURN(*request.mutable_policy(), egress.ApplyTo(present.policy(), caller.token));
  RETURN_IF_ERROR(policies.SetPolicy(request).status());
  v1::UpdateSessionRequest update;
  (*update.mutable_set_session_labels())[kNetworkLabel] = Dump(egress.ToJson());
  RETURN_IF_ERROR(change.Update(std::move(update)));
  return call.RespondNoContent();
}

}  // namespace snapvm::gateway
