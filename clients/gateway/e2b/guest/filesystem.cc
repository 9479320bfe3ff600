// Describing, making, moving and removing files.
#include "base/text.h"
#include "clients/gateway/e2b/guest/creation.h"
#include "clients/gateway/e2b/guest/methods.h"
#include "filetree/directory.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {
namespace {

// To envd an empty path is the working directory, which no caller means to move or remove.
StatusOr<std::string> PathToChange(GuestFiles& files, const JsonFields& request, const char* key) {
  const std::string path = request.String(key);
  RETURN_IF_ERROR(request.status());
  if (path.empty()) return absl::InvalidArgumentError(Cat(key, " is empty"));
  return files.ResolveAsUser(path);
}

Status SendEntry(const GuestCall& call, GuestFiles& files, const std::string& path) {
  const StatusOr<Json> entry = files.Describe(path);
  if (IsMissing(entry.status())) return Error(v1::FILE_NOT_FOUND, ToStd(entry.status().message()));
  RETURN_IF_ERROR(entry.status());
  return call.Send({{"entry", *entry}});
}

}  // namespace

Status StatPath(GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  const JsonFields request(body);
  const std::string given = request.String("path");
  RETURN_IF_ERROR(request.status());
  GuestFiles files(call.sandbox, call.user);
  ASSIGN_OR_RETURN(const std::string path, files.ResolveAsUser(given));
  return SendEntry(call, files, path);
}

Status MakeDir(GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  GuestFiles files(call.sandbox, call.user);
  ASSIGN_OR_RETURN(const std::string path, PathToChange(files, JsonFields(body), "path"));
  const StatusOr<v1::FileInfo> found = files.Stat(path, kFollow);
  if (found.ok() && found->type() == v1::FileInfo::DIRECTORY) {
    return absl::AlreadyExistsError(Cat("directory already exists: ", Printable(path)));
  }
  if (found.ok()) {
    return absl::InvalidArgumentError(
        Cat("path already exists but it is not a directory: ", Printable(path)));
  }
  if (ReasonOf(found.status()) != v1::FILE_NOT_FOUND) return found.status();
  RETURN_IF_ERROR(MakeDirectories(files, path));
  return SendEntry(call, files, path);
}

Status MovePath(GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  const JsonFields request(body);
  GuestFiles files(call.sandbox, call.user);
  ASSIGN_OR_RETURN(const std::string source, PathToChange(files, request, "source"));
  ASSIGN_OR_RETURN(const std::string destination, PathToChange(files, request, "destination"));
  // The move would make missing parents, but as root's.
  const std::string parent = filetree::SplitPath(destination).parent;
  if (IsMissing(files.Stat(parent, kFollow).status()) && !parent.starts_with(source + "/")) {
    RETURN_IF_ERROR(files.Stat(source, kNoFollow).status());
    RETURN_IF_ERROR(MakeDirectories(files, parent));
  }
  v1::MoveFileRequest move;
  move.set_session(call.sandbox.id());
  *move.mutable_source() = MakeGuestPath(source, kRoot);
  move.set_destination(destination);
  RETURN_IF_ERROR(call.sandbox.daemon.MoveFile(move).status());
  GuestFiles after(call.sandbox, call.user);
  return SendEntry(call, after, destination);
}

Status RemovePath(GuestCall& call) {
  ASSIGN_OR_RETURN(const Json body, call.Receive());
  GuestFiles files(call.sandbox, call.user);
  ASSIGN_OR_RETURN(const std::string path, PathToChange(files, JsonFields(body), "path"));
  v1::RemoveFileRequest remove;
  remove.set_session(call.sandbox.id());
  *remove.mutable_file() = MakeGuestPath(path, kRoot);
  remove.set_recursive(true);
  const Status status = call.sandbox.daemon.RemoveFile(remove).status();
  if (!IsMissing(status)) RETURN_IF_ERROR(status);
  return call.Send(Json::object());
}

}  // namespace snapvm::gateway::envd
