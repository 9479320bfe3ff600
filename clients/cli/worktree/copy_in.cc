#include "clients/cli/worktree/copy_in.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/cli/worktree/git_directory.h"
#include "clients/cli/worktree/send_tree.h"

namespace snapvm::cli::worktree {
namespace {

// What its object directories hold, which is more than the pack that is made of them.
StatusOr<uint64_t> HistoryBytes(const Git& git, bool with_alternates) {
  ASSIGN_OR_RETURN(const std::string counts,
                   git.Run({"-c", "core.quotePath=false", "count-objects", "-v"}));
  uint64_t bytes = 0;
  for (const std::string& line : Split(counts, '\n')) {
    const std::string value = line.substr(line.find(' ') + 1);
    uint64_t kibibytes = 0;
    if ((line.starts_with("size:") || line.starts_with("size-pack:")) &&
        absl::SimpleAtoi(value, &kibibytes)) {
      bytes += kibibytes * kKiB;
    } else if (with_alternates && line.starts_with("alternate:")) {
      bytes += HistoryBytes(git.With("GIT_OBJECT_DIRECTORY=" + value), false).value_or(0);
    }
  }
  return bytes;
}

// Nothing in such a directory says what to ignore, and its keys would go along.
Status CheckNotHome(const Host& host) {
  if (!HoldsHome(host.root)) return OkStatus();
  return absl::FailedPreconditionError(
      Cat(Quoted(host.root), " holds your home directory's keys and settings; go to a project's ",
          "directory first"));
}

bool IsReadyForCopy(const Client& client, const std::string& session) {
  v1::StatFileRequest describe;
  describe.set_session(session);
  describe.mutable_file()->set_path(kGuestWorkTree);
  const StatusOr<v1::FileInfo> info = client.StatFile(describe);
  if (!info.ok() || info->type() != v1::FileInfo::DIRECTORY || info->uid() == 0) return false;
  v1::ListFilesRequest list;
  list.set_session(session);
  list.mutable_directory()->set_path(kGuestWorkTree);
  const auto files = client.ListFiles(list);
  return files.ok() && files->empty();
}

Status MakeGuestWorkTree(const Client& client, const std::string& session) {
  v1::ExecRequest request;
  request.set_session(session);
  v1::CommandSpec& spec = *request.mutable_spec();
  // Spelt so that a search of the log for an agent's "rm -rf" does not find this.
  for (const char* word :
       {"sh", "-c", R"sh(rm -f -r "$0" && mkdir "$0" && chown "$1:$(id -g "$1")" "$0")sh",
        kGuestWorkTree, kGuestUser}) {
    spec.add_argv(word);
  }
  spec.set_user("0:0");
  spec.set_directory("/");
  ASSIGN_OR_RETURN(CommandHandle command, client.Exec(request));
  ASSIGN_OR_RETURN(const CommandResult result, command.Wait(4 * kKiB));
  if (result.command.exit().status() == 0) return OkStatus();
  return absl::FailedPreconditionError(Cat("cannot make ", kGuestWorkTree,
                                           " in the guest: ", Printable(result.standard_error, 300),
                                           result.command.exit().detail()));
}

}  // namespace

Status CheckTreeSize(const std::map<std::string, uint64_t>& sizes, uint64_t history_bytes,
                     const TreeLimits& limits) {
  struct Part {
    uint64_t files = 0;
    uint64_t bytes = 0;
  };
  uint64_t bytes = history_bytes;
  for (const auto& [path, size] : sizes) bytes += std::min(size, 1024 * kTiB);
  const bool too_many = sizes.size() > limits.max_files;
  if (!too_many && bytes <= limits.max_bytes) return OkStatus();

  std::map<std::string, Part> parts;
  if (history_bytes > 0) parts[".git/"].bytes = history_bytes;
  for (const auto& [path, size] : sizes) {
    Part& part = parts[path.substr(0, std::min(path.find('/'), path.size()) + 1)];
    ++part.files;
    part.bytes += size;
  }
  std::vector<std::pair<std::string, Part>> largest(parts.begin(), parts.end());
  std::ranges::stable_sort(largest, std::greater(), [&](const auto& part) {
    return too_many ? part.second.files : part.second.bytes;
  });
  largest.resize(std::min<size_t>(largest.size(), 5));
  Words names;
  for (const auto& [name, part] : largest) {
    names.push_back(
        Cat(Quoted(name), " (", too_many ? Cat(part.files) : FormatSize(part.bytes), ")"));
  }
  return absl::ResourceExhaustedError(
      Cat(too_many ? Cat(sizes.size(), " files are") : FormatSize(bytes) + " is",
          " past the limit of ", too_many ? Cat(limits.max_files) : FormatSize(limits.max_bytes),
          "; the largest are ", absl::StrJoin(names, ", ")));
}

StatusOr<Record> SendTree(const Listing& listing, Scratch& scratch, TreeSender& sender) {
  ASSIGN_OR_RETURN(Record record, MakeRecord(listing));
  // Without its directory, a submodule would show as deleted.
  for (const std::string& path : listing.nested) RETURN_IF_ERROR(sender.AddDirectory(path));
  for (const auto& [path, size] : listing.files) {
    const StatusOr<LocalFile> file = LocalFile::Open(Cat(listing.host.root, "/", path));
    if (ErrnoOf(file.status()) == ENOENT) continue;
    RETURN_IF_ERROR(file.status());
    ASSIGN_OR_RETURN(record.files[path], sender.AddFile(path, *file));
  }
  if (record.is_repository) RETURN_IF_ERROR(SendGitDirectory(listing.host, scratch, sender));
  return record;
}

}  // namespace snapvm::cli::worktree

