#include "clients/gateway/e2b/describe.h"

#include "base/text.h"
#include "proto/errors.h"
#include "proto/times.h"
#include "snapvm/token.h"

namespace snapvm::gateway {
namespace {

// E2B's own sandboxes run for no longer than this between two calls that would renew it.
constexpr Duration kPublicLifetime = std::chrono::hours(24);

// The SDKs demand an end.
constexpr char kNever[] = "9999-01-01T00:00:00Z";

// With none, the SDKs would make links to E2B's own domain.
std::string DomainOf(const Config& config) {
  return config.preview_domain.empty() ? "no-preview-domain.invalid" : config.preview_domain;
}

Json Identity(const v1::Session& session) {
  const std::string label = LabelOf(session, kTemplateLabel);
  const std::string& name = label.empty() ? session.image() : label;
  return {{"sandboxID", session.id()},
          {"templateID", name},
          {"alias", name},
          {"clientID", "snapvm"},
          {"envdVersion", kEnvdVersion}};
}

StatusOr<std::string> IssueFor(const Client& daemon, const v1::Session& session,
                               v1::CreateScopedTokenRequest request) {
  request.mutable_scope()->set_session(session.id());
  ASSIGN_OR_RETURN(const v1::IssuedToken issued, TokenClient(daemon).CreateScoped(request));
  return issued.secret();
}

}  // namespace

StatusOr<v1::Session> FindSandbox(const Call& call, const Caller& caller) {
  const std::string& id = call.captures.front();
  StatusOr<v1::Session> session = caller.daemon.GetSession(id);
  const bool missing = session.ok() ? !IsLive(*session)
                                    : absl::IsNotFound(session.status()) ||
                                          absl::IsInvalidArgument(session.status());
  if (!missing) return session;
  return Error(v1::SESSION_NOT_FOUND, Cat("sandbox ", Quoted(id), " was not found"));
}

Json ListedSandbox(const v1::Session& session) {
  Json metadata = Json::object();
  for (const auto& [key, value] : session.labels()) {
    if (!key.starts_with(kReservedLabelPrefix)) metadata[key] = value;
  }
  Json sandbox = Identity(session);
  sandbox.update({{"startedAt", FormatTime(session.create_time())},
                  {"endAt", session.has_expire_time() ? FormatTime(session.expire_time()) : kNever},
                  {"state", IsPausedSandbox(session) ? "paused" : "running"},
                  {"cpuCount", session.machine().cpus()},
                  {"memoryMB", session.machine().memory_bytes() / kMiB},
                  {"diskSizeMB", session.machine().disk_bytes() / kMiB},
                  {"metadata", std::move(metadata)},
                  {"volumeMounts", Json::array()}});
  return sandbox;
}

Json SandboxDetail(const v1::Session& session, const Config& config) {
  Json network = ParseJson(LabelOf(session, kNetworkLabel)).value_or(Json());
  if (!network.is_object()) network = Json::object();
  Json sandbox = ListedSandbox(session);
  sandbox["domain"] = DomainOf(config);
  sandbox["allowInternetAccess"] = network["allow_internet_access"];
  network.erase("allow_internet_access");
  network["allowPublicTraffic"] = !LabelOf(session, kPublicLabel).empty();
  sandbox["network"] = std::move(network);
  sandbox["lifecycle"] = {{"onTimeout", session.settings().pause_at_ttl() ? "pause" : "kill"},
                          {"autoResume", session.settings().auto_resume()}};
  return sandbox;
}

StatusOr<Json> SandboxAccess(const Client& daemon, const v1::Session& session,
                             const Config& config) {
  v1::CreateScopedTokenRequest guest;
  guest.mutable_scope()->set_guest(true);
  v1::CreateScopedTokenRequest traffic;
  traffic.mutable_scope()->set_all_ports(true);
  traffic.mutable_scope()->set_program(kInterpreterProgram);
  Json sandbox = Identity(session);
  sandbox["domain"] = DomainOf(config);
  ASSIGN_OR_RETURN(sandbox["envdAccessToken"], IssueFor(daemon, session, guest));
  ASSIGN_OR_RETURN(sandbox["trafficAccessToken"], IssueFor(daemon, session, traffic));
  RETURN_IF_ERROR(PublishPorts(daemon, session));
  return sandbox;
}

Status PublishPorts(const Client& daemon, const v1::Session& session) {
  if (LabelOf(session, kPublicLabel).empty()) return OkStatus();
  v1::CreateScopedTokenRequest request;
  request.mutable_scope()->set_all_ports(true);
  request.set_published(true);
  *request.mutable_lifetime() = ToProto(kPublicLifetime);
  return IssueFor(daemon, session, request).status();
}

}  // namespace snapvm::gateway
