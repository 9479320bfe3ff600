#include "clients/gateway/routes.h"

#include <memory>

#include "base/text.h"
#include "clients/gateway/e2b/guest/methods.h"
#include "clients/gateway/e2b/guest/watchers.h"
#include "proto/errors.h"

namespace snapvm::gateway {
namespace {

// It wakes nothing: a sandbox that a command would resume is not running yet.
Status AnswerHealthCheck(Call& call) {
  const bool is_about_gateway = call.sandbox_id.empty() && call.Header("X-Access-Token").empty();
  if (is_about_gateway) return call.RespondNoContent();
  ASSIGN_OR_RETURN(const Sandbox sandbox, OpenSandbox(call));
  RETURN_IF_ERROR(envd::CheckCanRun(sandbox.session));
  if (!IsPausedSandbox(sandbox.session)) return call.RespondNoContent();
  return AsGuestError(Error(v1::SESSION_PAUSED, "it is paused until it is next used"));
}

}  // namespace

void AddGuestRoutes(Router& router) {
  constexpr auto kUnary = Rpc::Kind::kUnary;
  constexpr auto kStream = Rpc::Kind::kStream;
  const auto add = [&](const char* path, Rpc::Kind kind, envd::Method method) {
    router.Add("POST", path, envd::Serve(kind, std::move(method)));
  };

  router.Add("POST", "/process.Process/Start", envd::ServeStart(envd::StartProcess));
  add("/process.Process/Connect", kStream, envd::ConnectToProcess);
  add("/process.Process/List", kUnary, envd::ListProcesses);
  add("/process.Process/SendInput", kUnary, envd::SendInput);
  add("/process.Process/StreamInput", kStream, envd::StreamInput);
  add("/process.Process/CloseStdin", kUnary, envd::CloseStdin);
  add("/process.Process/SendSignal", kUnary, envd::SendSignal);
  add("/process.Process/Update", kUnary, envd::UpdateProcess);

  add("/filesystem.Filesystem/Stat", kUnary, envd::StatPath);
  add("/filesystem.Filesystem/MakeDir", kUnary, envd::MakeDir);
  add("/filesystem.Filesystem/Move", kUnary, envd::MovePath);
  add("/filesystem.Filesystem/Remove", kUnary, envd::RemovePath);
  add("/filesystem.Filesystem/ListDir", kUnary, envd::ListDir);
  add("/filesystem.Filesystem/WatchDir", kStream, envd::WatchDir);

  const auto watchers = std::make_shared<envd::Watchers>();
  add("/filesystem.Filesystem/CreateWatcher", kUnary,
      [watchers](envd::GuestCall& call) { return watchers->Create(call); });
  add("/filesystem.Filesystem/GetWatcherEvents", kUnary,
      [watchers](envd::GuestCall& call) { return watchers->GetEvents(call); });
  add("/filesystem.Filesystem/RemoveWatcher", kUnary,
      [watchers](envd::GuestCall& call) { return watchers->Remove(call); });

  router.Add("GET", "/files", envd::DownloadFile);
  router.Add("POST", "/files", envd::UploadFiles);
  router.Add("GET", "/health", AnswerHealthCheck);
}

}  // namespace snapvm::gateway
