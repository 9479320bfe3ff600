#include "clients/cli/mcp/guest_server.h"

#include "base/process.h"
#include "base/text.h"
#include "clients/cli/mcp/protocol.h"
#include "clients/cli/mcp/relay.h"
#include "clients/cli/mcp/relay_script.h"
#include "clients/cli/mcp/waits.h"
#include "policy/file.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::cli::mcp {
namespace {

constexpr int kMaxManifestPages = 512;
// As much as an approver is shown.
constexpr size_t kMaxShownBytes = 4 * kKiB;
constexpr std::chrono::seconds kStopTime(10);

Json OwnIdentity() { return {{"name", "snapctl"}, {"version", Version()}}; }

StatusOr<Json> ResultOf(StatusOr<Json> outcome, std::string_view method) {
  if (!outcome.ok()) return outcome;
  if (outcome->contains("result")) return std::move((*outcome)["result"]);
  return absl::UnimplementedError(Cat("the server refuses ", method, ": ",
                                      Quoted(TextMember(Member(*outcome, "error"), "message"))));
}

// For the command line. A standing approval goes by that, so one that is cut must not come again.
std::string ArgumentSummary(const Json& arguments) {
  const std::string text = Serialised(arguments);
  if (text.size() <= kMaxShownBytes) return text;
  return Cat(Printable(text, kMaxShownBytes), " (call ", Hex(RandomBytes(8)), ")");
}

}  // namespace

GuestServer::GuestServer(Client client, Options options)
    : client_(std::move(client)),
      options_(std::move(options)),
      // In memory, so that no diff shows it, and open to every user.
      script_path_(Cat("/dev/shm/mcp-", Hex(RandomBytes(4)), "/relay")) {}

StatusOr<GuestServer::Manifest> GuestServer::Start(const std::stop_token& cancelled) {
  RETURN_IF_ERROR(Stop());
  RETURN_IF_ERROR(InstallScript());
  v1::ExecRequest request = ScriptRequest({"start"});
  for (const std::string& word : options_.argv) request.mutable_spec()->add_argv(word);
  ASSIGN_OR_RETURN(const auto relay, Relay::Open(client_, std::move(request), options_.timeout));
  StatusOr<Manifest> manifest = Handshake(*relay, cancelled);
  const Status concluded = FinishRelay(*relay, manifest.status()).status();
  usable_ &= manifest.ok();
  RETURN_IF_ERROR(Annotate(concluded, Cat("cannot start ", Quoted(options_.argv.front()))));
  return manifest;
}

StatusOr<GuestServer::Answer> GuestServer::Ask(const std::string& method, Json params,
                                               const std::string& tool,
                                               const std::stop_token& cancelled) {
  if (!usable_) RETURN_IF_ERROR(Start(cancelled).status());
  v1::ExecRequest request =
      tool.empty() ? ScriptRequest({method, ArgumentSummary(params)})
                   : ScriptRequest({method, tool, ArgumentSummary(Member(params, "arguments"))});
  request.set_tool(tool);
  options_.defaults.Label(request, tool);
  ASSIGN_OR_RETURN(const auto relay, Relay::Open(client_, std::move(request), options_.timeout));
  StatusOr<Json> outcome = relay->Ask(method, WithRequestMeta(std::move(params)), cancelled);
  StatusOr<v1::Step> step = FinishRelay(*relay, outcome.status());
  if (step.ok()) return Answer{*std::move(outcome), *std::move(step)};
  if (usable_) return step.status();
  return Error(step.status().code(), ReasonOf(step.status()),
               Cat(step.status().message(), "; the next call starts the server afresh"));
}

Status GuestServer::Stop() {
  usable_ = false;
  if (!installed_) return OkStatus();
  v1::ExecRequest request = ScriptRequest({"stop"});
  *request.mutable_spec()->mutable_timeout() = ToProto(kStopTime);
  ASSIGN_OR_RETURN(CommandHandle handle, client_.Exec(std::move(request)));
  const Alarm alarm(After(options_.timeout + kStopTime), {}, [&] { handle.Cancel(); });
  // It fails if a rewind or a cold boot has taken the script, and with it the server.
  RETURN_IF_ERROR(handle.Wait(/*max_output_bytes=*/0).status());
  installed_ = false;
  return OkStatus();
}

