#include "clients/cli/transcript_text.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/file_text.h"
#include "clients/cli/format.h"
#include "snapvm/disk.h"

namespace snapvm::cli {
namespace {

using v1::TranscriptItem;

constexpr size_t kItemLabelColumns = 10;
constexpr size_t kShortItemLines = 6;
constexpr size_t kShortItemBytes = 600;

// The rows of one step: a label, and text beside it.
class TranscriptRows {
 public:
  explicit TranscriptRows(bool color) : color_(color) {}

  void Add(const std::string& label, Color tint, std::string_view text) {
    const std::string indent(2 + kItemLabelColumns, ' ');
    out_ += "  " + Tinted(label, tint);
    bool first = true;
    const std::string lines = PrintableLines(text);
    for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
      const size_t used = std::exchange(first, false) ? 2 + label.size() : 0;
      if (!line.empty()) out_ += Cat(indent.substr(std::min(used, indent.size() - 1)), line);
      out_ += '\n';
    }
  }

  // Our own words, which begin where no guest's can.
  void Remark(std::string_view text) {
    out_ += Cat("    ", Tinted(Cat("(", Printable(text), ")"), Color::kDim), "\n");
  }

  std::string Finish() && { return std::move(out_); }

 private:
  std::string Tinted(const std::string& text, Color tint) const {
    Table table;
    table.AddRow({{text, tint}});
    std::string line = table.Render(color_);
    line.pop_back();
    return line;
  }

  const bool color_;
  std::string out_;
};

std::string_view StartOfItem(std::string_view text) {
  size_t end = 0;
  for (size_t lines = 0; end < text.size() && end < kShortItemBytes; ++end) {
    if (text[end] == '\n' && ++lines == kShortItemLines) break;
  }
  while (end < text.size() && (text[end] & 0xc0) == 0x80) ++end;
  return text.substr(0, end);
}

void AddItemRow(const TranscriptItem& item, bool full, TranscriptRows& rows) {
  const TranscriptItem::Kind kind = item.kind();
  const bool history = item.source() == TranscriptItem::CONTEXT && !IsSetup(item);
  const bool whole =
      full || (!history && (kind == TranscriptItem::PROMPT || kind == TranscriptItem::ANSWER ||
                            kind == TranscriptItem::TOOL_CALL));
  const std::string_view text = ToStd(absl::StripTrailingAsciiWhitespace(item.text()));
  const std::string_view shown = whole ? text : StartOfItem(text);

  std::string heading = Printable(item.name());
  if (history) heading = Cat(ItemLabel(item), ":", heading.empty() ? "" : " ", heading);
  const bool trouble =
      item.failed() || kind == TranscriptItem::ERROR || kind == TranscriptItem::GAP;
  const Color tint = trouble                             ? Color::kRed
                     : history                           ? Color::kDim
                     : kind == TranscriptItem::PROMPT    ? Color::kGreen
                     : kind == TranscriptItem::TOOL_CALL ? Color::kYellow
                     : kind == TranscriptItem::ANSWER    ? Color::kBold
                                                         : Color::kDim;
  rows.Add(history ? "history" : ItemLabel(item), tint,
           Cat(heading, heading.empty() || shown.empty() ? "" : "\n",
               absl::StrReplaceAll(ToAbsl(shown), {{"\r\n", "\n"}})));
  if (shown.size() < text.size()) {
    rows.Remark(Cat(FormatSize(text.size() - shown.size()), " more: --full shows it"));
  }
  if (item.omitted_bytes() > 0) {
    rows.Remark(Cat("its last ", FormatSize(item.omitted_bytes()), " is not on record"));
  }
}

void AddFileRows(const v1::TranscriptStep& turn, const TurnFiles& files, TranscriptRows& rows) {
  const bool restore = turn.step().kind() == v1::Step::RESTORE_FILES;
  const char* label = restore ? "after it" : "files";
  if (!files.problem.empty()) return rows.Add(label, Color::kRed, "not known: " + files.problem);
  if (restore && files.diff.changes().empty() && files.diff.gaps().empty()) return;
  std::vector<std::string> lines;
  for (const v1::DiskChange& change : files.diff.changes()) {
    lines.push_back(ChangeLetter(change) + Cat(" ", QuotePath(change.path())));
  }
  rows.Add(label, Color::kBold, lines.empty() ? "none changed" : absl::StrJoin(lines, "\n"));
  if (files.diff.truncated()) {
    rows.Remark(Cat("more changed: snapctl diff --name-status ",
                    ShortId(restore ? turn.step().snapshot() : turn.step().snapshot_before()), " ",
                    files.diff.after_ref()));
  }
  if (const uint64_t hidden = files.diff.hidden_paths(); hidden > 0) {
    rows.Remark(
        Cat(Pluralize(hidden, "path"), " hidden: --all shows ", hidden == 1 ? "it" : "them"));
  }
  if (turn.step().state() == v1::Step::RUNNING) {
    rows.Remark("so far");
  } else if (turn.step().snapshot().empty()) {
    rows.Remark("up to its last snapshot; what it wrote after that is not captured");
  }
  for (const v1::EvidenceGap& gap : files.diff.gaps()) rows.Remark(gap.message());
}

std::string StepHeading(const v1::TranscriptStep& entry, bool color) {
  const v1::Step& step = entry.step();
  std::vector<Table::Cell> cells = {{Cat("Step ", step.number()), Color::kBold},
                                    FormatTime(step.start_time()),
                                    Words(v1::Step::Kind_Name(step.kind()))};
  if (step.state() != v1::Step::DONE) cells.push_back(StepOutcome(step));
  if (entry.has_undone_by())
    cells.emplace_back(Cat("undone by step ", entry.undone_by()), Color::kRed);
  if (step.kind() == v1::Step::MARK) {
    cells.emplace_back("the guest says: " + step.summary());
  } else if (step.kind() != v1::Step::TURN) {
    cells.emplace_back(step.summary());
  } else if (!entry.calls().empty()) {
    cells.emplace_back(Cat("(", DescribeModelCalls(entry), ")"), Color::kDim);
  }
  Table table;
  table.AddRow(std::move(cells));
  return table.Render(color);
}

}  // namespace

