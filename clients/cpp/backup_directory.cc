#include "clients/cpp/backup_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "clients/cpp/transport.h"

namespace snapvm::sdk {
namespace {

constexpr std::string_view kStorePrefix = "store/";

bool IsPlainName(std::string_view name) {
  return !name.empty() && name[0] != '.' && std::ranges::all_of(name, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

}  // namespace

BackupDirectory::~BackupDirectory() {
  std::error_code ignored;
  if (!draft_.empty()) std::filesystem::remove_all(draft_, ignored);
}

Status BackupDirectory::Begin(const std::string& path) {
  if (path.empty())
    return absl::InvalidArgumentError("the backup's directory has no name; give one");
  std::error_code error;
  place_ = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  if (error) return ErrnoError(error.value(), Cat("find ", Quoted(path)));
  if (!place_.has_filename()) place_ = place_.parent_path();
  if (exists(place_, error)) {
    struct stat inner {};
    struct stat outer {};
    const bool mounted = stat(place_.c_str(), &inner) == 0 &&
                         stat(place_.parent_path().c_str(), &outer) == 0 &&
                         inner.st_dev != outer.st_dev;
    if (mounted || !is_directory(place_, error) || !std::filesystem::is_empty(place_, error)) {
      return absl::AlreadyExistsError(Cat(Quoted(path),
                                          mounted ? " is a mount point" : " is there already",
                                          ", and a backup replaces nothing; name a new directory"));
    }
  }
  std::string draft = place_.string() + ".partial-XXXXXX";
  if (mkdtemp(draft.data()) == nullptr) return Explain(ErrnoError("make its directory"));
  draft_ = draft;
  if (mkdir((draft_ / kStorePrefix).c_str(), 0700) != 0)
    return Explain(ErrnoError("make a directory"));
  return OkStatus();
}

Status BackupDirectory::CheckFreeSpace(uint64_t bytes) const {
  std::error_code error;
  const uint64_t free_bytes = std::filesystem::space(draft_, error).available;
  if (error || free_bytes >= bytes) return OkStatus();
  return Explain(absl::ResourceExhaustedError(Cat(
      "it needs ", FormatSize(bytes), ", and that volume has ", FormatSize(free_bytes), " free")));
}

Status BackupDirectory::Append(const std::string& name, std::string_view data) {
  if (name != file_name_ || !file_.valid()) {
    const size_t skip = name.starts_with(kStorePrefix) ? kStorePrefix.size() : 0;
    if (!IsPlainName(std::string_view(name).substr(skip))) {
      return ProtocolError(Cat("a backup has the file ", Quoted(name)));
    }
    RETURN_IF_ERROR(CloseFile());
    StatusOr<Fd> file = OpenFile(draft_ / name, O_WRONLY | O_CREAT | O_EXCL);
    RETURN_IF_ERROR(Explain(file.status()));
    file_ = *std::move(file);
    file_name_ = name;
  }
  return Explain(WriteAll(file_.get(), data));
}

Status BackupDirectory::Commit() {
  constexpr std::string_view kAction = "sync a directory";
  RETURN_IF_ERROR(CloseFile());
  RETURN_IF_ERROR(Explain(SyncDirectory(draft_ / kStorePrefix, kAction)));
  RETURN_IF_ERROR(Explain(SyncDirectory(draft_, kAction)));
  if (rename(draft_.c_str(), place_.c_str()) != 0) return Explain(ErrnoError("give it its name"));
  draft_.clear();
  return Explain(SyncDirectory(place_.parent_path(), kAction));
}

Status BackupDirectory::CloseFile() {
  const Fd file = std::move(file_);
  if (!file.valid() || fsync(file.get()) == 0) return OkStatus();
  return Explain(ErrnoError("sync a file"));
}

Status BackupDirectory::Explain(const Status& status) const {
  return Annotate(status, Cat("cannot write the backup ", Quoted(place_.string())));
}

}  // namespace snapvm::sdk
