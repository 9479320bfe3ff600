#include "clients/gateway/e2b/guest/creation.h"

#include <sys/stat.h>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "filetree/directory.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::gateway::envd {
namespace {

constexpr Duration kChownTimeout = std::chrono::minutes(1);
constexpr size_t kMaxNewDirectories = 256;

// It does not look at the user's other groups. To be wrong that way costs only a step.
bool MayAddTo(const v1::FileInfo& directory, const Account& user) {
  const uint32_t needed = directory.uid() == user.uid   ? S_IWUSR | S_IXUSR
                          : directory.gid() == user.gid ? S_IWGRP | S_IXGRP
                                                        : S_IWOTH | S_IXOTH;
  return (directory.mode() & needed) == needed;
}

}  // namespace

StatusOr<Creation> PlanCreation(GuestFiles& files, const std::string& path) {
  const Creation by_user{.user = files.user()};
  if (files.user() == kRoot) return by_user;
  ASSIGN_OR_RETURN(const Account user, files.User());
  if (user.uid == 0) return by_user;

  Creation by_root{.user = kRoot};
  // Looks as the user for as long as the user may.
  bool permitted = true;
  const auto look = [&](const std::string& where, Links links) {
    if (permitted) {
      StatusOr<v1::FileInfo> info = files.Stat(where, links, files.user());
      permitted = ReasonOf(info.status()) != v1::FILE_PERMISSION_DENIED;
      if (permitted) return info;
    }
    return files.Stat(where, links);
  };

  std::string at = path;
  StatusOr<v1::FileInfo> found = look(at, kNoFollow);
  if (found.ok() && found->type() == v1::FileInfo::SYMLINK) {
    ASSIGN_OR_RETURN(at, files.RealPath(path));
    found = look(at, kNoFollow);
  }
  if (ReasonOf(found.status()) != v1::FILE_NOT_FOUND) {
    RETURN_IF_ERROR(found.status());
    permitted = permitted && found->uid() == user.uid && (found->mode() & S_IWUSR) != 0;
  }
  do {
    if (by_root.paths_to_give.size() > kMaxNewDirectories) {
      return Error(v1::LIMIT_EXCEEDED, Cat(Quoted(path), " lacks more than ", kMaxNewDirectories,
                                           " of its parent directories"));
    }
    // Those two may name a directory that is not new.
    const filetree::PathParts parts = filetree::SplitPath(at);
    if (parts.leaf != "." && parts.leaf != "..") by_root.paths_to_give.push_back(at);
    if (parts.leaf == ".." && !found.ok()) return found.status();
    at = parts.parent;
    found = look(at, kFollow);
  } while (ReasonOf(found.status()) == v1::FILE_NOT_FOUND && at != "/");
  RETURN_IF_ERROR(found.status());
  return permitted && MayAddTo(*found, user) ? by_user : by_root;
}

Status FinishCreation(GuestFiles& files, const Creation& creation) {
  if (creation.paths_to_give.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const Account user, files.User());
  v1::ExecRequest exec;
  exec.set_session(files.sandbox().id());
  v1::CommandSpec& spec = *exec.mutable_spec();
  spec.set_user(kRoot);
  spec.set_directory("/");
  *spec.mutable_timeout() = ToProto(kChownTimeout);
  // The sandbox's own PATH may lack it.
  spec.add_environment("PATH=/usr/bin:/bin");
  spec.add_argv("chown");
  spec.add_argv("-h");
  spec.add_argv(Cat(user.uid, ":", user.gid));
  for (const std::string& path : creation.paths_to_give) spec.add_argv(path);

  const std::string context = Cat(Quoted(creation.paths_to_give[0]), " was made, but is root's");
  StatusOr<CommandHandle> handle = files.sandbox().daemon.Exec(exec);
  const StatusOr<CommandResult> result = handle.ok() ? handle->Wait(kKiB) : handle.status();
  if (!result.ok()) return Annotate(result.status(), context);
  if (result->command.exit().status() == 0) return OkStatus();
  const std::string cause = result->standard_error + result->command.exit().detail();
  return Error(v1::GUEST_ERROR,
               Cat(context, ": ", Printable(ToStd(absl::StripAsciiWhitespace(cause)))));
}

Status MakeDirectories(GuestFiles& files, const std::string& path) {
  ASSIGN_OR_RETURN(const Creation creation, PlanCreation(files, path));
  v1::MakeDirectoryRequest request;
  request.set_session(files.sandbox().id());
  *request.mutable_directory() = MakeGuestPath(path, creation.user);
  RETURN_IF_ERROR(files.sandbox().daemon.MakeDirectory(request).status());
  return FinishCreation(files, creation);
}

}  // namespace snapvm::gateway::envd
