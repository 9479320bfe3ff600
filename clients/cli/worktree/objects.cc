#include "clients/cli/worktree/objects.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::cli::worktree {
namespace {

constexpr char kScratchIdentity[] = "snapvm <snapvm@localhost> 0 +0000";

}  // namespace

StatusOr<Objects> Objects::Create(const Host& host, Words alternates, Scratch& scratch) {
  Objects objects(scratch.NewPath("objects"), host.format);
  if (host.is_repository()) {
    alternates.push_back(host.common_directory + "/objects");
    ASSIGN_OR_RETURN(const std::string shallow, ReadIfThere(host.common_directory + "/shallow"));
    if (!shallow.empty()) RETURN_IF_ERROR(WriteLocalFile(objects.directory_ + "/shallow", shallow));
    ASSIGN_OR_RETURN(objects.conflict_style_,
                     host.git().LineIfAny({"config", "merge.conflictStyle"}));
  }
  RETURN_IF_ERROR(MakeBareRepository(objects.directory_, host.format, alternates));
  return objects;
}

StatusOr<Git> Objects::Flush() {
  const Git git = Git::Isolated(directory_);
  if (const Fd blobs = std::move(pending_); blobs.valid()) {
    RETURN_IF_ERROR(git.Stream({"fast-import", "--quiet", "--depth=0"}, blobs.get(), -1));
  }
  return git;
}

StatusOr<std::string> Objects::Run(const Words& arguments, std::string_view input) {
  ASSIGN_OR_RETURN(const Git git, Flush());
  return git.Line(arguments, input);
}

StatusOr<std::string> Objects::AddBlob(uint64_t size_bytes, const Source& source) {
  if (!pending_.valid()) {
    ASSIGN_OR_RETURN(pending_, MakeScratchFile(directory_));
  }
  const off_t start = lseek(pending_.get(), 0, SEEK_CUR);
  BlobHasher hasher(format_, size_bytes);
  uint64_t left = size_bytes;
  const Status wrong_size = absl::DataLossError("it is not of the size that was stated");
  Status status = WriteAll(pending_.get(), Cat("blob\ndata ", size_bytes, "\n"));
  status.Update(source([&](std::string_view piece) {
    if (piece.size() > left) return Status(wrong_size);
    left -= piece.size();
    hasher.Add(piece);
    return Annotate(WriteAll(pending_.get(), piece), "cannot write a scratch file (see TMPDIR)");
  }));
  if (left > 0) status.Update(wrong_size);
  if (status.ok()) return hasher.Finish();
  // Otherwise the next blob's bytes would be read as commands.
  if (ftruncate(pending_.get(), start) != 0 || lseek(pending_.get(), start, SEEK_SET) < 0) {
    pending_.Reset();
  }
  return status;
}

StatusOr<Entry> Objects::AddFile(const std::string& path) {
  ASSIGN_OR_RETURN(const LocalFile file, LocalFile::Open(path));
  ASSIGN_OR_RETURN(std::string id,
                   AddBlob(file.size_bytes(), [&](const Sink& sink) { return file.Read(sink); }));
  return Entry{file.mode(), std::move(id)};
}

Status Objects::ReadBlobs(
    const Tree& tree,
    const std::function<Status(const std::string& path, const Source& source)>& take) {
  const Words ids = IdsOf(tree);
  if (ids.empty()) return OkStatus();
  ASSIGN_OR_RETURN(const Git git, Flush());
  ASSIGN_OR_RETURN(const Fd input, MakeMemoryFile("ids", absl::StrJoin(ids, "\n")));
  ASSIGN_OR_RETURN(const Fd output, MakeScratchFile(directory_));
  RETURN_IF_ERROR(
      git.Stream({"cat-file", "--batch=%(objectsize)", "--buffer"}, input.get(), output.get()));
  uint64_t offset = 0;
  for (const auto& [path, entry] : tree) {
    if (!entry.exists()) continue;
    char heading[24] = {};
    uint64_t size = 0;
    const ssize_t got = std::max<ssize_t>(0, pread(output.get(), heading, 23, offset));
    const auto [end, error] = std::from_chars(heading, heading + got, size);
    if (error != std::errc() || *end != '\n') {
      return absl::DataLossError(Cat("the content of ", Quoted(path), " is missing"));
    }
    offset += end + 1 - heading;
    RETURN_IF_ERROR(take(path, [&](const Sink& sink) -> Status {
      std::string piece;
      for (uint64_t done = 0; done < size; done += piece.size()) {
        piece.resize(std::min(size - done, 256 * kKiB));
        RETURN_IF_ERROR(Workspace::CheckNoSignal());
        RETURN_IF_ERROR(ReadExactlyAt(output.get(), piece, offset + done));
        RETURN_IF_ERROR(sink(piece));
      }
      return OkStatus();
    }));
    offset += size + 1;
  }
  return OkStatus();
}

