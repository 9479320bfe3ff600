// Trees of files in transit: from a file system into v1::TreeChunk messages, and back. The guest's
// agent and the SDK share it, one at each end of a copy. Failures are ErrnoError statuses that name
// the path.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/status.h"
#include "snapvm/v1/file.pb.h"

namespace snapvm::filetree {

// Sends the file, link or directory at `path`, in chunks of at most 1 MiB, following no link below
// the root. Sockets and devices are sent as entries, which a Writer skips. An error from `sink`
// ends the walk. An entry that `skips` is left out, with all below it.
Status ReadTree(
    const std::string& path, const std::function<Status(const v1::TreeChunk&)>& sink,
    const std::function<bool(const std::string& name, bool is_directory)>& skips = nullptr);

struct WriteOptions {
  // If this is set and the destination is a directory, the root goes inside it under this name.
  std::string name_in_directory;
  // Whether set-user-id and set-group-id bits are kept. Not for a tree that a guest sent.
  bool keep_set_id_bits = false;
  // Is told the name of each entry that is skipped.
  std::function<void(const v1::FileInfo&)> on_skipped;
};

// Rebuilds a tree from chunks that are not trusted: whatever names and links they hold, nothing is
// made, changed or linked to outside the destination. Parents of the destination are made. Each
// file appears whole or not at all. Modes, links and times are kept; owners are not.
class Writer {
 public:
  static std::unique_ptr<Writer> Create(std::string destination, WriteOptions options);

  // Without Finish, drops the file that was being written.
  virtual ~Writer() = default;

  // INVALID_ARGUMENT if the chunks are not a well-formed tree.
  virtual Status Add(const v1::TreeChunk& chunk) = 0;

  // Checks that the tree is whole, and gives directories their modes and times.
  virtual Status Finish() = 0;
};

}  // namespace snapvm::filetree
