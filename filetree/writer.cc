// Why nothing escapes: the caller's path is resolved once, to the directory that holds the tree's
// root. From there on every system call is given one part of a checked name, relative to a
// descriptor, in a form that does not follow a link.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <map>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "base/text.h"
#include "base/units.h"
#include "filetree/atomic_file.h"
#include "filetree/directory.h"
#include "filetree/entry.h"
#include "filetree/filetree.h"
#include "proto/errors.h"

namespace snapvm::filetree {
namespace {

constexpr size_t kMaxDirectoryTableBytes = 128 * kMiB;
constexpr size_t kDirectoryTableOverheadBytes = 128;

Status Malformed(std::string_view name, std::string_view fault) {
  return Error(v1::INVALID_REQUEST, Cat("the tree is malformed: ", Quoted(name), " ", fault));
}

Status CheckFields(const v1::FileInfo& entry) {
  // Some values past the range mean "now" or "leave it" to the kernel.
  if (entry.modify_time().nanos() < 0 || entry.modify_time().nanos() > 999'999'999) {
    return Malformed(entry.name(), "has an impossible time");
  }
  const std::string& target = entry.link_target();
  if (entry.type() == v1::FileInfo::SYMLINK &&
      (target.empty() || target.size() > kMaxPathBytes || target.find('\0') != std::string::npos)) {
    return Malformed(entry.name(), "has an impossible target");
  }
  return OkStatus();
}

// What is kept of a file besides its content.
struct Attributes {
  mode_t mode = 0;
  // As futimens(2) takes them.
  std::array<timespec, 2> times = {{{0, UTIME_OMIT}, {0, UTIME_OMIT}}};