std::string ItemLabel(const TranscriptItem& item) {
  switch (item.kind()) {
    case TranscriptItem::TOOL_DEFINITION:
      return "tool";
    case TranscriptItem::TOOL_CALL:
      return "call";
    case TranscriptItem::TOOL_RESULT:
      return item.failed() ? "failed" : "result";
    case TranscriptItem::ATTACHMENT:
      return "attached";
    default:
      return Words(TranscriptItem::Kind_Name(item.kind()));
  }
}

bool IsSetup(const TranscriptItem& item) {
  return item.kind() == TranscriptItem::TOOL_DEFINITION ||
         (item.kind() == TranscriptItem::SYSTEM && item.source() == TranscriptItem::CONTEXT);
}

std::string DescribeSetup(const v1::TranscriptStep& step) {
  uint64_t prompts = 0;
  uint64_t tools = 0;
  for (const TranscriptItem& item : step.items()) {
    if (IsSetup(item)) ++(item.kind() == TranscriptItem::SYSTEM ? prompts : tools);
  }
  std::vector<std::string> parts;
  if (prompts > 0) parts.push_back(Pluralize(prompts, "system prompt"));
  if (tools > 0) parts.push_back(Pluralize(tools, "tool"));
  return absl::StrJoin(parts, ", ");
}

std::string DescribeModelCalls(const v1::TranscriptStep& step) {
  constexpr size_t kMaxModels = 4;
  std::set<std::string> models;
  uint64_t input = 0;
  uint64_t output = 0;
  for (const v1::ModelCall& call : step.calls()) {
    if (!call.model().empty() && models.size() < kMaxModels) models.insert(call.model());
    input += call.input_tokens();
    output += call.output_tokens();
  }
  std::vector<std::string> parts(models.begin(), models.end());
  if (step.calls_size() > 1) parts.push_back(Pluralize(step.calls_size(), "request"));
  if (input + output > 0) parts.push_back(Cat(Pluralize(input, "token"), " in, ", output, " out"));
  if (parts.empty() && !step.calls().empty()) return "an unknown model";
  return absl::StrJoin(parts, ", ");
}

std::string RenderTranscriptStep(const v1::TranscriptStep& step, const TurnFiles* files,
                                 const TranscriptStyle& style) {
  TranscriptRows rows(style.color);
  if (const std::string setup = DescribeSetup(step); !style.full && !setup.empty()) {
    rows.Remark(setup + ": --full shows them");
  }
  for (const TranscriptItem& item : step.items()) {
    if (style.full || !IsSetup(item)) AddItemRow(item, style.full, rows);
  }
  if (files != nullptr) AddFileRows(step, *files, rows);
  return StepHeading(step, style.color) + std::move(rows).Finish();
}

}  // namespace snapvm::cli