StatusOr<std::string> Objects::ReadBlob(const std::string& id) {
  std::string content;
  RETURN_IF_ERROR(ReadBlobs({{id, {Entry::kFile, id}}}, [&](const auto&, const Source& source) {
    return source([&](std::string_view piece) {
      content += piece;
      return content.size() <= 16 * kMiB ? OkStatus()
                                         : absl::ResourceExhaustedError("it is over 16 MiB");
    });
  }));
  return content;
}

StatusOr<std::set<std::string>> Objects::FindMissing(const Words& ids) {
  std::set<std::string> missing;
  if (ids.empty()) return missing;
  ASSIGN_OR_RETURN(
      const std::string lines,
      Run({"cat-file", "--batch-check=%(objectname)", "--buffer"}, absl::StrJoin(ids, "\n")));
  for (const std::string& line : Split(lines, '\n')) {
    if (line.ends_with(" missing")) missing.insert(line.substr(0, line.find(' ')));
  }
  return missing;
}

StatusOr<bool> Objects::HasCommit(const std::string& id) {
  if (id.empty()) return false;
  ASSIGN_OR_RETURN(const std::string type, Run({"cat-file", "--batch-check=%(objecttype)"}, id));
  return type == "commit";
}

StatusOr<bool> Objects::IsAncestor(const std::string& commit, const std::string& of) {
  if (commit == of) return !commit.empty();
  for (const std::string& id : {commit, of}) {
    ASSIGN_OR_RETURN(const bool present, HasCommit(id));
    if (!present) return false;
  }
  ASSIGN_OR_RETURN(const Git::Result result,
                   Git::Isolated(directory_).Try({"merge-base", "--is-ancestor", commit, of}));
  return result.status == 0;
}

StatusOr<std::string> Objects::TreeOf(const std::string& id) {
  return id.empty() ? Run({"mktree"}) : Run({"rev-parse", "--verify", id + "^{tree}"});
}

StatusOr<std::string> Objects::WriteTree(const Tree& changes, const std::string& onto) {
  RETURN_IF_ERROR(Run({"read-tree", onto.empty() ? "--empty" : onto}).status());
  RETURN_IF_ERROR(
      Run({"update-index", "-z", "--index-info"}, IndexInfo(format_, changes)).status());
  return Run({"write-tree", "--missing-ok"});
}

StatusOr<std::string> Objects::WriteCommit(const std::string& tree, const Words& parents,
                                           const std::string& identity,
                                           const std::string& message) {
  ASSIGN_OR_RETURN(const std::string id, TreeOf(tree));
  std::string text = Cat("tree ", id, "\n");
  for (const std::string& parent : parents) {
    if (!parent.empty()) text += Cat("parent ", parent, "\n");
  }
  text += Cat("author ", identity, "\ncommitter ", identity, "\n\n", message, "\n");
  return Run({"hash-object", "-t", "commit", "-w", "--stdin"}, text);
}

StatusOr<TreeChange> Objects::Diff(const std::string& before, const std::string& after) {
  ASSIGN_OR_RETURN(const std::string first, TreeOf(before));
  ASSIGN_OR_RETURN(const std::string second, TreeOf(after));
  ASSIGN_OR_RETURN(const std::string output,
                   Run({"diff-tree", "-r", "-z", "--no-renames", first, second}));
  const Words fields = Split(output, '\0');
  TreeChange change;
  for (size_t i = 0; i + 1 < fields.size(); i += 2) {
    const Words words = Split(fields[i].substr(1), ' ');
    if (words.size() < 4) return absl::InternalError("git diff-tree printed something unknown");
    change.before[fields[i + 1]] = ParseEntry(words[0], words[2]);
    change.after[fields[i + 1]] = ParseEntry(words[1], words[3]);
  }
  return change;
}

