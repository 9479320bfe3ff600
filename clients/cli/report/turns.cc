#include "clients/cli/report/turns.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/format.h"
#include "clients/cli/report/details.h"
#include "clients/cli/report/page.h"
#include "clients/cli/transcript_text.h"
#include "snapvm/transcript.h"

namespace snapvm::cli::report {
namespace {

using v1::TranscriptItem;

constexpr size_t kMaxTranscriptBytes = 32 * kMiB;
constexpr size_t kMaxTurnBytes = kMiB;
constexpr size_t kMaxItemTextBytes = 256 * kKiB;
constexpr size_t kMinItemTextBytes = 128;

std::string TitleOfItem(const TranscriptItem& item) {
  std::string title = item.kind() == TranscriptItem::TOOL_CALL ? "tool call"
                      : item.kind() == TranscriptItem::TOOL_RESULT
                          ? (item.failed() ? "tool result: failed" : "tool result")
                          : ItemLabel(item);
  title[0] = absl::ascii_toupper(title[0]);
  return item.source() == TranscriptItem::CONTEXT ? title + " (history, as the guest tells it)"
                                                  : title;
}

// Stops once the texts alone are past `room`.
Details ItemBlocks(const v1::TranscriptStep& turn, size_t max_text_bytes, size_t room,
                   const std::string& command) {
  Details details;
  size_t bytes = 0;
  for (const TranscriptItem& item : turn.items()) {
    if (IsSetup(item)) continue;
    if (bytes > room) break;
    // A title is shown as the page's own words, so a tool's name goes with the text.
    Block& block = details.blocks.emplace_back(Block{TitleOfItem(item)});
    const std::string text = item.text().substr(0, max_text_bytes);
    const std::string name = item.name().empty() ? "" : Printable(item.name()) + "\n";
    if (!name.empty() || !text.empty()) block.pieces.push_back({"text", name + text});
    if (const uint64_t rest = item.text().size() - text.size() + item.omitted_bytes(); rest > 0) {
      block.pieces.push_back(
          {"cut", Cat(FormatSize(rest), " more is not in this page: ", command)});
    }
    bytes += block.title.size() + text.size();
  }
  return details;
}

// Returns how many bytes of the page it took.
size_t AddTranscript(const v1::TranscriptStep& turn, const std::string& ref, size_t room,
                     Row& row) {
  const uint64_t number = turn.step().number();
  const std::string command =
      Cat("snapctl transcript ", ref, " --from ", number, " --to ", number, " --full");
  if (!turn.calls().empty()) row.facts.emplace_back("Model", Printable(DescribeModelCalls(turn)));
  if (const std::string setup = DescribeSetup(turn); !setup.empty()) {
    row.facts.emplace_back("Context", Cat(setup, ": ", command));
  }
  if (turn.has_undone_by()) {
    row.facts.emplace_back("Undone by", Cat("step ", turn.undone_by()));
    row.result = "undone";
    row.tone = "warn";
  }
  const auto is_gap = [](const TranscriptItem& item) { return item.kind() == TranscriptItem::GAP; };
  if (std::ranges::any_of(turn.items(), is_gap)) {
    row.details.notes.emplace_back("Its transcript has a gap.");
  }
  for (size_t max_text = kMaxItemTextBytes; max_text >= kMinItemTextBytes; max_text /= 2) {
    const Details said = ItemBlocks(turn, max_text, room, command);
    const size_t size = PageBytes(said);
    if (size > room) continue;
    row.details.blocks.insert(row.details.blocks.begin(), said.blocks.begin(), said.blocks.end());
    return size;
  }
  row.details.notes.push_back("This page has no room for its transcript: " + command);
  return 0;
}

}  // namespace

TurnReader::TurnReader(Client client, size_t turns)
    : client_(std::move(client)),
      share_bytes_(kMaxTranscriptBytes / 2 / std::max<size_t>(turns, 1)),
      spare_bytes_(kMaxTranscriptBytes / 2) {}

Status TurnReader::Read(Session& session, const std::string& ref, uint64_t last_entry) {
  if (std::ranges::none_of(session.rows, &Row::is_turn)) return OkStatus();
  std::map<uint64_t, Row*> rows;
  for (Row& row : session.rows) {
    if (row.kind == "step") rows[row.steps.front()] = &row;
  }
  v1::ReadTranscriptRequest request;
  request.set_session(session.id);
  request.set_first_step(rows.begin()->first);
  request.set_last_step(rows.rbegin()->first);
  request.set_max_text_bytes(kMaxItemTextBytes);
  request.set_last_sequence(last_entry);
  const Status status =
      TranscriptClient(client_).Read(request, [&](const v1::TranscriptStep& turn) {
        if (const auto found = rows.extract(turn.step().number())) {
          Row& row = *found.mapped();
          if (row.is_turn) spare_bytes_ += share_bytes_;
          if (!turn.items().empty() || row.is_turn) {
            spare_bytes_ -= AddTranscript(turn, ref, std::min(spare_bytes_, kMaxTurnBytes), row);
          }
        }
        return OkStatus();
      });
  if (status.ok() || EndsReport(status)) return status;
  for (const auto& [number, row] : rows) {
    if (!row->is_turn) continue;
    row->details.notes.push_back(
        Cat("Its transcript could not be read: ", Printable(ToStd(status.message()), 400)));
  }
  return OkStatus();
}

}  // namespace snapvm::cli::report
