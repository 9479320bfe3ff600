// New sandboxes: from a template, or as forks.
#include "absl/cleanup/cleanup.h"
#include "base/sha256.h"
#include "base/text.h"
#include "clients/gateway/e2b/describe.h"
#include "clients/gateway/e2b/network.h"
#include "clients/gateway/e2b/sandboxes.h"
#include "clients/gateway/e2b/templates/names.h"
#include "clients/gateway/errors.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::gateway {
namespace {

constexpr char kE2bUser[] = "user";
constexpr int64_t kMaxSandboxForks = 256;
// A session has 64 labels, and the rest are ours.
constexpr size_t kMaxMetadata = 56;

// E2B's keys may be longer than our request ids.
std::string RequestIdFor(const std::string& idempotency_key) {
  if (idempotency_key.empty()) return "";
  return "e2b-" + Sha256Hex(idempotency_key);
}

Status ReadMetadata(const JsonFields& body, v1::CreateSessionRequest& request) {
  const auto metadata = body.StringMap("metadata");
  if (metadata.size() > kMaxMetadata) {
    return Error(v1::LIMIT_EXCEEDED, Cat("metadata is past the limit of ", kMaxMetadata, " keys"));
  }
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kReservedLabelPrefix)) {
      return absl::InvalidArgumentError(Cat("metadata: keys that begin with '",
                                            kReservedLabelPrefix, "', like ", Quoted(key),
                                            ", are the gateway's"));
    }
    (*request.mutable_labels())[key] = value;
  }
  return OkStatus();
}

Status ReadSettings(const JsonFields& body, v1::CreateSessionRequest& request) {
  v1::SessionSettings& settings = *request.mutable_settings();
  *settings.mutable_ttl() = ToProto(ReadTimeout(body));
  // E2B's programs count on background work going on until the timeout.
  *settings.mutable_idle_timeout() = ToProto(Duration::zero());
  for (const auto& [name, value] : body.StringMap("envVars")) {
    if (name.empty() || name.find('=') != std::string::npos) {
      return absl::InvalidArgumentError(Cat("envVars: ", Quoted(name), " is no variable's name"));
    }
    settings.add_environment(Cat(name, "=", value));
  }
  const bool pauses = body.Bool("autoPause").value_or(false);
  const bool resumes = body.Object("autoResume").Bool("enabled").value_or(false);
  const bool keeps_memory = body.Bool("autoPauseMemory").value_or(true);
  if (resumes && !keeps_memory) {
    return absl::InvalidArgumentError("autoResume needs a pause that keeps the memory");
  }
  if (pauses) settings.set_pause_at_ttl(true);
  if (resumes) settings.set_auto_resume(true);
  if (pauses && !keeps_memory) (*request.mutable_labels())[kRebootAfterTimeoutLabel] = "yes";
  return OkStatus();
}

StatusOr<v1::CreateSessionRequest> ReadNewSandbox(const Json& json, const v1::Token& token) {
  const JsonFields body(json);
  RETURN_IF_ERROR(body.status());
  for (const char* member : {"mcp", "iam", "volumeMounts"}) {
    if (body.IsSet(member)) return NotImplemented(Cat("a sandbox's ", member));
  }
  v1::CreateSessionRequest request;
  request.set_image(body.String("templateID"));
  RETURN_IF_ERROR(ReadMetadata(body, request));
  RETURN_IF_ERROR(ReadSettings(body, request));
  ASSIGN_OR_RETURN(Egress egress, Egress::Read(json.value("network", Json())));
  if (body.Has("allow_internet_access")) egress.internet = body.Bool("allow_internet_access");
  auto& labels = *request.mutable_labels();
  if (const Json network = egress.ToJson(); !network.empty()) labels[kNetworkLabel] = Dump(network);
  if (body.Object("network").Bool("allowPublicTraffic") == true) labels[kPublicLabel] = "yes";
  RETURN_IF_ERROR(body.status());
  if (request.image().empty()) return absl::InvalidArgumentError("templateID is missing");
  ASSIGN_OR_RETURN(*request.mutable_policy(), egress.ApplyTo(DefaultPolicy(token), token));
  return request;
}

// E2B's programs expect to be `user`, where ours would be root. It takes a guest to tell whether
// the image has that account.
Status CheckDefaultUser(const Client& daemon, const v1::Session& session) {
  if (LabelOf(session, kUserLabel) != kE2bUser) return OkStatus();
  v1::StatFileRequest stat;
  stat.set_session(session.id());
  stat.mutable_file()->set_path("/");
  stat.mutable_file()->set_user(kE2bUser);
  const Status status = daemon.StatFile(stat).status();
  if (ReasonOf(status) != v1::USER_NOT_FOUND) return status;
  v1::UpdateSessionRequest update;
  update.set_session(session.id());
  update.add_remove_session_labels(kUserLabel);
  return daemon.UpdateSession(update).status();
}

