#include "clients/cli/path_history.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/cli/disk.h"
#include "clients/cli/format.h"
#include "clients/cli/work_filter.h"
#include "proto/errors.h"
#include "snapvm/disk.h"

namespace snapvm::cli {
namespace {

constexpr int kMaxFilesShown = 10;
constexpr size_t kMaxStepsShown = 8;

// "step 3", "steps 3, 4".
std::string StepList(const std::set<uint64_t>& steps) {
  const size_t shown = std::min(steps.size(), kMaxStepsShown);
  const auto end = std::next(steps.begin(), static_cast<int>(shown));
  return Cat(steps.size() > 1 ? "steps " : "step ", absl::StrJoin(steps.begin(), end, ", "),
             shown < steps.size() ? ", ..." : "");
}

std::string StepColumn(const v1::PathChange& change) {
  std::set<uint64_t> all(change.other_steps().begin(), change.other_steps().end());
  for (const v1::Step& step : change.steps()) all.insert(step.number());
  // Any of them may have made the change.
  if (all.size() > 1 && !change.other_steps().empty()) {
    return Cat(*all.begin(), "..", *all.rbegin());
  }
  if (change.steps().empty()) return Cat("after ", change.last_step());
  return absl::StrJoin(change.steps(), ",", [](std::string* text, const v1::Step& step) {
    *text += Cat(step.number());
  });
}

std::string Cause(const v1::PathChange& change) {
  std::vector<std::string> parts;
  for (const v1::Step& step : change.steps()) {
    parts.push_back(Cat(Words(v1::Step::Kind_Name(step.kind())), " ", StepSummary(step)));
  }
  const auto& others = change.other_steps();
  if (!others.empty()) {
    parts.push_back(Cat(parts.empty() ? "" : "or ", "during ",
                        StepList(std::set<uint64_t>(others.begin(), others.end()))));
  }
  if (change.steps().empty()) {
    parts.push_back(Cat(others.empty() ? "" : "or ", "in the background"));
  }
  if (change.missing_snapshots() > 0) {
    parts.push_back(Cat("snapshots removed before it: ", change.missing_snapshots()));
  }
  return absl::StrJoin(parts, "; ");
}

std::string Render(const v1::PathChange& change, bool headings, bool filtered) {
  Table table = headings ? Table({"TIME", "STEP", "SNAPSHOT", "WHAT"}) : Table();
  table.AddRow({{change.has_time() ? FormatTime(change.time()) : "", Color::kDim},
                {StepColumn(change), Color::kBold},
                ShortId(change.snapshot()),
                Cause(change)});
  std::string text = table.Render(UseColor(), {19, 8, 12});
  const int shown = std::min(change.changes_size(), kMaxFilesShown);
  for (int i = 0; i < shown; ++i) {
    const v1::DiskChange& file = change.changes(i);
    const bool damaged = !file.before().problem().empty() || !file.after().problem().empty();
    text += Cat("    ", std::string(1, ChangeLetter(file)), " ", QuotePath(file.path()),
                damaged ? " (cannot be read in full)\n" : "\n");
  }
  if (shown < change.changes_size() || change.truncated()) {
    text +=
        Cat("    and more: snapctl diff ", Printable(ShortId(change.snapshot_before())), " ",
            Printable(ShortId(change.snapshot())), " --name-status", filtered ? " --work\n" : "\n");
  }
  if (!change.problem().empty()) text += Cat("    not known: ", Printable(change.problem()), "\n");
  for (const v1::EvidenceGap& gap : change.gaps()) {
    text += Cat("    ? ", Printable(gap.message()), "\n");
  }
  return text;
}

// A path that is mistyped, or in memory, never changes either.
std::string WhyUnchanged(const DiskClient& disks, const std::string& session,
                         const std::string& path) {
  v1::ListDiskFilesRequest request;
  request.set_ref(session + "@0");
  request.set_path(path);
  const Status found = disks.ListFiles(request, [](const auto&) { return OkStatus(); });
  return ReasonOf(found) == v1::FILE_NOT_FOUND ? Cat(": ", found.message()) : "";
}

}  // namespace

Status PrintPathHistory(Context& context, const std::string& session, const std::string& path) {
  v1::ListPathChangesRequest request;
  request.set_session(session);
  request.set_path(path);
  if (context.Has("work")) {
    ASSIGN_OR_RETURN(*request.mutable_filter(), FindWorkFilter(context.client(), {session}));
    request.set_path(InWorkTree(request.filter(), path));
  }
  const DiskClient disks(context.client());
  bool first = true;
  bool changed = false;
  bool has_gaps = false;
  uint64_t removed = 0;
  std::set<uint64_t> unseen;
  const auto take = [&](const v1::PathChange& change) {
    if (change.missing_snapshots() > 0) {
      removed += change.missing_snapshots();
      unseen.insert(change.other_steps().begin(), change.other_steps().end());
      for (const v1::Step& step : change.steps()) unseen.insert(step.number());
    }
    const bool differs = !change.changes().empty() || !change.problem().empty();
    changed |= differs;
    has_gaps |= !change.gaps().empty();
    const bool has_news = differs || !change.gaps().empty();
    return context.PrintResult(
        change, has_news ? Render(change, std::exchange(first, false), request.has_filter()) : "");
  };
  uint64_t hidden_paths = 0;
  RETURN_IF_ERROR(disks.ListPathChanges(request, take, &hidden_paths));
  NoteHiddenPaths(hidden_paths);
  if (!changed && request.has_filter()) {
    PrintNotice(Cat("no snapshot of ", Quoted(session), " has work under ",
                    Quoted(path.empty() ? request.filter().root() : request.path()),
                    has_gaps ? ", but not all that it did is captured" : ""));
  } else if (!changed) {
    PrintNotice(Cat(
        Quoted(path), " does not change in any snapshot of ", Quoted(session),
        has_gaps ? ", but not all that it did is captured" : WhyUnchanged(disks, session, path)));
  }
  if (removed > 0) {
    PrintNotice(Cat(removed, removed > 1 ? " snapshots have" : " snapshot has",
                    " expired or been removed, so a change",
                    unseen.empty() ? "" : " by " + StepList(unseen), " may not show"));
  }
  WarnIfInMemory(path);
  return OkStatus();
}

}  // namespace snapvm::cli