v1::ExecRequest GuestServer::ScriptRequest(const std::vector<std::string>& words) const {
  v1::ExecRequest request;
  request.set_session(options_.session_id);
  options_.defaults.Label(request);
  v1::CommandSpec& spec = *request.mutable_spec();
  options_.defaults.Apply(spec);
  // Only the server needs these. They may hold secrets, which approvers of its calls would be
  // shown.
  if (words.front() != "start") {
    spec.clear_directory();
    spec.clear_environment();
  }
  spec.add_argv("sh");
  spec.add_argv(script_path_);
  for (const std::string& word : words) spec.add_argv(word);
  return request;
}

Status GuestServer::InstallScript() {
  v1::WriteFileRequest::Start start;
  start.set_session(options_.session_id);
  *start.mutable_file() = options_.defaults.Locate(script_path_);
  options_.defaults.Label(start);
  ASSIGN_OR_RETURN(GuestFileWriter writer, client_.WriteFile(std::move(start)));
  RETURN_IF_ERROR(writer.Write(kRelayScript));
  RETURN_IF_ERROR(writer.Finish().status());
  installed_ = true;
  return OkStatus();
}

StatusOr<GuestServer::Manifest> GuestServer::Handshake(Relay& relay,
                                                       const std::stop_token& cancelled) {
  const auto ask = [&](const char* method, Json params) {
    return ResultOf(relay.Ask(method, WithRequestMeta(std::move(params)), cancelled), method);
  };
  // The handshake comes first, since some older servers die of any other opening.
  stateless_ = false;
  StatusOr<Json> greeting = ask("initialize", {{"protocolVersion", kHandshakeVersions.front()},
                                               {"capabilities", Json::object()},
                                               {"clientInfo", OwnIdentity()}});
  if (greeting.ok()) {
    relay.Notify("notifications/initialized", Json::object());
  } else if (absl::IsUnimplemented(greeting.status())) {
    stateless_ = true;
    if (StatusOr<Json> found = ask("server/discover", Json::object()); found.ok()) {
      (*found)["serverInfo"] = Member(Member(*found, "_meta"), kServerInfoKey);
      greeting = std::move(found);
    }
  }
  Manifest manifest;
  ASSIGN_OR_RETURN(manifest.greeting, std::move(greeting));
  if (!Member(manifest.greeting, "capabilities").contains("tools")) return manifest;

  Json params = Json::object();
  size_t bytes = 0;
  for (int pages = 0; pages < kMaxManifestPages; ++pages) {
    ASSIGN_OR_RETURN(Json page, ask("tools/list", params));
    if (!page["tools"].is_array()) return absl::AbortedError("its tools/list has no list of tools");
    bytes += Serialised(page).size();
    if (bytes > policy::kMaxFileBytes) break;
    for (Json& tool : page["tools"]) manifest.tools.push_back(std::move(tool));
    if (TextMember(page, "nextCursor").empty()) return manifest;
    params["cursor"] = page["nextCursor"];
  }
  return absl::ResourceExhaustedError(Cat("its list of tools is past the limit of ",
                                          FormatSize(policy::kMaxFileBytes), " or ",
                                          kMaxManifestPages, " pages"));
}

Json GuestServer::WithRequestMeta(Json params) const {
  if (!stateless_) return params;
  params["_meta"] = {{kVersionKey, kStatelessVersion},
                     {kClientInfoKey, OwnIdentity()},
                     {kClientCapabilitiesKey, Json::object()}};
  return params;
}

StatusOr<v1::Step> GuestServer::FinishRelay(Relay& relay, const Status& talk) {
  usable_ = false;
  ASSIGN_OR_RETURN(const v1::CommandUpdate::Report report, relay.Finish());
  const v1::Exit& exit = report.command().exit();
  usable_ = exit.status() == 0 && (talk.ok() || absl::IsCancelled(talk));
  if (exit.cause() == v1::Exit::NOT_FOUND) {
    return absl::FailedPreconditionError(
        "the guest has no sh; a wrapped server needs sh, cat, mkfifo, rm and sleep beside it");
  }
  if (absl::IsUnavailable(talk)) {
    return absl::UnavailableError(
        Cat(talk.message(), ": ", exit.detail().empty() ? relay.StderrTail() : exit.detail()));
  }
  if (absl::IsDeadlineExceeded(talk)) {
    return absl::DeadlineExceededError(Cat("the server did not answer within its --timeout of ",
                                           FormatDuration(options_.timeout)));
  }
  RETURN_IF_ERROR(talk);
  if (report.step().snapshot().empty()) {
    return absl::FailedPreconditionError(
        "the answer is held back, since its step has no snapshot; the session must take one at "
        "every step");
  }
  return report.step();
}

}  // namespace snapvm::cli::mcp