// The boot must not use up the sandbox's time.
Status BootAfresh(const Client& daemon, const v1::Session& session, Duration timeout) {
  v1::ResumeSessionRequest resume;
  resume.set_session(session.id());
  resume.set_cold(true);
  resume.set_request_id("e2b-boot-" + session.id());
  RETURN_IF_ERROR(daemon.ResumeSession(resume).status());
  v1::UpdateSessionRequest update;
  update.set_session(session.id());
  *update.mutable_settings()->mutable_ttl() = ToProto(timeout);
  return daemon.UpdateSession(update).status();
}

// For sessions whose ids the client will never learn.
void Discard(const Caller& caller, const v1::Session& session) {
  v1::DeleteSessionRequest request;
  request.set_session(session.id());
  const StatusOr<Client> daemon = caller.daemon.WithToken(caller.secret);
  if (daemon.ok()) daemon->DeleteSession(request).IgnoreError();
}

}  // namespace

Duration ReadTimeout(const JsonFields& body) {
  constexpr int64_t kDefaultSeconds = 300;
  constexpr int64_t kMaxSeconds = int64_t{365} * 24 * 3600;
  const int64_t seconds = body.Integer("timeout", 0, kMaxSeconds).value_or(0);
  return std::chrono::seconds(seconds > 0 ? seconds : kDefaultSeconds);
}

Status CreateSandbox(Call& call, const Caller& caller) {
  constexpr Duration kBootAllowance = std::chrono::minutes(30);
  ASSIGN_OR_RETURN(const Json json, call.ReadJson());
  ASSIGN_OR_RETURN(v1::CreateSessionRequest request, ReadNewSandbox(json, caller.token));
  ASSIGN_OR_RETURN(const v1::Image image, FindTemplate(caller.daemon, request.image()));
  request.set_image(image.name());
  request.set_request_id(RequestIdFor(call.Header("Idempotency-Key")));
  (*request.mutable_labels())[kTemplateLabel] = TemplateName(image);
  const v1::ImageConfig& config = image.config();
  (*request.mutable_labels())[kUserLabel] = config.user().empty() ? kE2bUser : config.user();
  if (!config.directory().empty()) {
    (*request.mutable_labels())[kDirectoryLabel] = Printable(config.directory());
  }
  const Duration timeout = FromProto(request.settings().ttl());
  const bool boots = image.labels().contains(kRebootLabel);
  if (boots) *request.mutable_settings()->mutable_ttl() = ToProto(kBootAllowance);

  // A template's first boot may outlast the client's patience. It goes on, for the next attempt.
  ASSIGN_OR_RETURN(const Client uncancelled, caller.daemon.WithToken(caller.secret));
  const StatusOr<v1::Session> session = uncancelled.CreateSession(request);
  if (ReasonOf(session.status()) == v1::REQUEST_ID_REUSED) {
    return absl::AlreadyExistsError("this Idempotency-Key was used before, for another request");
  }
  RETURN_IF_ERROR(session.status());
  // A client that has a key can ask again.
  absl::Cleanup undo = [&] {
    if (request.request_id().empty()) Discard(caller, *session);
  };
  if (boots) RETURN_IF_ERROR(BootAfresh(caller.daemon, *session, timeout));
  RETURN_IF_ERROR(CheckDefaultUser(caller.daemon, *session));
  ASSIGN_OR_RETURN(const Json access, SandboxAccess(caller.daemon, *session, call.config()));
  std::move(undo).Cancel();
  return call.RespondJson(201, access);
}

Status ForkSandbox(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const Json json, call.ReadJson());
  const JsonFields body(json);
  v1::ForkSessionRequest request;
  request.set_count(body.Integer("count", 1, kMaxSandboxForks).value_or(1));
  *request.mutable_settings()->mutable_ttl() = ToProto(ReadTimeout(body));
  RETURN_IF_ERROR(body.status());
  ASSIGN_OR_RETURN(const v1::Session parent, FindSandbox(call, caller));
  request.set_ref(parent.id());
  if (parent.labels().contains(kRebootLabel)) (*request.mutable_labels())[kRebootLabel] = "";

  ASSIGN_OR_RETURN(const v1::ForkSessionResponse forks, caller.daemon.ForkSession(request));
  absl::Cleanup undo = [&] {
    for (const v1::Session& fork : forks.sessions()) Discard(caller, fork);
  };
  Json results = Json::array();
  for (const v1::Session& fork : forks.sessions()) {
    ASSIGN_OR_RETURN(results.emplace_back()["sandbox"],
                     SandboxAccess(caller.daemon, fork, call.config()));
  }
  std::move(undo).Cancel();
  return call.RespondJson(201, results);
}

}  // namespace snapvm::gateway
