#include "clients/cli/replay/verdicts.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/cli/format.h"
#include "clients/cli/replay/transcript.h"

namespace snapvm::cli {
namespace {

using google::protobuf::util::MessageDifferencer;

constexpr size_t kMaxHunkLines = 12;
constexpr size_t kMaxHunkLineBytes = 200;

std::string Detail(std::string_view line) { return Cat("      ", line, "\n"); }

std::string RecordedAndReplayed(const std::string& what, const std::string& recorded,
                                const std::string& replayed) {
  return Detail(what + ":") + Detail("  recorded: " + recorded) + Detail("  replayed: " + replayed);
}

std::string Line(const std::string& bytes) {
  return bytes.empty() ? "(no more)" : Cat("'", Printable(bytes), "'");
}

// What is not the same, the record's side first.
std::string HowFileDiffers(const v1::DiskChange& change) {
  if (change.kind() == v1::DiskChange::ADDED) return "only in the replay";
  if (change.kind() == v1::DiskChange::DELETED) return "only on record";
  const v1::DiskFile& before = change.before();
  const v1::DiskFile& after = change.after();
  std::vector<std::string> parts;
  const auto compare = [&](const char* what, const auto& describe) {
    const std::string was = describe(before.info());
    const std::string is = describe(after.info());
    if (was != is) parts.push_back(Cat(what, " ", was, " -> ", is));
  };
  if (change.content() != v1::DiskChange::SAME) parts.emplace_back("content");
  compare("size", [](const v1::FileInfo& file) { return Cat(file.size_bytes()); });
  compare("mode", FormatMode);
  compare("owner", [](const v1::FileInfo& file) { return Cat(file.uid(), ":", file.gid()); });
  compare("link", [](const v1::FileInfo& file) { return Quoted(file.link_target()); });
  if (before.link_count() != after.link_count()) parts.emplace_back("hard links");
  if (!std::equal(before.attributes().begin(), before.attributes().end(),
                  after.attributes().begin(), after.attributes().end(),
                  MessageDifferencer::Equals) ||
      before.immutable() != after.immutable() || before.append_only() != after.append_only()) {
    parts.emplace_back("attributes");
  }
  if (!MessageDifferencer::Equals(before.device(), after.device())) parts.emplace_back("device");
  return parts.empty() ? "differs" : absl::StrJoin(parts, ", ");
}

const char* HowRequestDiffers(const v1::StepReplay::RequestDifference& request) {
  using Difference = v1::StepReplay::RequestDifference;
  if (request.kind() == Difference::NOT_MADE) return "only on record";
  return request.kind() == Difference::OTHER_BODY ? "on record with another body" : "not on record";
}

std::string RenderFile(const v1::DiskChange& change) {
  std::string text = Detail(Cat("file ", Printable(change.path()), ": ", HowFileDiffers(change)));
  if (change.kind() != v1::DiskChange::MODIFIED) return text;
  size_t lines = 0;
  for (const absl::string_view line : absl::StrSplit(change.hunks(), '\n', absl::SkipEmpty())) {
    if (++lines > kMaxHunkLines) return text + Detail("  ...");
    text += Detail("  " + Printable(ToStd(line), kMaxHunkLineBytes));
  }
  return text;
}

}  // namespace

std::string RenderStepReplay(const v1::StepReplay& replay, bool color) {
  const Color tint = replay.verdict() == v1::StepReplay::SAME        ? Color::kGreen
                     : replay.verdict() == v1::StepReplay::DIFFERENT ? Color::kRed
                                                                     : Color::kYellow;
  Table table;
  table.AddRow({{Cat(replay.step().number()), Color::kBold},
                {Words(v1::StepReplay::Verdict_Name(replay.verdict())), tint},
                StepTitle(replay.step())});
  std::string text = table.Render(color, {4, 14});
  for (const std::string& note : replay.notes()) text += Detail(Printable(note));
  if (const uint64_t count = replay.answered_requests(); count > 0) {
    text += Detail(
        Cat(count, count == 1 ? " request was" : " requests were", " answered from the record"));
  }
  for (const v1::StepReplay::RequestDifference& request : replay.requests()) {
    text += Detail(Cat("request ", Printable(request.request()), ": ", HowRequestDiffers(request)));
  }
  if (replay.has_result()) {
    text += RecordedAndReplayed("result", Printable(replay.result().recorded()),
                                Printable(replay.result().replayed()));
  }
  for (const v1::StepReplay::OutputDifference& output : replay.outputs()) {
    text += RecordedAndReplayed(
        Cat(Words(v1::Output::Stream_Name(output.stream())), ", line ", output.line()),
        Line(output.recorded()), Line(output.replayed()));
  }
  for (const v1::DiskChange& change : replay.files()) text += RenderFile(change);
  if (replay.more_files()) text += Detail("and more files");
  return text;
}

std::string RenderReplaySummary(const v1::ReplaySummary& summary) {
  const std::string counts = Cat(summary.same(), " same, ", summary.different(), " different, ",
                                 summary.not_comparable(), " not comparable");
  if (!summary.has_first_difference()) return counts + "\n";
  return Cat(counts, "; the first difference is at step ", summary.first_difference(), "\n");
}

}  // namespace snapvm::cli
