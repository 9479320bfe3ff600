#include "server/disk/reader/diff.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "filetree/filter/path_filter.h"
#include "proto/errors.h"
#include "server/disk/frames.h"
#include "server/disk/reader/paths.h"

namespace snapvm::reader {
namespace {

using v1::DiskChange;
using Verdict = filetree::PathFilter::Verdict;

constexpr uint64_t kMaxTextBytes = 8 * kMiB;

// What a path names on each disk.
struct Pair {
  Inode before = 0;
  Inode after = 0;
};

bool SameApartFromContent(v1::DiskFile first, v1::DiskFile second) {
  for (v1::DiskFile* file : {&first, &second}) {
    if (!file->problem().empty()) return false;
    file->clear_inode();
    file->mutable_info()->clear_modify_time();
  }
  return first.SerializeAsString() == second.SerializeAsString();
}

StatusOr<Content> ContentOf(FileSystem& files, const v1::DiskFile& file) {
  return file.info().type() == v1::FileInfo::REGULAR ? files.Map(file.inode()) : Content();
}

// Nothing if it has a NUL, which most binary files show in their first block.
StatusOr<std::optional<std::string>> ReadText(const Content& content) {
  ASSIGN_OR_RETURN(std::string text, content.Read(0, kBlockBytes));
  if (text.find('\0') != std::string::npos) return std::nullopt;
  ASSIGN_OR_RETURN(const std::string rest, content.Read(kBlockBytes, kMaxTextBytes));
  if (rest.find('\0') != std::string::npos) return std::nullopt;
  return text + rest;
}

struct Comparison {
  const v1::DiffDisksRequest& request;
  Walk before;
  Walk after;
  const BlockSet& changed;
  uint64_t hunk_bytes_left;
  // If unset, every file is a suspect.
  std::optional<std::unordered_set<Inode>> suspects;

  const filetree::PathFilter* filter = nullptr;
  uint64_t hidden_paths = 0;
  bool searching_hidden = false;

  // A directory that is being walked, with the entries that are left.
  struct Level {
    std::string path;
    std::map<std::string, Pair> entries;
    Verdict verdict;
  };
  std::vector<Level> directories;

  bool Cleared(Pair pair) const {
    return pair.before == pair.after && suspects && !suspects->contains(pair.before);
  }

  StatusOr<DiskChange::Content> CompareBytes(const Content& first, const Content& second,
                                             std::string& hunks) {
    ASSIGN_OR_RETURN(const bool same, SameBytes(first, second, changed));
    if (same) return DiskChange::SAME;
    if (request.omit_hunks() || searching_hidden) return DiskChange::OMITTED;
    if (std::max(first.size_bytes, second.size_bytes) > kMaxTextBytes) return DiskChange::TOO_LARGE;
    ASSIGN_OR_RETURN(const std::optional<std::string> old_text, ReadText(first));
    if (!old_text) return DiskChange::BINARY;
    ASSIGN_OR_RETURN(const std::optional<std::string> new_text, ReadText(second));
    if (!new_text) return DiskChange::BINARY;
    const size_t room = std::min(hunk_bytes_left, kMaxPayloadBytes);
    ASSIGN_OR_RETURN(std::optional<std::string> made, Hunks(*old_text, *new_text, room));
    if (!made) return room == kMaxPayloadBytes ? DiskChange::TOO_LARGE : DiskChange::OMITTED;
    hunks = *std::move(made);
    hunk_bytes_left -= hunks.size();
    return DiskChange::TEXT;
  }

  void CompareContent(DiskChange& change) {
    change.set_content(DiskChange::UNREADABLE);
    const StatusOr<Content> first = ContentOf(before.files(), change.before());
    const StatusOr<Content> second = ContentOf(after.files(), change.after());
    if (!first.ok()) NoteProblem(*change.mutable_before(), first.status());
    if (!second.ok()) NoteProblem(*change.mutable_after(), second.status());
    if (!first.ok() || !second.ok()) return;
    const auto content = CompareBytes(*first, *second, *change.mutable_hunks());
    if (content.ok()) {
      change.set_content(*content);
    } else {
      NoteProblem(change.has_after() ? *change.mutable_after() : *change.mutable_before(),
                  content.status());
    }
  }

  // Counts a hidden path if anything under it has changed, and so reads only up to the first
  // change.
  void CountIfChanged(const std::string& path, Pair pair) {
    if (pair.before == 0 && pair.after == 0) return;
    std::vector<Level> outer = std::exchange(directories, {});
    searching_hidden = true;
    if (pair.before == 0 || pair.after == 0 || Visit(path, pair, std::nullopt) || Next()) {
      ++hidden_paths;
    }
    searching_hidden = false;
    directories = std::move(outer);
  }

