#include "clients/gateway/e2b/interpreter/program.h"

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "clients/gateway/e2b/sandbox.h"
#include "clients/gateway/errors.h"

namespace snapvm::gateway {
namespace {

// Without it the program runs no code, and a traffic token cannot set it.
constexpr char kRunCodeVariable[] = "SNAPVM_RUN_CODE=1";

// Linux takes 128 KiB in one argument, and 2 MiB in all with the environment.
constexpr size_t kCodeArgumentBytes = 120 * kKiB;
constexpr size_t kMaxCodeInArgumentsBytes = kMiB;

// As in wire.py.
enum InterpreterStatus { kBadRequest = 2, kNoSuchContext = 3, kTooManyContexts = 4 };

}  // namespace

StatusOr<std::string> ParseCellLanguage(std::string_view name) {
  const std::string language = absl::AsciiStrToLower(absl::StripAsciiWhitespace(std::string(name)));
  if (language.empty()) return "python";
  if (language == "python" || language == "bash") return language;
  return NotImplemented(Cat("code in ", Quoted(name), ", or any language but python and bash"));
}

StatusOr<CellCommand> ParseCellRequest(const Json& body) {
  const JsonFields fields(body);
  std::string code = fields.String("code");
  std::string context = fields.String("context_id");
  const std::string language = fields.String("language");
  const std::map<std::string, std::string> variables = fields.StringMap("env_vars");
  RETURN_IF_ERROR(fields.status());
  if (!fields.Has("code")) return absl::InvalidArgumentError("the request has no code");
  if (!context.empty() && !language.empty()) {
    return absl::InvalidArgumentError("give a context_id or a language, and not both");
  }
  if (context.empty() || context == "default") {
    ASSIGN_OR_RETURN(context, ParseCellLanguage(language));
  }

  CellCommand command;
  for (const auto& [name, value] : variables) {
    if (name.empty() || name.find('=') != std::string::npos) {
      return absl::InvalidArgumentError(Cat(Quoted(name), " is not a name for a variable"));
    }
    command.spec.add_environment(Cat(name, "=", value));
  }
  command.spec.add_environment(kRunCodeVariable);
  command.spec.add_argv(kInterpreterProgram);
  command.spec.add_argv("run");
  command.spec.add_argv(context);
  // The log shows arguments, and the policy's rules see them.
  if (code.size() <= kMaxCodeInArgumentsBytes && code.find('\0') == std::string::npos) {
    for (size_t at = 0; at < code.size(); at += kCodeArgumentBytes) {
      command.spec.add_argv(code.substr(at, kCodeArgumentBytes));
    }
  } else {
    command.spec.set_open_input(true);
    command.input = std::move(code);
  }
  return command;
}

Status InterpreterFailure(const v1::Exit& exit, std::string_view standard_error) {
  if (exit.cause() == v1::Exit::NOT_FOUND) {
    return absl::FailedPreconditionError(
        "this sandbox's template has no code interpreter; make one that has with 'snapctl image "
        "build code-interpreter-v1 --preset jupyter'");
  }
  if (standard_error.ends_with('\n')) standard_error.remove_suffix(1);
  const std::string said = Printable(standard_error, 1000);
  if (exit.cause() == v1::Exit::EXITED) {
    if (exit.status() == kBadRequest) return absl::InvalidArgumentError(said);
    if (exit.status() == kNoSuchContext) return absl::NotFoundError(said);
    if (exit.status() == kTooManyContexts) return absl::ResourceExhaustedError(said);
  }
  return absl::UnknownError(Cat("the sandbox's interpreter ended with status ", exit.status(),
                                exit.detail().empty() ? "" : ": ", exit.detail(),
                                said.empty() ? "" : ": ", said));
}

}  // namespace snapvm::gateway
