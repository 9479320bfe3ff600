#include "clients/cli/worktree/upload.h"

#include "base/units.h"
#include "clients/cli/worktree/copy_in.h"
#include "clients/cpp/streams.h"

namespace snapvm::cli::worktree {
namespace {

constexpr size_t kSendBytes = 256 * kKiB;

}  // namespace

TreeSender::TreeSender(std::string format, Send send)
    : format_(std::move(format)), send_(std::move(send)) {
  v1::FileInfo& root = *chunk_.add_items()->mutable_entry();
  root.set_type(v1::FileInfo::DIRECTORY);
  root.set_mode(0755);
}

Status TreeSender::AddDirectory(const std::string& name) {
  if (!directories_.insert(name).second) return OkStatus();
  v1::FileInfo entry;
  entry.set_mode(0755);
  return AddEntry(name, v1::FileInfo::DIRECTORY, std::move(entry));
}

Status TreeSender::AddText(const std::string& name, std::string_view content) {
  v1::FileInfo entry;
  entry.set_mode(0644);
  entry.set_size_bytes(content.size());
  RETURN_IF_ERROR(AddEntry(name, v1::FileInfo::REGULAR, std::move(entry)));
  return AddData(content);
}

StatusOr<Entry> TreeSender::AddFile(const std::string& name, const LocalFile& file) {
  v1::FileInfo entry;
  entry.set_mode(file.status().st_mode & ACCESSPERMS);
  entry.mutable_modify_time()->set_seconds(file.status().st_mtim.tv_sec);
  entry.mutable_modify_time()->set_nanos(file.status().st_mtim.tv_nsec);
  if (file.mode() == Entry::kLink) {
    entry.set_link_target(file.link_target());
    RETURN_IF_ERROR(AddEntry(name, v1::FileInfo::SYMLINK, std::move(entry)));
    return file.Hash(format_);
  }
  entry.set_size_bytes(file.size_bytes());
  RETURN_IF_ERROR(AddEntry(name, v1::FileInfo::REGULAR, std::move(entry)));
  BlobHasher hasher(format_, file.size_bytes());
  RETURN_IF_ERROR(file.Read([&](std::string_view piece) {
    hasher.Add(piece);
    return AddData(piece);
  }));
  return Entry{file.mode(), hasher.Finish()};
}

Status TreeSender::AddFile(const std::string& name, const std::string& path) {
  ASSIGN_OR_RETURN(const LocalFile file, LocalFile::Open(path));
  return AddFile(name, file).status();
}

Status TreeSender::AddEntry(const std::string& name, v1::FileInfo::Type type, v1::FileInfo entry) {
  if (const size_t slash = name.rfind('/'); slash != std::string::npos) {
    RETURN_IF_ERROR(AddDirectory(name.substr(0, slash)));
  }
  entry.set_name(name);
  entry.set_type(type);
  chunk_bytes_ += entry.ByteSizeLong();
  *chunk_.add_items()->mutable_entry() = std::move(entry);
  return chunk_bytes_ < kSendBytes ? OkStatus() : Flush();
}

Status TreeSender::AddData(std::string_view data) {
  for (size_t offset = 0; offset < data.size(); offset += kSendBytes) {
    const std::string_view piece = data.substr(offset, kSendBytes);
    chunk_.add_items()->set_data(std::string(piece));
    chunk_bytes_ += piece.size();
    if (chunk_bytes_ >= kSendBytes) RETURN_IF_ERROR(Flush());
  }
  return OkStatus();
}

Status TreeSender::Flush() {
  if (chunk_.items().empty()) return OkStatus();
  RETURN_IF_ERROR(send_(chunk_));
  chunk_.Clear();
  chunk_bytes_ = 0;
  return OkStatus();
}

Status Upload(const Client& client, const std::string& session, const std::string& directory,
              const std::string& format, const std::function<Status(TreeSender&)>& fill,
              const std::function<void(uint64_t bytes)>& on_progress) {
  using Call = sdk::Upload<v1::CopyInRequest, v1::FileChange>;
  v1::CopyInRequest::Start start;
  start.set_session(session);
  start.mutable_destination()->set_path(directory);
  start.mutable_destination()->set_user(kGuestUser);
  ASSIGN_OR_RETURN(Call call, Call::Open(*client.transport(), "FileService/CopyIn", start));
  uint64_t bytes = 0;
  TreeSender sender(format, [&](const v1::TreeChunk& chunk) {
    for (const v1::TreeChunk::Item& item : chunk.items()) bytes += item.data().size();
    if (on_progress) on_progress(bytes);
    v1::CopyInRequest request;
    *request.mutable_chunk() = chunk;
    return call.Send(request);
  });
  RETURN_IF_ERROR(fill(sender));
  RETURN_IF_ERROR(sender.Flush());
  return call.Finish().status();
}

}  // namespace snapvm::cli::worktree
