#include "clients/gateway/e2b/guest/guest_files.h"

#include <sys/stat.h>

#include <deque>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "filetree/directory.h"
#include "proto/errors.h"

namespace snapvm::gateway::envd {
namespace {

constexpr size_t kMaxAccountsBytes = kMiB;
// The kernel's own limits.
constexpr int kMaxLinksInPath = 40;
constexpr size_t kMaxPathBytes = 4095;
constexpr size_t kMaxCachedLinks = 256;
// The daemon gives no size for a directory. This is the least that one takes on the guest's disk.
constexpr uint64_t kDirectoryBytes = 4096;

const char* TypeName(v1::FileInfo::Type type) {
  switch (type) {
    case v1::FileInfo::REGULAR:
      return "FILE_TYPE_FILE";
    case v1::FileInfo::DIRECTORY:
      return "FILE_TYPE_DIRECTORY";
    case v1::FileInfo::SYMLINK:
      return "FILE_TYPE_SYMLINK";
    default:
      return "FILE_TYPE_UNSPECIFIED";
  }
}

// As Go prints a file's mode.
std::string PermissionsOf(const v1::FileInfo& info) {
  const std::pair<bool, char> marks[] = {
      {info.type() == v1::FileInfo::DIRECTORY, 'd'}, {info.type() == v1::FileInfo::SYMLINK, 'L'},
      {info.type() == v1::FileInfo::DEVICE, 'D'},    {info.type() == v1::FileInfo::FIFO, 'p'},
      {info.type() == v1::FileInfo::SOCKET, 'S'},    {(info.mode() & S_ISUID) != 0, 'u'},
      {(info.mode() & S_ISGID) != 0, 'g'},           {(info.mode() & S_ISVTX) != 0, 't'}};
  std::string text;
  for (const auto& [applies, mark] : marks) {
    if (applies) text += mark;
  }
  if (text.empty()) text = "-";
  for (int i = 0; i < 9; ++i) text += (info.mode() & (S_IRUSR >> i)) != 0 ? "rwx"[i % 3] : '-';
  return text;
}

std::string NameOrNumber(const std::map<uint32_t, std::string>& names, uint32_t id) {
  const auto found = names.find(id);
  return found != names.end() ? found->second.substr(0, 255) : Cat(id);
}

// A link that leads nowhere must not fail the listing that it is in.
bool IsBrokenLink(const Status& status) {
  return IsMissing(status) || absl::IsInvalidArgument(status) ||
         ReasonOf(status) == v1::FILE_PERMISSION_DENIED || ReasonOf(status) == v1::GUEST_ERROR;
}

}  // namespace

bool IsMissing(const Status& status) {
  return ReasonOf(status) == v1::FILE_NOT_FOUND || ReasonOf(status) == v1::FILE_NOT_DIRECTORY;
}

std::string BaseName(std::string_view path) {
  return path == "/" ? "/" : filetree::SplitPath(path).leaf;
}

v1::GuestPath MakeGuestPath(const std::string& path, const std::string& user) {
  v1::GuestPath file;
  file.set_path(path);
  file.set_user(user);
  return file;
}

StatusOr<std::string> GuestFiles::ReadAccounts(const char* path) const {
  v1::ReadFileRequest request;
  request.set_session(sandbox_.id());
  *request.mutable_file() = MakeGuestPath(path, kRoot);
  StatusOr<GuestFileReader> reader = sandbox_.daemon.ReadFile(request);
  if (IsMissing(reader.status())) return "";
  RETURN_IF_ERROR(reader.status());
  for (std::string text; text.size() <= kMaxAccountsBytes;) {
    ASSIGN_OR_RETURN(const std::string piece, reader->Read());
    if (piece.empty()) return text;
    text += piece;
  }
  return Error(v1::LIMIT_EXCEEDED,
               Cat("the guest's ", path, " is past the limit of ", FormatSize(kMaxAccountsBytes)));
}

Status GuestFiles::LoadPasswd() {
  if (passwd_) return OkStatus();
  ASSIGN_OR_RETURN(passwd_, ReadAccounts("/etc/passwd"));
  return OkStatus();
}

Status GuestFiles::LoadNames() {
  if (has_names_) return OkStatus();
  RETURN_IF_ERROR(LoadPasswd());
  ASSIGN_OR_RETURN(const std::string groups, ReadAccounts("/etc/group"));
  user_names_ = NamesById(passwd_.value_or(""));
  group_names_ = NamesById(groups);
  has_names_ = true;
  return OkStatus();
}

StatusOr<Account> GuestFiles::User() {
  if (account_) return *account_;
  RETURN_IF_ERROR(LoadPasswd());
  std::string name = user_;
  std::optional<uint32_t> gid;
  if (name.empty() || name.find(':') != std::string::npos) {
    // Only the guest knows who the image's user is. This belongs to whoever looks at it.
    const StatusOr<v1::FileInfo> self = Stat("/proc/thread-self", kFollow, user_);
    if (!IsMissing(self.status())) RETURN_IF_ERROR(self.status());
    name = self.ok() ? Cat(self->uid()) : kRoot;
    if (self.ok()) gid = self->gid();
  }
  account_ = FindAccount(passwd_.value_or(""), name);
  if (!account_) {
    return Error(v1::USER_NOT_FOUND, Cat("the guest's /etc/passwd has no user ", Quoted(name)));
  }
  account_->gid = gid.value_or(account_->gid);
  return *account_;
}

StatusOr<std::string> GuestFiles::Resolve(const std::string& path) {
  if (path.size() > kMaxPathBytes) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat("the path ", Quoted(path), " is longer than ", kMaxPathBytes, " bytes"));
  }
  if (path.starts_with('/')) return path;
  if (const std::string directory = LabelOf(sandbox_.session, kDirectoryLabel);
      path.empty() && !directory.empty()) {
    return directory;
  }
  ASSIGN_OR_RETURN(const std::string relative, FromHome(path));
  ASSIGN_OR_RETURN(const Account user, User());
  return JoinLexically(user.home, relative);
}

