#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "filetree/directory.h"
#include "filetree/entry.h"
#include "filetree/filetree.h"

namespace snapvm::filetree {
namespace {

using Sink = std::function<Status(const v1::TreeChunk&)>;
using Filter = std::function<bool(const std::string& name, bool is_directory)>;

// A chunk is sent once it holds this much, so it stays under twice this and an entry.
constexpr size_t kChunkBytes = 256 * kKiB;
// For files whose status understates their size, as in /proc.
constexpr size_t kMaxUnsizedBytes = 32 * kMiB;
// Past this, further names of a file are sent as copies of it.
constexpr size_t kMaxLinkTableBytes = 32 * kMiB;
constexpr size_t kLinkTableOverheadBytes = 96;

// Reads at most `limit` bytes: fewer only at the file's end, or if it has no more to give now.
StatusOr<std::string> ReadUpTo(int file, size_t limit, std::string_view path) {
  std::string data(limit, '\0');
  size_t size = 0;
  while (size < limit) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(file, data.data() + size, limit - size));
    if (got < 0 && errno != EAGAIN) return PathError("read", path);
    if (got <= 0) break;
    size += got;
  }
  data.resize(size);
  return data;
}

// The content of a file that claims to hold `expected_bytes`, however much it really holds.
StatusOr<std::string> ReadWhole(int file, size_t expected_bytes, std::string_view path) {
  std::string content;
  for (size_t limit = expected_bytes + 1; content.size() <= kMaxUnsizedBytes; limit = kChunkBytes) {
    ASSIGN_OR_RETURN(const std::string piece, ReadUpTo(file, limit, path));
    content += piece;
    if (piece.size() < limit) return content;
  }
  return PathError("find the end of", path, EFBIG);
}

// A loop over a stack of open directories, because the agent's threads have little room to recurse.
class TreeReader {
 public:
  TreeReader(const std::string& root, const Sink& sink, const Filter& skips)
      : root_(root), sink_(sink), skips_(skips) {}

  Status Run() {
    RETURN_IF_ERROR(Visit(AT_FDCWD, root_, ""));
    while (!levels_.empty()) {
      Level& level = levels_.back();
      ASSIGN_OR_RETURN(const std::string leaf, level.directory.Next());
      if (leaf.empty()) {
        levels_.pop_back();
        continue;
      }
      const std::string name = JoinPath(level.name, leaf);
      RETURN_IF_ERROR(CheckEntryName(name));
      RETURN_IF_ERROR(Visit(level.directory.fd(), leaf, name));
    }
    return chunk_.items().empty() ? OkStatus() : sink_(chunk_);
  }

 private:
  struct Level {
    DirectoryReader directory;
    std::string name;
  };

  // Sends `leaf` of `directory` as the entry `name`.
  Status Visit(int directory, const std::string& leaf, const std::string& name) {
    const std::string path = JoinPath(root_, name);
    // A live tree may lose an entry after it was listed. The copy then goes on without it.
    const auto unless_gone = [&](const Status& error) {
      return !name.empty() && ErrnoOf(error) == ENOENT ? OkStatus() : error;
    };
    struct stat status = {};
    if (fstatat(directory, leaf.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      return unless_gone(PathError("read", path));
    }
    if (skips_ && !name.empty() && skips_(name, S_ISDIR(status.st_mode))) return OkStatus();
    Fd file;
    if (S_ISREG(status.st_mode)) {
      // The flags make the open harmless if something else has taken the name meanwhile.
      file.Reset(openat(directory, leaf.c_str(),
                        O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
      if (!file.valid() || fstat(file.get(), &status) != 0) {
        return unless_gone(PathError("read", path));
      }
    }
    StatusOr<v1::FileInfo> entry = Describe(status, directory, leaf, path);
    if (!entry.ok()) return unless_gone(entry.status());
    entry->set_name(name);
    if (S_ISDIR(status.st_mode)) {
      StatusOr<DirectoryReader> below = DirectoryReader::Open(directory, leaf, O_NOFOLLOW, path);
      if (!below.ok()) return unless_gone(below.status());
      levels_.push_back({*std::move(below), name});
    }
    if (S_ISREG(status.st_mode) && !MakeHardLink(status, *entry)) {
      return SendFile(file.get(), *std::move(entry), path);
    }
    return SendEntry(*std::move(entry));
  }

  // Turns `entry` into a hard link if its file was sent before.
  bool MakeHardLink(const struct stat& status, v1::FileInfo& entry) {
    if (status.st_nlink < 2) return false;
    const std::pair identity(status.st_dev, status.st_ino);
    if (const auto first = first_names_.find(identity); first != first_names_.end()) {
      entry.set_type(v1::FileInfo::HARD_LINK);
      entry.set_link_target(first->second);
      entry.clear_size_bytes();
      return true;
    }
    if (first_names_bytes_ < kMaxLinkTableBytes) {
      first_names_.emplace(identity, entry.name());
      first_names_bytes_ += entry.name().size() + kLinkTableOverheadBytes;
    }
    return false;
  }

  // An entry promises a size. A small file is read first, so that its promise always holds. A large
  // one is cut at the size that it had, and fails the copy if it falls short of it.
  Status SendFile(int file, v1::FileInfo entry, const std::string& path) {
    uint64_t left = entry.size_bytes();
    if (left <= kChunkBytes) {
      ASSIGN_OR_RETURN(const std::string content, ReadWhole(file, left, path));
      entry.set_size_bytes(content.size());
      RETURN_IF_ERROR(SendEntry(std::move(entry)));
      for (size_t offset = 0; offset < content.size(); offset += kChunkBytes) {
        RETURN_IF_ERROR(SendData(content.substr(offset, kChunkBytes)));
      }
      return OkStatus();
    }
    RETURN_IF_ERROR(SendEntry(std::move(entry)));
    while (left > 0) {
      ASSIGN_OR_RETURN(std::string data, ReadUpTo(file, std::min(left, kChunkBytes), path));
      if (data.empty()) {
        return absl::AbortedError(
            Cat(Quoted(path), " shrank while it was read; copy it when nothing is writing to it"));
      }
      left -= data.size();
      RETURN_IF_ERROR(SendData(std::move(data)));
    }
    return OkStatus();
  }

  Status SendEntry(v1::FileInfo entry) {
    *chunk_.add_items()->mutable_entry() = std::move(entry);
    return SendIfFull();
  }

  Status SendData(std::string data) {
    chunk_.add_items()->set_data(std::move(data));
    return SendIfFull();
  }

  Status SendIfFull() {
    constexpr size_t kItemFramingBytes = 4;
    chunk_bytes_ += chunk_.items().rbegin()->ByteSizeLong() + kItemFramingBytes;
    if (chunk_bytes_ < kChunkBytes) return OkStatus();
    RETURN_IF_ERROR(sink_(chunk_));
    chunk_.Clear();
    chunk_bytes_ = 0;
    return OkStatus();
  }

  const std::string& root_;
  const Sink& sink_;
  const Filter& skips_;
  std::vector<Level> levels_;
  v1::TreeChunk chunk_;
  size_t chunk_bytes_ = 0;
  // Of the files that have several names.
  std::map<std::pair<dev_t, ino_t>, std::string> first_names_;
  size_t first_names_bytes_ = 0;
};

}  // namespace

Status ReadTree(const std::string& path, const Sink& sink, const Filter& skips) {
  if (path.find('\0') != std::string::npos) return PathError("read", path, EINVAL);
  return TreeReader(path, sink, skips).Run();
}

}  // namespace snapvm::filetree
