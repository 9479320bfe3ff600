#include "server/access/scope.h"

#include <vector>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "proto/errors.h"
#include "server/core/validation.h"
#include "snapvm/v1/command.pb.h"
#include "snapvm/v1/file.pb.h"
#include "snapvm/v1/port.pb.h"

namespace snapvm::server {
namespace {

// It is a part of the secret, which must fit into a cookie.
constexpr size_t kMaxProgramBytes = 1024;

// By which a gateway finds a file whose signature has no user, or a relative path.
constexpr const char* kFileLabels[] = {"e2b.user", "e2b.directory"};

template <typename Message>
const Message* RequestAs(const google::protobuf::Message& request) {
  return google::protobuf::DynamicCastToGenerated<Message>(&request);
}

// What is allowed is taken away, so that a field that is added later is refused.
bool RunsOnly(const std::string& program, v1::ExecRequest exec) {
  if (program.empty() || exec.spec().argv().empty() || exec.spec().argv(0) != program) return false;
  exec.mutable_spec()->clear_argv();
  exec.mutable_spec()->clear_timeout();
  if (exec.spec().ByteSizeLong() > 0) return false;
  exec.clear_spec();
  exec.clear_session();
  exec.clear_labels();
  exec.clear_request_id();
  exec.clear_output_offset();
  return exec.ByteSizeLong() == 0;
}

bool IsSignedFile(const v1::Scope& scope, bool write, const v1::GuestPath& file) {
  const v1::FileSignature& signature = scope.file();
  if (!scope.has_file() || signature.write() != write) return false;
  if (!signature.user().empty() && signature.user() != file.user()) return false;
  const std::string_view path = signature.path();
  if (path.empty()) return write;
  return file.path() == path ||
         (path.starts_with("~/") && !path.starts_with("~//") && file.path() == path.substr(2));
}

bool IsInScope(const v1::Scope& scope, const google::protobuf::Message& request) {
  if (RequestAs<v1::GetCallerRequest>(request) != nullptr) return true;
  if (RequestAs<v1::GetSessionRequest>(request) != nullptr) return scope.has_file();
  if (const auto* connect = RequestAs<v1::ConnectRequest::Start>(request)) {
    return scope.all_ports() || (scope.port() != 0 && scope.port() == connect->port());
  }
  if (const auto* exec = RequestAs<v1::ExecRequest>(request)) {
    return RunsOnly(scope.program(), *exec);
  }
  if (const auto* stat = RequestAs<v1::StatFileRequest>(request)) {
    return IsSignedFile(scope, /*write=*/false, stat->file());
  }
  if (const auto* read = RequestAs<v1::ReadFileRequest>(request)) {
    return IsSignedFile(scope, /*write=*/false, read->file());
  }
  const auto* write = RequestAs<v1::WriteFileRequest::Start>(request);
  return write != nullptr && !write->has_mode() &&
         IsSignedFile(scope, /*write=*/true, write->file());
}

}  // namespace

StatusOr<v1::Scope> NormalisedScope(const v1::Scope& given) {
  if (given.has_file()) {
    return Error(v1::INVALID_REQUEST, "a scope cannot name a file; a token with `guest` signs one");
  }
  if (given.port() > 65535) {
    return Error(v1::INVALID_REQUEST, Cat(given.port(), " is not a port; give 1 to 65535"));
  }
  const std::string& program = given.program();
  RETURN_IF_ERROR(CheckSize("the program's path", program.size(), kMaxProgramBytes));
  if (!program.empty() && (program[0] != '/' || program.find('\0') != std::string::npos)) {
    return Error(v1::INVALID_REQUEST,
                 Cat("the program ", Quoted(program), " is not an absolute path"));
  }
  v1::Scope scope;
  scope.set_guest(given.guest());
  if (given.guest()) return scope;
  scope.set_all_ports(given.all_ports());
  if (!given.all_ports()) scope.set_port(given.port());
  scope.set_program(program);
  if (scope.ByteSizeLong() > 0) return scope;
  return Error(v1::INVALID_REQUEST, "the scope allows nothing; give the guest, ports or a program");
}

std::string DescribeScope(const v1::Scope& scope) {
  std::vector<std::string> parts;
  if (scope.guest()) parts.emplace_back("the commands, files and ports");
  if (scope.all_ports()) parts.emplace_back("every port");
  if (scope.port() != 0) parts.push_back(Cat("port ", scope.port()));
  if (!scope.program().empty()) {
    parts.push_back(Cat("running ", Quoted(scope.program()), " with only arguments and a timeout"));
  }
  if (scope.has_file()) {
    const v1::FileSignature& file = scope.file();
    parts.push_back(Cat(file.write() ? "writing the content of " : "reading ",
                        file.path().empty() && file.write() ? "any file" : Quoted(file.path()),
                        file.user().empty() ? "" : " as " + Quoted(file.user())));
  }
  return absl::StrJoin(parts, " and ");
}

Status OutOfScope(const v1::Scope& scope, std::string_view refused) {
  return Error(v1::NOT_PERMITTED, Cat("this token is scoped to ", DescribeScope(scope),
                                      " in one session, and may not ", refused));
}

StatusOr<Caller> AdmitRequest(const Caller& caller, const google::protobuf::Message& request) {
  if (!caller.is_scoped() || caller.scope().guest()) return caller;
  if (!IsInScope(caller.scope(), request)) return OutOfScope(caller.scope(), "make this request");
  return caller.WithRequestInScope();
}

v1::Session ShownTo(const Caller& caller, v1::Session session) {
  if (!caller.scope().has_file()) return session;
  v1::Session shown;
  shown.set_id(session.id());
  shown.set_state(session.state());
  shown.set_pause_reason(session.pause_reason());
  for (const char* key : kFileLabels) {
    const auto label = session.labels().find(key);
    if (label != session.labels().end()) shown.mutable_labels()->insert(*label);
  }
  return shown;
}

}  // namespace snapvm::server