StatusOr<std::string> GuestFiles::ResolveAsUser(const std::string& path) {
  if (user_ != sandbox_.default_user() && user_ != kRoot) RETURN_IF_ERROR(User().status());
  return Resolve(path);
}

StatusOr<v1::FileInfo> GuestFiles::Stat(const std::string& path, Links links,
                                        const std::string& user) const {
  v1::StatFileRequest request;
  request.set_session(sandbox_.id());
  *request.mutable_file() = MakeGuestPath(path, user);
  request.set_follow_link(links == kFollow);
  return sandbox_.daemon.StatFile(request);
}

StatusOr<std::string> GuestFiles::ReadLink(const std::string& path) {
  if (const auto known = links_.find(path); known != links_.end()) return known->second;
  const StatusOr<v1::FileInfo> info = Stat(path, kNoFollow);
  if (IsMissing(info.status())) return "";
  RETURN_IF_ERROR(info.status());
  if (links_.size() >= kMaxCachedLinks) links_.clear();
  return links_[path] = info->link_target();
}

StatusOr<std::string> GuestFiles::RealPath(const std::string& path) {
  std::deque<std::string> parts = absl::StrSplit(path, '/', absl::SkipEmpty());
  std::string real = "/";
  for (int links = 0; !parts.empty();) {
    const std::string next = JoinLexically(real, parts.front());
    parts.pop_front();
    ASSIGN_OR_RETURN(const std::string target, next.size() > real.size() ? ReadLink(next) : "");
    if (target.empty()) {
      real = next;
      continue;
    }
    if (++links > kMaxLinksInPath) {
      return absl::InvalidArgumentError(Cat(Quoted(path), " has too many levels of links"));
    }
    if (target.starts_with('/')) real = "/";
    const std::vector<std::string> more = absl::StrSplit(target, '/', absl::SkipEmpty());
    parts.insert(parts.begin(), more.begin(), more.end());
  }
  return real;
}

StatusOr<Json> GuestFiles::Describe(const std::string& path, const v1::FileInfo& info) {
  RETURN_IF_ERROR(LoadNames());
  const uint64_t size = info.type() == v1::FileInfo::DIRECTORY ? kDirectoryBytes
                        : info.type() == v1::FileInfo::SYMLINK ? info.link_target().size()
                                                               : info.size_bytes();
  Json entry = {{"name", BaseName(path)},
                {"type", TypeName(info.type())},
                {"path", path},
                {"size", Cat(std::min<uint64_t>(size, INT64_MAX))},
                {"mode", info.mode() & ACCESSPERMS},
                {"permissions", PermissionsOf(info)},
                {"owner", NameOrNumber(user_names_, info.uid())},
                {"group", NameOrNumber(group_names_, info.gid())},
                {"modifiedTime", FormatTime(info.modify_time())}};
  if (info.type() != v1::FileInfo::SYMLINK) return entry;

  // A link has the type and the mode of what it leads to.
  entry["isSymlink"] = true;
  const StatusOr<v1::FileInfo> target = Stat(path, kFollow);
  const StatusOr<std::string> real = target.ok() ? RealPath(path) : target.status();
  if (!real.ok() && !IsBrokenLink(real.status())) return real.status();
  entry["symlinkTarget"] = real.value_or(info.link_target());
  if (target.ok()) {
    entry["type"] = TypeName(target->type());
    entry["mode"] = target->mode() & ACCESSPERMS;
  }
  return entry;
}

StatusOr<Json> GuestFiles::Describe(const std::string& path) {
  ASSIGN_OR_RETURN(const v1::FileInfo info, Stat(path, kNoFollow));
  return Describe(path, info);
}

}  // namespace snapvm::gateway::envd
