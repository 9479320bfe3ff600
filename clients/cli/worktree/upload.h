// Sends chosen files to a directory in a guest, as one step.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "clients/cli/worktree/local_files.h"
#include "snapvm/client.h"

namespace snapvm::cli::worktree {

// Makes a tree in transit. Names start at its root, and their parents are added as needed.
class TreeSender {
 public:
  using Send = std::function<Status(const v1::TreeChunk&)>;

  // Files are hashed in `format`.
  TreeSender(std::string format, Send send);

  Status AddDirectory(const std::string& name);
  Status AddText(const std::string& name, std::string_view content);
  // Keeps its time and permissions. Returns the hash of the very bytes that were sent.
  StatusOr<Entry> AddFile(const std::string& name, const LocalFile& file);
  Status AddFile(const std::string& name, const std::string& path);
  Status Flush();

 private:
  Status AddEntry(const std::string& name, v1::FileInfo::Type type, v1::FileInfo entry);
  Status AddData(std::string_view data);

  const std::string format_;
  const Send send_;
  std::set<std::string> directories_;
  v1::TreeChunk chunk_;
  size_t chunk_bytes_ = 0;
};

// Merges what `fill` adds into `directory`, as kGuestUser.
Status Upload(const Client& client, const std::string& session, const std::string& directory,
              const std::string& format, const std::function<Status(TreeSender&)>& fill,
              const std::function<void(uint64_t bytes)>& on_progress = nullptr);

}  // namespace snapvm::cli::worktree