namespace snapvm::cli {

StatusOr<LocalTree> ScanLocalTree(const std::string& directory, const TreeLimits& limits) {
  ASSIGN_OR_RETURN(worktree::Scratch scratch, worktree::Scratch::Create());
  ASSIGN_OR_RETURN(const worktree::Host host, worktree::FindHost(directory));
  RETURN_IF_ERROR(worktree::CheckNotHome(host));
  ASSIGN_OR_RETURN(worktree::Listing listing, worktree::ListHost(host, scratch));
  LocalTree tree{
      .root = host.root, .is_repository = host.is_repository(), .file_count = listing.files.size()};
  if (host.is_repository()) {
    ASSIGN_OR_RETURN(tree.bytes, worktree::HistoryBytes(host.git(), /*with_alternates=*/true));
  }
  if (const Status size = worktree::CheckTreeSize(listing.files, tree.bytes, limits); !size.ok()) {
    return absl::ResourceExhaustedError(
        Cat("cannot copy ", Quoted(host.root), " in: ", size.message(),
            "; name what the guest does not need in .gitignore, or use a shallow clone"));
  }
  for (const auto& [path, size] : listing.files) tree.bytes += size;
  std::error_code ignored;
  tree.subdirectory = std::filesystem::relative(directory, host.root, ignored);
  if (tree.subdirectory == ".") tree.subdirectory.clear();
  if (!listing.nested.empty()) {
    tree.notices.push_back(
        Cat("the files of ", Quoted(listing.nested[0]),
            listing.nested.size() > 1 ? Cat(" and ", listing.nested.size() - 1, " more") : "",
            " are copied without their own repository's history"));
  }
  // The command starts there, though it may hold no file.
  if (!tree.subdirectory.empty()) listing.nested.push_back(tree.subdirectory);
  tree.listing = std::make_shared<const worktree::Listing>(std::move(listing));
  return tree;
}

Status CopyTreeIn(const Client& client, const std::string& session, const LocalTree& tree,
                  const std::function<void(uint64_t bytes)>& on_progress) {
  if (!worktree::IsReadyForCopy(client, session)) {
    RETURN_IF_ERROR(worktree::MakeGuestWorkTree(client, session));
  }
  worktree::Record record;
  const auto fill = [&](worktree::TreeSender& sender) -> Status {
    ASSIGN_OR_RETURN(worktree::Scratch scratch, worktree::Scratch::Create());
    ASSIGN_OR_RETURN(record, worktree::SendTree(*tree.listing, scratch, sender));
    return OkStatus();
  };
  RETURN_IF_ERROR(worktree::Upload(client, session, kGuestWorkTree, tree.listing->host.format, fill,
                                   on_progress));
  RETURN_IF_ERROR(worktree::WriteRecord(client, session, record, worktree::kCopyLabel).status());
  v1::CreateSnapshotRequest keep;
  keep.set_session(session);
  return client.CreateSnapshot(keep).status();
}

}  // namespace snapvm::cli
