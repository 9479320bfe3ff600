#include "clients/cli/path_history.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/cli/format.h"
#include "snapvm/disk.h"

namespace snapvm::cli {
namespace {

constexpr int kMaxFilesShown = 10;
constexpr int kMaxStepsShown = 8;

std::string StepColumn(const v1::PathChange& change) {
  if (change.steps().empty()) return Cat("after ", change.last_step());
  return absl::StrJoin(change.steps(), ",", [](std::string* text, const v1::Step& step) {
    *text += Cat(step.number());
  });
}

std::string Cause(const v1::PathChange& change) {
  std::vector<std::string> parts;
  for (const v1::Step& step : change.steps()) {
    parts.push_back(Cat(Words(v1::Step::Kind_Name(step.kind())), " ", step.summary()));
  }
  const auto& others = change.other_steps();
  if (parts.empty() && others.empty()) parts.emplace_back("in the background");
  if (!others.empty()) {
    const int shown = std::min(others.size(), kMaxStepsShown);
    parts.push_back(Cat(parts.empty() ? "" : "or ", "during step", others.size() > 1 ? "s " : " ",
                        absl::StrJoin(others.begin(), others.begin() + shown, ", "),
                        shown < others.size() ? ", ..." : ""));
  }
  if (change.missing_snapshots() > 0) {
    parts.push_back(Cat("snapshots removed before it: ", change.missing_snapshots()));
  }
  return absl::StrJoin(parts, "; ");
}

std::string Render(const v1::PathChange& change, bool headings) {
  Table table = headings ? Table({"TIME", "STEP", "SNAPSHOT", "WHAT"}) : Table();
  table.AddRow({{FormatTime(change.time()), Color::kDim},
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
    text += Cat("    and more: snapctl diff ", Printable(ShortId(change.snapshot_before())), " ",
                Printable(ShortId(change.snapshot())), " --name-status\n");
  }
  if (!change.problem().empty()) text += Cat("    not known: ", Printable(change.problem()), "\n");
  return text;
}

}  // namespace

Status PrintPathHistory(Context& context, const std::string& session, const std::string& path) {
  v1::ListPathChangesRequest request;
  request.set_session(session);
  request.set_path(path);
  bool first = true;
  RETURN_IF_ERROR(
      DiskClient(context.client()).ListPathChanges(request, [&](const v1::PathChange& change) {
        return context.PrintResult(change, Render(change, std::exchange(first, false)));
      }));
  if (first) Remark(Cat(Quoted(path), " does not change in any snapshot of ", Quoted(session)));
  return OkStatus();
}

}  // namespace snapvm::cli