  // Takes from `pair` each side that the filter hides. A rule may be for directories alone, so the
  // two can differ. Returns the verdict on the path as a directory, if it is one.
  Verdict Filter(const std::string& path, Pair& pair, std::optional<Verdict> parent) {
    Verdict inside = Verdict::kPasses;
    const auto take_if_hidden = [&](FileSystem& files, Inode& inode) -> Inode {
      if (inode == 0) return 0;
      const bool is_directory = files.Describe(inode).info().type() == v1::FileInfo::DIRECTORY;
      const Verdict verdict =
          parent ? filter->Judge(path, is_directory, *parent) : filter->Judge(path, is_directory);
      if (verdict == Verdict::kHidden) return std::exchange(inode, 0);
      if (is_directory) inside = verdict;
      return 0;
    };
    CountIfChanged(path, {take_if_hidden(before.files(), pair.before),
                          take_if_hidden(after.files(), pair.after)});
    return inside;
  }

  // Compares one path, and puts what is under it next in line. `parent` is the filter's verdict on
  // its directory, if that is known.
  std::optional<DiskChange> Visit(const std::string& path, Pair pair,
                                  std::optional<Verdict> parent) {
    if (Cleared(pair)) return std::nullopt;
    const Verdict verdict =
        filter == nullptr || searching_hidden ? Verdict::kPasses : Filter(path, pair, parent);
    if (pair.before == 0 && pair.after == 0) return std::nullopt;
    DiskChange change;
    change.set_path(path);
    change.set_kind(pair.before == 0  ? DiskChange::ADDED
                    : pair.after == 0 ? DiskChange::DELETED
                                      : DiskChange::MODIFIED);
    std::map<std::string, Pair> entries;
    if (pair.before != 0) {
      Walk::Stop stop = before.Visit(path, pair.before);
      *change.mutable_before() = std::move(stop.file);
      for (const auto& [name, inode] : stop.entries) entries[name].before = inode;
    }
    if (pair.after != 0) {
      Walk::Stop stop = after.Visit(path, pair.after);
      *change.mutable_after() = std::move(stop.file);
      for (const auto& [name, inode] : stop.entries) entries[name].after = inode;
    }
    directories.push_back({path, std::move(entries), verdict});
    CompareContent(change);
    if (change.kind() == DiskChange::MODIFIED && change.content() == DiskChange::SAME &&
        SameApartFromContent(change.before(), change.after())) {
      return std::nullopt;
    }
    // Damage there may hide any number of files that pass.
    if (verdict == Verdict::kAboveRoot && change.before().problem().empty() &&
        change.after().problem().empty()) {
      ++hidden_paths;
      return std::nullopt;
    }
    return change;
  }

  std::optional<DiskChange> Next() {
    while (!directories.empty()) {
      auto& [path, entries, verdict] = directories.back();
      if (entries.empty()) {
        directories.pop_back();
        continue;
      }
      const auto entry = entries.extract(entries.begin());
      if (auto change = Visit(JoinPath(path, entry.key()), entry.mapped(), verdict)) return change;
    }
    return std::nullopt;
  }
};

bool IsAbsent(const Status& status) {
  return ReasonOf(status) == v1::FILE_NOT_FOUND || ReasonOf(status) == v1::FILE_NOT_DIRECTORY;
}

}  // namespace

StatusOr<LeftOut> Diff(const v1::DiffDisksRequest& request, FileSystem& before, FileSystem& after,
                       BlockSet changed, Index& index,
                       const std::function<void(DiskChange&)>& send) {
  std::optional<filetree::PathFilter> filter;
  if (request.has_filter()) {
    ASSIGN_OR_RETURN(filter, filetree::PathFilter::Parse(request.filter()));
  }
  const bool from_root = filter && request.path().empty();
  const auto find = [&](FileSystem& files) -> StatusOr<Found> {
    if (!from_root) return Resolve(files, request.path(), /*follow=*/false);
    // Where a link has come into the root's path, the root is gone.
    const std::string& root = request.filter().root();
    StatusOr<Found> found = Resolve(files, root, /*follow=*/false);
    return (found.ok() ? found->path != root : IsAbsent(found.status())) ? Found{root} : found;
  };
  const StatusOr<Found> first = find(before);
  const StatusOr<Found> second = find(after);
  if (!first.ok() && !IsAbsent(first.status())) return first.status();
  if (!second.ok() && !(first.ok() && IsAbsent(second.status()))) return second.status();
  const Pair top{first.ok() ? first->inode : 0, second.ok() ? second->inode : 0};

  changed.Add(before.blocks().Redirected());
  changed.Add(after.blocks().Redirected());
  Comparison comparison{request, Walk(before), Walk(after), changed, request.max_hunk_bytes()};
  if (filter) comparison.filter = &*filter;
  const std::optional<std::string> layout = before.Layout();
  if (top.before != 0 && top.after != 0 && layout && layout == after.Layout()) {
    comparison.suspects = index.Suspects(before, *layout, top.before, changed);
  }

  std::optional<DiskChange> change =
      comparison.Visit((second.ok() ? second : first)->path, top, std::nullopt);
  if (!change) change = comparison.Next();
  for (uint64_t sent = 0; change; change = comparison.Next()) {
    if (sent++ == request.max_changes() && request.max_changes() != 0)
      return LeftOut{true, comparison.hidden_paths};
    send(*change);
  }
  return LeftOut{false, comparison.hidden_paths};
}

}  // namespace snapvm::reader
