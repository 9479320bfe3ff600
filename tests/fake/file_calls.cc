// Agent: the calls on files. Each takes effect at one instant.
#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "tests/fake/agent.h"
#include "tests/fake/files.h"

namespace snapvm::fake {
namespace {

constexpr size_t kPieceBytes = 256 * kKiB;
constexpr int kMaxListedFiles = 1000;

using Inputs = std::vector<guest::v1::Input>;
using Replies = std::vector<guest::v1::Reply>;

StatusOr<Inputs> ReceiveUntilFinish(guest::Call& call) {
  for (Inputs inputs;;) {
    ASSIGN_OR_RETURN(guest::v1::Input input, call.Receive());
    if (input.finish()) return inputs;
    inputs.push_back(std::move(input));
  }
}

Status Stat(Files& files, const std::string& path, guest::v1::Reply& result) {
  ASSIGN_OR_RETURN(const File* const file, Find(files, path, "look up"));
  const std::string name = std::filesystem::path(path).filename();
  *result.add_files() = Describe(*file, name.empty() ? path : name);
  return OkStatus();
}

Status ListPage(Files& files, const std::string& path, const guest::v1::List& request,
                guest::v1::Reply& page) {
  ASSIGN_OR_RETURN(const std::vector<v1::FileInfo> entries, List(files, path));
  const uint32_t limit = std::min<uint32_t>(request.limit() - 1, kMaxListedFiles - 1) + 1;
  for (const v1::FileInfo& entry : entries) {
    if (entry.name() <= request.after()) continue;
    page.set_more(static_cast<uint32_t>(page.files_size()) == limit);
    if (!page.more()) *page.add_files() = entry;
  }
  return OkStatus();
}

Status Read(Files& files, const std::string& path, const guest::v1::Read& request,
            Replies& replies) {
  ASSIGN_OR_RETURN(const File* const file, FindRegular(files, path, "read"));
  std::string_view content = file->content;
  content.remove_prefix(std::min<uint64_t>(content.size(), request.offset()));
  if (request.limit_bytes() != 0) content = content.substr(0, request.limit_bytes());
  for (size_t at = 0; at < content.size(); at += kPieceBytes) {
    replies.emplace_back().set_data(std::string(content.substr(at, kPieceBytes)));
  }
  return OkStatus();
}

Status Write(Files& files, const std::string& path, const guest::v1::Write& request,
             const Inputs& inputs) {
  ASSIGN_OR_RETURN(File* const file, OpenForWriting(files, path));
  if (request.has_mode()) file->mode = request.mode();
  file->content.clear();
  for (const guest::v1::Input& input : inputs) file->content += input.data();
  return OkStatus();
}

Status CopyIn(Files& files, std::string root, const std::string& name_in_directory,
              const Inputs& inputs) {
  if (files.contains(root) && files[root].directory) root = Absolute(root, name_in_directory);
  File* file = nullptr;
  for (const guest::v1::Input& input : inputs) {
    for (const v1::TreeChunk::Item& item : input.tree().items()) {
      if (!item.has_entry()) {
        if (file == nullptr) return Unsupported("a malformed tree");
        file->content += item.data();
        continue;
      }
      const v1::FileInfo& entry = item.entry();
      const std::string path = Absolute(root, entry.name());
      if (entry.type() == v1::FileInfo::DIRECTORY) {
        RETURN_IF_ERROR(MakeDirectory(files, path, entry.mode()));
      } else if (entry.type() == v1::FileInfo::REGULAR) {
        ASSIGN_OR_RETURN(file, OpenForWriting(files, path));
        *file = {.mode = entry.mode(), .modify_seconds = entry.modify_time().seconds()};
      } else {
        return Unsupported("links and special files");
      }
    }
  }
  return OkStatus();
}

Status CopyOut(Files& files, const std::string& root, Replies& replies) {
  RETURN_IF_ERROR(Find(files, root, "read").status());
  const auto add_item = [&] { return replies.emplace_back().mutable_tree()->add_items(); };
  for (const std::string& path : Tree(files, root)) {
    const File& file = files[path];
    const std::string name = std::filesystem::path(path).lexically_relative(root);
    *add_item()->mutable_entry() = Describe(file, path == root ? "" : name);
    for (size_t at = 0; at < file.content.size(); at += kPieceBytes) {
      add_item()->set_data(file.content.substr(at, kPieceBytes));
    }
  }
  return OkStatus();
}

StatusOr<v1::GuestPath> SubjectOf(const guest::v1::Request& request) {
  if (request.has_stat()) return request.stat().file();
  if (request.has_list()) return request.list().directory();
  if (request.has_read()) return request.read().file();
  if (request.has_write()) return request.write().file();
  if (request.has_make_directory()) return request.make_directory().directory();
  if (request.has_move()) return request.move().source();
  if (request.has_remove()) return request.remove().file();
  if (request.has_copy_in()) return request.copy_in().destination();
  if (request.has_copy_out()) return request.copy_out().source();
  return Unsupported(Cat("the call ", request.ShortDebugString()));
}

}  // namespace

Status Agent::ServeFileCall(const Request& request, Call& call) {
  ASSIGN_OR_RETURN(const v1::GuestPath subject, SubjectOf(request));
  if (!subject.user().empty() && subject.user() != "root") {
    return Error(v1::USER_NOT_FOUND, "the fake VM has no user but root");
  }
  Inputs inputs;
  if (request.has_write() || request.has_copy_in()) {
    ASSIGN_OR_RETURN(inputs, ReceiveUntilFinish(call));
  }

  Replies replies;
  const auto serve = [&](Files& files, const std::string& directory) {
    const std::string path = Absolute(directory, subject.path());
    switch (request.call_case()) {
      case Request::kStat:
        return Stat(files, path, call.result());
      case Request::kList:
        return ListPage(files, path, request.list(), call.result());
      case Request::kRead:
        return Read(files, path, request.read(), replies);
      case Request::kWrite:
        return Write(files, path, request.write(), inputs);
      case Request::kMakeDirectory:
        return MakeDirectory(
            files, path,
            request.make_directory().has_mode() ? request.make_directory().mode() : 0755);
      case Request::kMove:
        return Move(files, path, Absolute(directory, request.move().destination()));
      case Request::kRemove:
        return Remove(files, path, request.remove().recursive());
      case Request::kCopyIn:
        return CopyIn(files, path, request.copy_in().name_in_directory(), inputs);
      default:
        return CopyOut(files, path, replies);
    }
  };
  {
    MutexLock lock(mutex_);
    RETURN_IF_ERROR(Await(lock));
    changed_.notify_all();
    RETURN_IF_ERROR(serve(state_.files, directory_));
  }
  for (const guest::v1::Reply& reply : replies) RETURN_IF_ERROR(call.Send(reply));
  return OkStatus();
}

}  // namespace snapvm::fake