StatusOr<Merged> Objects::MergeCommits(const std::string& ours, const std::string& theirs,
                                       const Sides& sides) {
  RETURN_IF_ERROR(WriteLocalFile(directory_ + "/refs/heads/" + sides.ours, ours + "\n"));
  RETURN_IF_ERROR(WriteLocalFile(directory_ + "/refs/heads/" + sides.theirs, theirs + "\n"));
  ASSIGN_OR_RETURN(const Git git, Flush());
  const StatusOr<Git::Result> result =
      git.Try({"-c", "merge.conflictStyle=" + (conflict_style_.empty() ? "merge" : conflict_style_),
               "merge-tree", "--write-tree", "-z", "--no-messages", "--allow-unrelated-histories",
               sides.ours, sides.theirs});
  RETURN_IF_ERROR(Annotate(result.status(), "cannot merge (this needs git 2.38 or later)"));
  const Words lines = Split(result->output, '\0');
  if (lines.empty()) return absl::InternalError(Cat("cannot merge: ", Printable(result->errors)));
  Merged merged{.tree = lines[0]};
  Tree unused;
  for (size_t i = 1; i < lines.size(); ++i) ParseStage(lines[i], merged.conflicts, unused);
  return merged;
}

StatusOr<Merged> Objects::MergeTrees(const std::string& base, const std::string& ours,
                                     const std::string& theirs, const Sides& sides) {
  ASSIGN_OR_RETURN(const std::string parent, WriteCommit(base, {}, kScratchIdentity, "base"));
  ASSIGN_OR_RETURN(const std::string one, WriteCommit(ours, {parent}, kScratchIdentity, "ours"));
  ASSIGN_OR_RETURN(const std::string other,
                   WriteCommit(theirs, {parent}, kScratchIdentity, "theirs"));
  return MergeCommits(one, other, sides);
}

StatusOr<std::string> Objects::Pack(const Words& wanted, const Words& known) {
  std::string revisions;
  for (const std::string& id : wanted) {
    if (!id.empty()) revisions += id + "\n";
  }
  if (revisions.empty()) return std::string();
  for (const std::string& id : known) {
    ASSIGN_OR_RETURN(const bool present, HasCommit(id));
    if (present) revisions += Cat("^", id, "\n");
  }
  ASSIGN_OR_RETURN(const std::string name, Run({"pack-objects", "--quiet", "--revs", "--non-empty",
                                                "--delta-base-offset", "--window=0", "pack"},
                                               revisions));
  return name.empty() ? name : Cat(directory_, "/pack-", name);
}

std::string IndexInfo(const std::string& format, const Tree& changes, const Conflicts& conflicts) {
  const std::string none(format == "sha1" ? 40 : 64, '0');
  std::string info;
  const auto add = [&](const std::string& path, const Entry& entry, int stage) {
    info +=
        absl::StrFormat("%o %s %d\t%s", entry.mode, entry.exists() ? entry.id : none, stage, path) +
        '\0';
  };
  for (const auto& [path, entry] : changes) add(path, entry, 0);
  for (const auto& [path, stages] : conflicts) {
    add(path, {}, 0);
    for (int i = 0; i < 3; ++i) {
      if (stages[i].exists()) add(path, stages[i], i + 1);
    }
  }
  return info;
}

Entry ParseEntry(std::string_view mode, const std::string& id) {
  Entry entry;
  std::from_chars(mode.data(), mode.data() + mode.size(), entry.mode, 8);
  if (entry.exists()) entry.id = id;
  return entry;
}

void ParseStage(const std::string& line, Conflicts& conflicts, Tree& merged) {
  const size_t tab = line.find('\t');
  const Words words = Split(line.substr(0, tab), ' ');
  if (tab == std::string::npos || words.size() != 3) return;
  const std::string path = line.substr(tab + 1);
  const int stage = words[2][0] - '0';
  (stage >= 1 && stage <= 3 ? conflicts[path][stage - 1] : merged[path]) =
      ParseEntry(words[0], words[1]);
}

Words IdsOf(const Tree& tree) {
  Words ids;
  for (const auto& [path, entry] : tree) {
    if (entry.exists()) ids.push_back(entry.id);
  }
  return ids;
}

}  // namespace snapvm::cli::worktree