  bool ApplyTo(int fd) const { return fchmod(fd, mode) == 0 && futimens(fd, times.data()) == 0; }
};

// Where an entry goes.
struct Place {
  int directory = -1;
  std::string leaf;
  // For messages only.
  std::string path;
};

// The root's place, and the directory that it borrows.
struct Root {
  Fd parent;
  // "." if the tree is merged into the destination itself.
  std::string leaf;
  std::string path;
};

StatusOr<Root> FindRoot(const std::string& destination, std::string name, bool is_directory) {
  if (name == ".") name.clear();
  if (destination.empty() || destination.find('\0') != std::string::npos) {
    return PathError("write", destination, EINVAL);
  }
  if (!name.empty() && (!CheckEntryName(name).ok() || name.find('/') != std::string::npos)) {
    return Error(v1::INVALID_REQUEST,
                 Cat(Quoted(name), " is not a name for a file in a directory"));
  }
  struct stat status = {};
  const bool leads_to_directory =
      stat(destination.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
  if (leads_to_directory && lstat(destination.c_str(), &status) == 0 && S_ISLNK(status.st_mode)) {
    // An earlier copy from the same guest may have left it there, so the caller must ask for it.
    return Error(
        v1::FILE_NOT_DIRECTORY,
        Cat(Quoted(destination), " is a link to a directory; add a slash to copy into that ",
            "directory, or remove the link"));
  }
  const bool inside = leads_to_directory || (!is_directory && destination.ends_with('/'));
  if (inside && name.empty() && !is_directory) return PathError("write", destination, EISDIR);
  const PathParts parts =
      inside ? PathParts{destination, name.empty() ? "." : name} : SplitPath(destination);
  // Only "missing/.." and its like get here, and they name a directory that the caller has not
  // seen.
  if (!inside && parts.leaf == "..") return PathError("write", destination, ENOENT);
  ASSIGN_OR_RETURN(Fd parent, MakeDirectories(parts.parent));
  return Root{std::move(parent), parts.leaf, inside ? JoinPath(destination, name) : destination};
}

class TreeWriter final : public Writer {
 public:
  TreeWriter(std::string destination, WriteOptions options)
      : destination_(std::move(destination)), options_(std::move(options)) {}

  ~TreeWriter() override {
    file_.reset();
    // A copy that broke off must not leave directories with the modes that they were filled under.
    ApplyDirectoryAttributes().IgnoreError();
  }

  Status Add(const v1::TreeChunk& chunk) override {
    for (const v1::TreeChunk::Item& item : chunk.items()) {
      if (!status_.ok()) break;
      status_ = item.has_entry() ? AddEntry(item.entry()) : AddData(item.data());
    }
    return status_;
  }

  Status Finish() override {
    RETURN_IF_ERROR(status_);
    if (entries_ == 0) return Malformed(destination_, "has no entry");
    if (file_) return Malformed(file_->path(), "ends early");
    return ApplyDirectoryAttributes();
  }

 private:
  struct Directory {
    Attributes attributes;
    bool existed;
  };

  Status AddEntry(const v1::FileInfo& entry) {
    if (file_) return Malformed(file_->path(), "ends early");
    if (++entries_ > kMaxEntries || directories_bytes_ > kMaxDirectoryTableBytes) {
      return Error(v1::LIMIT_EXCEEDED, Cat("the tree is past a copy's limits of ", kMaxEntries,
                                           " entries and ", FormatSize(kMaxDirectoryTableBytes),
                                           " of directory names; copy it in parts"));
    }
    RETURN_IF_ERROR(CheckFields(entry));
    ASSIGN_OR_RETURN(const Place place,
                     entries_ == 1 ? PlaceRoot(entry) : PlaceBelow(entry.name()));
    const Attributes attributes = AttributesOf(entry);
    switch (entry.type()) {
      case v1::FileInfo::REGULAR:
        return BeginFile(place, attributes, entry.size_bytes());
      case v1::FileInfo::DIRECTORY:
        return MakeDirectory(place, attributes, entry.name());
      case v1::FileInfo::SYMLINK:
        return PlaceAt(place.directory, place.leaf, place.path, [&](const char* name) {
          if (symlinkat(entry.link_target().c_str(), place.directory, name) != 0) return -1;
          return utimensat(place.directory, name, attributes.times.data(), AT_SYMLINK_NOFOLLOW);
        });
      case v1::FileInfo::FIFO:
        return PlaceAt(place.directory, place.leaf, place.path, [&](const char* name) {
          if (mkfifoat(place.directory, name, 0600) != 0) return -1;
          const Fd fifo(
              openat(place.directory, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
          return fifo.valid() && attributes.ApplyTo(fifo.get()) ? 0 : -1;
        });
      case v1::FileInfo::HARD_LINK:
        return MakeHardLink(place, entry);
      default:
        if (options_.on_skipped) options_.on_skipped(entry);
        return OkStatus();
    }
  }

  Attributes AttributesOf(const v1::FileInfo& entry) const {
    Attributes attributes;
    attributes.mode = entry.mode() & (options_.keep_set_id_bits ? ALLPERMS : ACCESSPERMS | S_ISVTX);
    if (entry.has_modify_time()) {
      attributes.times[1] = {entry.modify_time().seconds(), entry.modify_time().nanos()};
    }
    return attributes;
  }

  StatusOr<Place> PlaceRoot(const v1::FileInfo& entry) {
    if (!entry.name().empty()) return Malformed(entry.name(), "comes before the root");
    ASSIGN_OR_RETURN(root_, FindRoot(destination_, options_.name_in_directory,
                                     entry.type() == v1::FileInfo::DIRECTORY));
    return Place{root_.parent.get(), root_.leaf, root_.path};
  }

  // The place borrows `current_directory_`.
  StatusOr<Place> PlaceBelow(const std::string& name) {
    ASSIGN_OR_RETURN(PathParts parts, SplitName(name));
    if (!current_directory_.valid() || parts.parent != current_directory_name_) {
      ASSIGN_OR_RETURN(current_directory_, OpenDirectory(parts.parent));
      current_directory_name_ = parts.parent;
    }
    return Place{current_directory_.get(), std::move(parts.leaf), JoinPath(root_.path, name)};
  }

  // Checks that `name` lies in a directory of this tree.
  StatusOr<PathParts> SplitName(const std::string& name) const {
    RETURN_IF_ERROR(CheckEntryName(name));
    PathParts parts = SplitPath(name);
    if (parts.parent == ".") parts.parent.clear();
    if (!directories_.contains(parts.parent))
      return Malformed(name, "does not follow its directory");
    return parts;
  }

  // With O_PATH. `name` is a key of `directories_`.
  StatusOr<Fd> OpenDirectory(const std::string& name) const {
    constexpr int kFlags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    Fd directory(openat(root_.parent.get(), root_.leaf.c_str(), kFlags));
    for (size_t begin = 0; directory.valid() && begin < name.size();) {
      const std::string part = name.substr(begin, name.find('/', begin) - begin);
      directory = Fd(openat(directory.get(), part.c_str(), kFlags));
      begin += part.size() + 1;
    }
    if (const int error = errno; !directory.valid()) {
      return PathError("open the directory", JoinPath(root_.path, name), error);
    }
    return directory;
  }

  // Until it is sealed, a directory is open to its owner whatever its own mode will be.
  Status MakeDirectory(const Place& place, Attributes attributes, const std::string& name) {
    const char* leaf = place.leaf.c_str();
    const bool existed = mkdirat(place.directory, leaf, S_IRWXU) != 0;
    struct stat status = {};
    if ((existed && errno != EEXIST) ||
        fstatat(place.directory, leaf, &status, AT_SYMLINK_NOFOLLOW) != 0) {
      return PathError("make the directory", place.path);
    }
    if (!S_ISDIR(status.st_mode))
      return PathError("put a directory in place of", place.path, EEXIST);
    const mode_t present_mode = status.st_mode & ALLPERMS;
    if (place.leaf == ".") {
      // The caller's own directory, such as /tmp or a home: who may use it is not the tree's to
      // say.
      attributes.mode = present_mode;
    } else if ((present_mode & S_IRWXU) != S_IRWXU) {
      // If this is not allowed, the first write into the directory says so.
      fchmodat(place.directory, leaf, present_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW);
    }
    if (!directories_.emplace(name, Directory{attributes, existed}).second) {
      return Malformed(name, "comes twice");
    }
    directories_bytes_ += name.size() + kDirectoryTableOverheadBytes;
    return OkStatus();
  }

  // Backwards, so that no directory is closed to us before those inside it are done.
  Status ApplyDirectoryAttributes() {
    Status status;
    for (auto entry = directories_.rbegin(); entry != directories_.rend(); ++entry) {
      status.Update(ApplyAttributes(entry->first, entry->second));
    }
    directories_.clear();
    return status;
  }

  Status ApplyAttributes(const std::string& name, const Directory& directory) const {
    ASSIGN_OR_RETURN(const Fd place, OpenDirectory(name));
    const Fd opened(openat(place.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (opened.valid() && directory.attributes.ApplyTo(opened.get())) return OkStatus();
    const int error = errno;
    // Merging into someone else's directory is allowed; changing the directory itself is not.
    if (directory.existed && (error == EPERM || error == EACCES)) return OkStatus();
    return PathError("set the mode and time of", JoinPath(root_.path, name), error);
  }

  Status BeginFile(const Place& place, const Attributes& attributes, uint64_t size_bytes) {
    ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(place.directory, place.path));
    file_.emplace(std::move(file));
    file_place_ = place;
    file_attributes_ = attributes;
    file_bytes_left_ = size_bytes;
    return size_bytes == 0 ? EndFile() : OkStatus();
  }

  Status AddData(const std::string& data) {
    if (data.empty()) return OkStatus();
    if (!file_ || data.size() > file_bytes_left_) {
      return Malformed(file_ ? file_->path() : destination_, "has more data than was announced");
    }
    RETURN_IF_ERROR(file_->Append(data));
    file_bytes_left_ -= data.size();
    return file_bytes_left_ == 0 ? EndFile() : OkStatus();
  }

  Status EndFile() {
    struct stat status = {};
    if (!file_attributes_.ApplyTo(file_->fd()) || fstat(file_->fd(), &status) != 0) {
      return PathError("set the mode and time of", file_->path());
    }
    RETURN_IF_ERROR(file_->Commit(file_place_.directory, file_place_.leaf));
    files_made_[status.st_dev].insert(status.st_ino);
    file_.reset();
    return OkStatus();
  }

  // A file that was here before may also have a name outside, so it must not get another.
  Status MakeHardLink(const Place& place, const v1::FileInfo& entry) {
    ASSIGN_OR_RETURN(const PathParts target, SplitName(entry.link_target()));
    ASSIGN_OR_RETURN(const Fd directory, OpenDirectory(target.parent));
    struct stat status = {};
    if (fstatat(directory.get(), target.leaf.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode) || !files_made_[status.st_dev].contains(status.st_ino)) {
      return Malformed(entry.name(), "is a hard link to no earlier file");
    }
    return PlaceAt(place.directory, place.leaf, place.path, [&](const char* name) {
      return linkat(directory.get(), target.leaf.c_str(), place.directory, name, 0);
    });
  }

  const std::string destination_;
  const WriteOptions options_;
  // The first failure, which every later call repeats.
  Status status_;
  size_t entries_ = 0;
  Root root_;

  // By name in the tree.
  std::map<std::string, Directory> directories_;
  size_t directories_bytes_ = 0;
  std::map<dev_t, absl::flat_hash_set<ino_t>> files_made_;

  // The latest entry's directory, which is usually the next one's too.
  Fd current_directory_;
  std::string current_directory_name_;

  // The file whose data is arriving.
  std::optional<AtomicFile> file_;
  Place file_place_;
  Attributes file_attributes_;
  uint64_t file_bytes_left_ = 0;
};

}  // namespace

std::unique_ptr<Writer> Writer::Create(std::string destination, WriteOptions options) {
  return std::make_unique<TreeWriter>(std::move(destination), std::move(options));
}

}  // namespace snapvm::filetree
