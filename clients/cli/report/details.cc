#include "clients/cli/report/details.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/format.h"
#include "clients/cli/report/page.h"
#include "snapvm/disk.h"
#include "snapvm/replay.h"

namespace snapvm::cli::report {
namespace {

constexpr size_t kMaxDetailBytes = 32 * kMiB;

// A row is read with a scale, which bounds its hunks. Its other parts get fractions of that.
constexpr size_t kMaxScaleBytes = 128 * kKiB;
constexpr size_t kMinScaleBytes = 256;
constexpr size_t kScalePerOutputEnd = 8;
constexpr size_t kScalePerText = 8;
constexpr size_t kScalePerFile = 256;
// With its escapes.
constexpr size_t kMaxRowBytes = 512 * kKiB;

void Append(Block& block, const char* kind, std::string_view text) {
  if (text.empty()) return;
  if (block.pieces.empty() || block.pieces.back().kind != kind) block.pieces.push_back({kind, ""});
  block.pieces.back().text += text;
}

void AppendCut(Block& block, std::string words) {
  block.pieces.push_back({"cut", std::move(words)});
}

void AddText(Details& details, const char* title, std::string_view text, size_t max_bytes) {
  if (text.empty()) return;
  Block& block = details.blocks.emplace_back(Block{title});
  Append(block, "text", text.substr(0, max_bytes));
  if (text.size() > max_bytes) {
    AppendCut(block, Cat(FormatSize(text.size() - max_bytes), " more is not in this page"));
  }
}

std::string ShellWord(const std::string& word) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("%+,-./:=@_").find(c) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return word;
  return Cat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

// Whether it only gives a script to a shell. That is easier to read without a second layer of
// quotes.
bool IsScript(const std::vector<std::string>& argv) {
  constexpr std::string_view kShells[] = {"sh", "bash", "/bin/sh", "/bin/bash"};
  return argv.size() == 3 && std::ranges::count(kShells, argv[0]) > 0 &&
         (argv[1] == "-c" || argv[1] == "-lc");
}

void AddRequest(const v1::RecordingPart::Begun& begun, bool with_input, size_t max_bytes,
                Details& details) {
  const v1::CommandSpec& spec = begun.spec();
  const v1::Command& command = begun.command();
  const auto fact = [&](const char* name, const std::string& value) {
    if (!value.empty()) details.facts.emplace_back(name, Printable(value, max_bytes));
  };
  fact("Directory", spec.directory());
  fact("User", spec.user());
  fact("Shell", spec.shell());
  if (command.detached()) {
    fact("Detached", command.has_exit() ? Cat("ended with status ", command.exit().status())
                                        : "it had not ended");
  }
  fact("Ending", command.exit().detail());
  if (begun.input_bytes() > 0) {
    const bool hidden = begun.has_command() && !with_input;
    fact("Input", Cat(FormatSize(begun.input_bytes()), hidden ? " (--input shows it)" : ""));
  }

  std::vector<std::string> words(spec.argv().begin(), spec.argv().end());
  if (spec.shell().empty() && IsScript(words)) {
    fact("Run by", Cat(words[0], " ", words[1]));
    words.erase(words.begin(), words.begin() + 2);
  } else if (spec.shell().empty()) {
    std::ranges::transform(words, words.begin(), ShellWord);
  }
  AddText(details, "Command", absl::StrJoin(words, " "), max_bytes);
  std::string environment;
  for (const std::string& entry : spec.environment()) {
    environment +=
        Printable(with_input ? entry : entry.substr(0, entry.find('=')), SIZE_MAX) + "\n";
  }
  AddText(details, with_input ? "Environment" : "Environment (--input shows the values)",
          environment, max_bytes);
  std::string labels;
  const auto& unsorted = begun.step().labels();
  for (const auto& [key, value] :
       std::map<std::string, std::string>(unsorted.begin(), unsorted.end())) {
    labels += Cat(Printable(key), " = ", absl::StrReplaceAll(value, {{"\n", "\n    "}}), "\n");
  }
  AddText(details, "Labels", labels, max_bytes);
}

File FileOf(const v1::DiskChange& change) {
  const std::string path = QuotePath(change.path());
  // A patch begins with what it has no words for, such as owners and content that is left out.
  const std::string patch = FormatPatch(change);
  const std::string prefix = Cat("# ", path, ": ");
  std::vector<std::string> remarks;
  for (std::string_view rest = patch; rest.starts_with(prefix);) {
    const size_t end = rest.find('\n');
    remarks.emplace_back(rest.substr(prefix.size(), end - prefix.size()));
    rest.remove_prefix(end + 1);
  }
  const std::string& old_target = change.before().info().link_target();
  const std::string& target = change.after().info().link_target();
  if (old_target != target) {
    if (!old_target.empty()) remarks.push_back("led to " + QuotePath(old_target));
    if (!target.empty()) remarks.push_back("leads to " + QuotePath(target));
  }
  return {std::string(1, ChangeLetter(change)), path, absl::StrJoin(remarks, "; "), change.hunks()};
}

}  // namespace

bool HasDetails(const Row& row) { return row.kind == "step" || !row.snapshot.empty(); }

bool EndsReport(const Status& status) {
  return ReasonOf(status) == v1::DAEMON_UNAVAILABLE || ReasonOf(status) == v1::SESSION_NOT_FOUND ||
         absl::IsUnavailable(status) || absl::IsUnauthenticated(status) ||
         absl::IsCancelled(status);
}

DetailReader::DetailReader(Client client, size_t rows, bool with_input,
                           std::optional<v1::PathFilter> filter)
    : client_(std::move(client)),
      with_input_(with_input),
      filter_(std::move(filter)),
      share_bytes_(kMaxDetailBytes / 2 / std::max<size_t>(rows, 1)),
      spare_bytes_(kMaxDetailBytes / 2) {}

Status DetailReader::Read(const Session& session, const std::string& ref, Row& row) {
  if (std::exchange(session_id_, session.id) != session.id) present_snapshot_.clear();
  spare_bytes_ += share_bytes_;
  const size_t room = std::min(spare_bytes_, kMaxRowBytes);
  // Escapes and names can take many times the bytes that were asked for. Then it asks for less.
  for (size_t scale = std::clamp(room, kMinScaleBytes, kMaxScaleBytes); scale >= kMinScaleBytes;
       scale /= 2) {
    Details details = row.details;
    size_t failures = 0;
    const auto note = [&](const char* what, const Status& status) {
      if (status.ok() || EndsReport(status)) return status;
      details.notes.push_back(Cat(what, ": ", Printable(ToStd(status.message()), 400)));
      ++failures;
      return OkStatus();
    };
    if (row.kind == "step") {
      RETURN_IF_ERROR(note("Its request and output could not be read",
                           ReadStep(session, ref, row, scale, details)));
    }
    if (!row.snapshot.empty() && !row.snapshot_before.empty()) {
      RETURN_IF_ERROR(note("Its files could not be compared", ReadFiles(row, scale, details)));
      if (!details.compared && details.gap.empty()) details.gap = kNotCompared;
    }
    const size_t size = PageBytes(details);
    if (size > room) continue;
    spare_bytes_ -= size;
    failures_ += failures;
    hidden_paths_ += details.hidden_paths;
    if (details.compared) present_snapshot_ = row.snapshot;
    row.details = std::move(details);
    return OkStatus();
  }
  row.details.notes.emplace_back("This page has no room for its output and files.");
  return OkStatus();
}

Status DetailReader::ReadStep(const Session& session, const std::string& ref, const Row& row,
                              size_t scale, Details& details) const {
  const uint64_t step = row.steps.front();
  v1::ReadRecordingRequest request;
  request.set_session(session.id);
  request.set_from_step(step);
  request.set_to_step(step);
  request.set_with_input(with_input_);
  request.set_head_bytes(scale / kScalePerOutputEnd);
  request.set_tail_bytes(scale / kScalePerOutputEnd);
  bool is_command = false;
  Block input{"Input"};
  Block output{"Output"};
  const auto take = [&](const v1::RecordingPart& part) {
    if (part.has_begun()) {
      is_command = part.begun().has_command();
      AddRequest(part.begun(), with_input_, scale / kScalePerText, details);
      if (part.begun().command().state() == v1::Command::RUNNING) {
        details.notes.emplace_back(
            "Its command had not ended, so its latest output may not have been signed yet.");
      }
    } else if (part.has_output()) {
      const bool error = part.output().stream() == v1::Output::STDERR;
      Append(output, error ? "stderr" : "text", part.output().data());
    } else if (part.has_input()) {
      Append(input, "text", part.input().data());
    } else if (part.has_gap()) {
      const v1::RecordingPart::Gap& gap = part.gap();
      const std::string play = Cat("snapctl play ", ref, " --from ", step, " --to ", step,
                                   " --speed max", gap.input() ? " --input" : "");
      AppendCut(gap.input() ? input : output,
                Cat(FormatSize(gap.size_bytes()),
                    gap.by_request() ? " is not in this page: " + play : " is not on record"));
    }
    return OkStatus();
  };
  RETURN_IF_ERROR(ReplayClient(client_).ReadRecording(request, take));
  if (!input.pieces.empty()) details.blocks.push_back(std::move(input));
  if (is_command) details.blocks.push_back(std::move(output));
  return OkStatus();
}

Status DetailReader::ReadFiles(const Row& row, size_t scale, Details& details) {
  v1::DiffDisksRequest request;
  request.set_before_ref(row.snapshot_before);
  request.set_after_ref(row.snapshot);
  request.set_max_hunk_bytes(scale);
  request.set_max_changes(scale / kScalePerFile);
  request.set_allow_unsynced(true);
  request.set_omit_gaps_between(true);  // Those have rows of their own.
  if (filter_) *request.mutable_filter() = *filter_;
  const DiskClient disks(client_);
  StatusOr<v1::DiffDisksResponse> diff = disks.Diff(request);
  // A snapshot that was removed or spoiled must not hide what changed around it.
  const v1::ErrorReason reason = ReasonOf(diff.status());
  if ((reason == v1::SNAPSHOT_NOT_FOUND || reason == v1::DISK_UNREADABLE) &&
      !present_snapshot_.empty() && present_snapshot_ != row.snapshot_before) {
    request.set_before_ref(present_snapshot_);
    diff = disks.Diff(request);
    if (diff.ok()) {
      details.notes.push_back(
          Cat("The disk before it cannot be read. Its files show all that "
              "changed since snapshot ",
              ShortId(present_snapshot_), ", in any of the steps since."));
    }
  }
  if (present_snapshot_.empty()) present_snapshot_ = row.snapshot_before;
  if (ReasonOf(diff.status()) == v1::SNAPSHOT_NOT_FOUND &&
      absl::IsNotFound(client_.GetSnapshot(row.snapshot).status())) {
    details.gap = kNotCaptured;
  }
  RETURN_IF_ERROR(diff.status());
  details.compared = true;
  details.hidden_paths = diff->hidden_paths();
  for (const v1::EvidenceGap& gap : diff->gaps()) {
    if (gap.snapshot() != row.snapshot) {
      details.notes.emplace_back(
          "The disk before it was not synced, so its files may show earlier writes too.");
    } else if (std::exchange(details.gap, kNotSynced).empty()) {
      details.notes.push_back(
          Cat("The guest did not sync its disk, which may lack its latest writes. To see the files "
              "as the guest saw them: snapctl inspect ",
              ShortId(row.snapshot)));
    }
  }
  bool cut = details.more_files = diff->truncated();
  for (const v1::DiskChange& change : diff->changes()) {
    details.files.push_back(FileOf(change));
    cut |= change.content() == v1::DiskChange::OMITTED;
  }
  if (cut) {
    details.notes.push_back(Cat("Not all of its diff is in this page: snapctl diff ",
                                ShortId(request.before_ref()), " ", ShortId(row.snapshot)));
  }
  return OkStatus();
}

}  // namespace snapvm::cli::report
