#include "server/api/restore_guest.h"

#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "server/core/locks.h"
#include "server/machine/file_steps.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kMaxMountTableBytes = 4 * kMiB;
constexpr size_t kRestoreChunkBytes = 256 * kKiB;

v1::GuestPath AsSuperuser(const std::string& path) {
  v1::GuestPath file;
  file.set_path(path);
  file.set_user("0:0");
  return file;
}

// Sends a tree's entries, with their content as it comes.
class TreeSender {
 public:
  TreeSender(std::span<const RestorePlan::Entry> entries, const PayloadSink& send)
      : entries_(entries), send_(send) {}

  Status AddContent(std::string_view data) {
    while (!data.empty()) {
      RETURN_IF_ERROR(SkipToContent());
      const size_t size = std::min({data.size(), bytes_due_, kRestoreChunkBytes});
      if (size == 0) return absl::InternalError("a tree has more content than its files");
      input_.mutable_tree()->add_items()->set_data(data.data(), size);
      data.remove_prefix(size);
      bytes_due_ -= size;
      RETURN_IF_ERROR(Added(size));
    }
    return OkStatus();
  }

  Status Finish() {
    RETURN_IF_ERROR(SkipToContent());
    return input_.has_tree() ? send_(input_) : OkStatus();
  }

 private:
  Status SkipToContent() {
    for (; bytes_due_ == 0 && !entries_.empty(); entries_ = entries_.subspan(1)) {
      const v1::FileInfo& info = entries_.front().info;
      *input_.mutable_tree()->add_items()->mutable_entry() = info;
      if (info.type() == v1::FileInfo::REGULAR) bytes_due_ = info.size_bytes();
      RETURN_IF_ERROR(Added(info.ByteSizeLong()));
    }
    return OkStatus();
  }

  Status Added(size_t bytes) {
    constexpr size_t kFramingBytes = 8;
    chunk_bytes_ += bytes + kFramingBytes;
    if (chunk_bytes_ < kRestoreChunkBytes) return OkStatus();
    chunk_bytes_ = 0;
    return send_(std::exchange(input_, {}));
  }

  std::span<const RestorePlan::Entry> entries_;
  const PayloadSink& send_;
  agent::Input input_;
  size_t chunk_bytes_ = 0;
  size_t bytes_due_ = 0;
};

}  // namespace

StatusOr<FrozenGuest> FrozenGuest::Freeze(Guest& guest, const vmm::Cancelled& cancelled) {
  agent::Request request;
  request.mutable_freeze();
  ASSIGN_OR_RETURN(vmm::AgentCall call, guest.StartCall(request));
  RETURN_IF_ERROR(call.Receive(After(kMaxWait), cancelled).status());
  return FrozenGuest(guest, std::move(call));
}

Status FrozenGuest::CheckOnDisk(const std::string& path) {
  agent::Request request;
  *request.mutable_read()->mutable_file() = AsSuperuser("/proc/self/mounts");
  ASSIGN_OR_RETURN(vmm::AgentCall call, guest_.StartCall(request));
  std::string table;
  const Deadline deadline = After(kMaxWait);
  for (bool done = false; !done;) {
    ASSIGN_OR_RETURN(const agent::Reply reply, call.Receive(deadline));
    table += reply.data();
    if (table.size() > kMaxMountTableBytes) {
      return Error(v1::LIMIT_EXCEEDED, "the guest has too many mounts to restore files in it");
    }
    done = reply.done();
  }
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ');
    if (fields.size() < 2 || fields[1] == "/") continue;
    const std::string mount = absl::StrReplaceAll(
        fields[1], {{"\\040", " "}, {"\\011", "\t"}, {"\\012", "\n"}, {"\\134", "\\"}});
    if (!IsWithin(path, mount) && !IsWithin(mount, path)) continue;
    return Error(
        v1::INVALID_REQUEST,
        Cat(Quoted(path), " cannot be restored by itself: the guest has mounted a file ",
            "system on ", Quoted(mount), "; give another path, or rewind the whole session"));
  }
  return OkStatus();
}

StatusOr<std::optional<v1::FileInfo>> FrozenGuest::Describe(const std::string& path) {
  agent::Request request;
  *request.mutable_stat()->mutable_file() = AsSuperuser(path);
  const StatusOr<agent::Reply> reply = guest_.Call(request, After(kMaxWait));
  if (ReasonOf(reply.status()) == v1::FILE_NOT_FOUND) return std::nullopt;
  RETURN_IF_ERROR(reply.status());
  if (reply->files_size() != 1) return Error(v1::GUEST_ERROR, "the guest described no file");
  return reply->files(0);
}

Status FrozenGuest::Apply(const RestorePlan& plan, const ContentReader& read) {
  for (const std::string& path : plan.removals()) RETURN_IF_ERROR(Remove(path));
  Status status = plan.ForEachCopy([&](const RestorePlan::Copy& copy) {
    return copy.name_to_move.empty() ? Send(copy, "/", read) : SendAndMove(copy, read);
  });
  if (const RestorePlan::Copy last = plan.LastCopy(); !last.entries.empty()) {
    status.Update(Send(last, "/", read));
  }
  return status;
}

Status FrozenGuest::Remove(const std::string& path) {
  agent::Request request;
  *request.mutable_remove()->mutable_file() = AsSuperuser(path);
  request.mutable_remove()->set_recursive(true);
  return guest_.Call(request, After(kMaxWait)).status();
}

Status FrozenGuest::Send(const RestorePlan::Copy& copy, const std::string& destination,
                         const ContentReader& read) {
  std::vector<uint32_t> inodes;
  uint64_t total_bytes = 0;
  for (const auto& [info, inode] : copy.entries) {
    if (info.type() != v1::FileInfo::REGULAR || info.size_bytes() == 0) continue;
    inodes.push_back(inode);
    total_bytes += info.size_bytes();
  }
  agent::Request request;
  request.mutable_copy_in()->mutable_destination()->set_path(destination);
  request.mutable_copy_in()->mutable_destination()->set_user(copy.user);
  return SendToGuest(guest_, request, [&](const PayloadSink& send) {
    TreeSender tree(copy.entries, send);
    const auto take = [&](std::string& data) { return tree.AddContent(data); };
    if (!inodes.empty()) RETURN_IF_ERROR(read(inodes, total_bytes, take));
    return tree.Finish();
  });
}

Status FrozenGuest::SendAndMove(const RestorePlan::Copy& copy, const ContentReader& read) {
  const std::string temporary = Cat("/.snapvm-", Hex(RandomBytes(8)));
  agent::Request request;
  *request.mutable_make_directory()->mutable_directory() = AsSuperuser(temporary);
  request.mutable_make_directory()->set_mode(0777);
  RETURN_IF_ERROR(guest_.Call(request, After(kMaxWait)).status());
  Status status = Send(copy, temporary, read);
  if (status.ok()) {
    *request.mutable_move()->mutable_source() = AsSuperuser(Cat(temporary, "/", copy.name_to_move));
    request.mutable_move()->set_destination("/" + copy.name_to_move);
    status = guest_.Call(request, After(kMaxWait)).status();
  }
  status.Update(Remove(temporary));
  return status;
}

}  // namespace snapvm::server
