#include "vmm/guest/files/files.h"

#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"
#include "filetree/directory.h"
#include "filetree/entry.h"
#include "filetree/filetree.h"
#include "proto/errors.h"
#include "vmm/guest/files/operations.h"
#include "vmm/guest/users.h"

namespace snapvm::guest {
namespace {

api::ErrorReason ReasonFor(int error) {
  switch (error) {
    case ENOENT:
      return api::FILE_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
      return api::FILE_PERMISSION_DENIED;
    case EISDIR:
      return api::FILE_IS_DIRECTORY;
    case ENOTDIR:
      return api::FILE_NOT_DIRECTORY;
    case EEXIST:
      return api::FILE_EXISTS;
    case ENOTEMPTY:
      return api::FILE_NOT_EMPTY;
    case ENOSPC:
    case EDQUOT:
      return api::FILE_NO_SPACE;
    case ENAMETOOLONG:
    case EFBIG:
      return api::LIMIT_EXCEEDED;
    case EINVAL:
    case ELOOP:
    case EXDEV:
      return api::INVALID_REQUEST;
    default:
      return api::GUEST_ERROR;
  }
}

// The system calls act on one thread, whereas the C library's wrappers would change them all. The
// real ids stay root's, so that the user's processes cannot signal the agent.
Status BecomeUser(const User& user) {
  if (unshare(CLONE_FS) != 0 ||
      syscall(SYS_setgroups, user.groups.size(), user.groups.data()) != 0 ||
      syscall(SYS_setresgid, -1, user.gid, -1) != 0 ||
      syscall(SYS_setresuid, -1, user.uid, -1) != 0) {
    return filetree::PathError("become the user", user.name);
  }
  umask(022);
  return OkStatus();
}

bool IsDirectory(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

// The user on whose behalf a call works.
class Caller {
 public:
  explicit Caller(const api::ImageConfig& defaults) : defaults_(defaults) {}

  // Makes this thread the user that `file` names, and returns the absolute path of `file`.
  StatusOr<std::string> Enter(const api::GuestPath& file) {
    ASSIGN_OR_RETURN(user_, ResolveUser(file.user().empty() ? defaults_.user() : file.user()));
    RETURN_IF_ERROR(BecomeUser(user_));
    return Absolute(file.path());
  }

  // Only after Enter.
  StatusOr<std::string> Absolute(const std::string& path) const {
    if (path.empty() || path.find('\0') != std::string::npos) {
      return Error(api::INVALID_REQUEST, Cat("the path ", Quoted(path), " is empty or has a NUL"));
    }
    if (path.size() > filetree::kMaxPathBytes) {
      return Error(api::LIMIT_EXCEEDED, Cat("the path ", Quoted(path), " is longer than ",
                                            filetree::kMaxPathBytes, " bytes"));
    }
    if (path.starts_with('/')) return path;
    if (!defaults_.directory().empty()) return filetree::JoinPath(defaults_.directory(), path);
    return filetree::JoinPath(IsDirectory(user_.home) ? user_.home : "/", path);
  }

 private:
  const api::ImageConfig& defaults_;
  User user_;
};

template <typename Request>
StatusOr<std::optional<mode_t>> ModeOf(const Request& request) {
  if (!request.has_mode()) return std::nullopt;
  if (request.mode() > ALLPERMS) {
    return Error(api::INVALID_REQUEST, "the mode is above 07777; give only permission bits");
  }
  return request.mode();
}

Status CopyIn(std::string destination, const std::string& name_in_directory, Call& call) {
  // The slash follows a link to a directory, such as /bin. In a guest that is always what is meant.
  if (!destination.ends_with('/') && IsDirectory(destination)) destination += '/';
  const auto writer = filetree::Writer::Create(
      std::move(destination), {.name_in_directory = name_in_directory, .keep_set_id_bits = true});
  while (true) {
    ASSIGN_OR_RETURN(const v1::Input input, call.Receive());
    if (input.finish()) return writer->Finish();
    if (!input.has_tree()) return Error(api::INVALID_REQUEST, "a copy takes only chunks of a tree");
    RETURN_IF_ERROR(writer->Add(input.tree()));
  }
}

Status CopyOut(const std::string& source, Call& call) {
  v1::Reply reply;
  return filetree::ReadTree(source, [&](const api::TreeChunk& chunk) {
    *reply.mutable_tree() = chunk;
    return call.Send(reply);
  });
}

Status Dispatch(const v1::Request& request, Caller& caller, Call& call) {
  switch (request.call_case()) {
    case v1::Request::kStat: {
      ASSIGN_OR_RETURN(const std::string path, caller.Enter(request.stat().file()));
      return files::Stat(path, request.stat().follow_link(), call);
    }
    case v1::Request::kList: {
      ASSIGN_OR_RETURN(const std::string path, caller.Enter(request.list().directory()));
      return files::List(path, request.list().after(), request.list().limit(), call);
    }
    case v1::Request::kRead: {
      ASSIGN_OR_RETURN(const std::string path, caller.Enter(request.read().file()));
      return files::Read(path, request.read().offset(), request.read().limit_bytes(), call);
    }
    case v1::Request::kWrite: {
      ASSIGN_OR_RETURN(const std::string path, caller.Enter(request.write().file()));
      ASSIGN_OR_RETURN(const auto mode, ModeOf(request.write()));
      return files::Write(path, mode, call);
    }
    case v1::Request::kMakeDirectory: {
      ASSIGN_OR_RETURN(const std::string path, caller.Enter(request.make_directory().directory()));
      ASSIGN_OR_RETURN(const auto mode, ModeOf(request.make_directory()));
      return files::MakeDirectory(path, mode);
    }
    case v1::Request::kMove: {
      ASSIGN_OR_RETURN(const std::string source, caller.Enter(request.move().source()));
      ASSIGN_OR_RETURN(const std::string destination,
                       caller.Absolute(request.move().destination()));
      return files::Move(source, destination);
    }
    case v1::Request::kRemove: {
      ASSIGN_OR_RETURN(const std::string path, caller.Enter(request.remove().file()));
      return files::Remove(path, request.remove().recursive(), call);
    }
    case v1::Request::kCopyIn: {
      ASSIGN_OR_RETURN(const std::string path, caller.Enter(request.copy_in().destination()));
      return CopyIn(path, request.copy_in().name_in_directory(), call);
    }
    case v1::Request::kCopyOut: {
      ASSIGN_OR_RETURN(const std::string path, caller.Enter(request.copy_out().source()));
      return CopyOut(path, call);
    }
    case v1::Request::kWatch: {
      ASSIGN_OR_RETURN(const std::string path, caller.Enter(request.watch().directory()));
      return files::Watch(path, request.watch().recursive(), call);
    }
    default:
      return Error(api::INVALID_REQUEST, "not a file call");
  }
}

}  // namespace

Status ServeFileCall(const v1::Request& request, const api::ImageConfig& defaults, Call& call) {
  Caller caller(defaults);
  Status status = Dispatch(request, caller, call);
  const int error = ErrnoOf(status);
  return error == 0 ? status : Error(ReasonFor(error), ToStd(status.message()));
}

}  // namespace snapvm::guest
