// E2B's code interpreter. The contexts are kept in the guest, by kInterpreterProgram.

#include "clients/gateway/routes.h"

#include "base/text.h"
#include "clients/gateway/e2b/interpreter/execute.h"
#include "clients/gateway/e2b/interpreter/program.h"
#include "clients/gateway/e2b/sandbox.h"
#include "clients/gateway/errors.h"
#include "proto/times.h"

namespace snapvm::gateway {
namespace {

constexpr Duration kContextCallTimeout = std::chrono::minutes(5);
constexpr size_t kMaxContextAnswerBytes = kMiB;

// The JavaScript SDK sends only the traffic token here, which cannot get the session.
StatusOr<Client> OpenContexts(Call& call) {
  std::string secret = call.Header("X-Access-Token");
  if (secret.empty()) secret = call.Header("E2B-Traffic-Access-Token");
  if (secret.empty()) {
    ASSIGN_OR_RETURN(secret, call.Key());
  }
  StatusOr<Caller> caller = call.Authenticate(secret);
  if (!caller.ok()) return AsGuestError(caller.status());
  if (call.sandbox_id.empty()) call.sandbox_id = caller->token.scope().session();
  if (call.sandbox_id.empty()) {
    return absl::InvalidArgumentError("the request names no sandbox; send E2b-Sandbox-Id");
  }
  return std::move(caller->daemon);
}

// Runs the program, and answers with the JSON that it prints.
Status AnswerFromProgram(Call& call, const Client& daemon,
                         const std::vector<std::string>& arguments) {
  v1::ExecRequest request;
  request.set_session(call.sandbox_id);
  request.mutable_spec()->add_argv(kInterpreterProgram);
  request.mutable_spec()->mutable_argv()->Add(arguments.begin(), arguments.end());
  *request.mutable_spec()->mutable_timeout() = ToProto(kContextCallTimeout);
  StatusOr<CommandHandle> command = daemon.Exec(std::move(request));
  const StatusOr<CommandResult> result =
      command.ok() ? command->Wait(kMaxContextAnswerBytes) : command.status();
  if (!result.ok()) return AsGuestError(result.status());
  if (result->command.exit().status() != 0) {
    return InterpreterFailure(result->command.exit(), result->standard_error);
  }
  const StatusOr<Json> answer = ParseJson(result->standard_output);
  if (!answer.ok() || result->omitted_bytes > 0) {
    return absl::UnknownError(Cat("the sandbox's interpreter did not answer with JSON of at most ",
                                  FormatSize(kMaxContextAnswerBytes)));
  }
  return call.RespondJson(200, *answer);
}

Status CreateContext(Call& call) {
  ASSIGN_OR_RETURN(const Client daemon, OpenContexts(call));
  ASSIGN_OR_RETURN(const Json body, call.ReadJson());
  const JsonFields fields(body);
  const std::string directory = fields.String("cwd");
  ASSIGN_OR_RETURN(const std::string language, ParseCellLanguage(fields.String("language")));
  RETURN_IF_ERROR(fields.status());
  if (fields.IsSet("env_vars")) return NotImplemented("variables for a whole context");
  std::vector<std::string> arguments = {"create", language};
  if (!directory.empty()) arguments.push_back(directory);
  return AnswerFromProgram(call, daemon, arguments);
}

// The program's arguments are `verb`, and the context's id if the path has one.
Handler ContextHandler(const char* verb) {
  return [verb](Call& call) -> Status {
    ASSIGN_OR_RETURN(const Client daemon, OpenContexts(call));
    std::vector<std::string> arguments = {verb};
    for (const std::string& id : call.captures)
      arguments.push_back(id == "default" ? "python" : id);
    return AnswerFromProgram(call, daemon, arguments);
  };
}

}  // namespace

void AddInterpreterRoutes(Router& router) {
  router.Add("POST", "/execute", ExecuteCell);
  router.Add("POST", "/contexts", CreateContext);
  router.Add("GET", "/contexts", ContextHandler("list"));
  router.Add("POST", "/contexts/*/restart", ContextHandler("restart"));
  router.Add("DELETE", "/contexts/*", ContextHandler("remove"));
}

}  // namespace snapvm::gateway
