// Snapshots' disks: cat, files and diff.
#include "clients/cli/disk.h"

#include <unistd.h>

#include <filesystem>

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/diff_stat.h"
#include "clients/cli/file_text.h"
#include "clients/cli/format.h"
#include "clients/cli/work_filter.h"
#include "snapvm/disk.h"

namespace snapvm::cli {
namespace {

constexpr size_t kMaxJsonBytes = 256 * kMiB;
constexpr size_t kMaxCharacterBytes = 4;

bool Guarded(const Context& context) { return !context.Has("raw") && isatty(STDOUT_FILENO) != 0; }

// How much of `bytes` is sure not to end inside a UTF-8 character.
size_t WholeCharacters(std::string_view bytes) {
  for (size_t back = 1; back < kMaxCharacterBytes && back <= bytes.size(); ++back) {
    if (static_cast<uint8_t>(bytes[bytes.size() - back]) >= 0xc0) return bytes.size() - back;
  }
  return bytes.size();
}

Status PrintFile(const Context& context, const v1::ReadDiskFileRequest& request) {
  const bool guarded = Guarded(context) && !context.json();
  std::string held;
  Status status = DiskClient(context.client()).ReadFile(request, [&](const auto& piece) {
    if (!guarded) return context.PrintResult(piece, piece.data());
    held += piece.data();
    const size_t size = WholeCharacters(held);
    const std::string text = PrintableLines({held.data(), size});
    held.erase(0, size);
    return Print(text);
  });
  status.Update(Print(PrintableLines(held)));
  return status;
}

Status CatFiles(Context& context) {
  ASSIGN_OR_RETURN(const std::optional<uint64_t> offset, context.Size("offset"));
  ASSIGN_OR_RETURN(const std::optional<uint64_t> limit, context.Size("limit"));
  if (limit == 0) return UsageError("--limit cannot be 0; leave it out to read to the end");
  v1::ReadDiskFileRequest request;
  request.set_ref(context.operand(0));
  request.set_offset(offset.value_or(0));
  request.set_limit_bytes(limit.value_or(0));
  request.set_allow_unsynced(context.Has("allow-unsynced"));
  return context.ForEachOperand(1, [&](const std::string& path, const std::string&) {
    request.set_path(path);
    WarnIfInMemory(path);
    return PrintFile(context, request);
  });
}

std::vector<Table::Cell> FileRow(const v1::DiskFile& file, bool whole_path) {
  const v1::FileInfo& info = file.info();
  std::string mode = FormatMode(info);
  if (file.device().block()) mode[0] = 'b';
  if (!file.attributes().empty()) mode += '+';
  const std::string size =
      file.has_device() ? Cat(file.device().major_number(), ":", file.device().minor_number())
                        : Cat(info.size_bytes());
  std::string name = whole_path ? info.name() : info.name().substr(info.name().rfind('/') + 1);
  if (info.type() == v1::FileInfo::SYMLINK) name += " -> " + info.link_target();
  return {mode, Cat(info.uid(), ":", info.gid()), size, FormatTime(info.modify_time()), name};
}

// Remarks on a file that could not be read in full.
bool WarnIfUnreadable(const v1::DiskFile& file) {
  if (file.problem().empty()) return false;
  PrintNotice(Cat(Quoted(file.info().name()), " cannot be read in full: ", file.problem()));
  return true;
}

Status Files(Context& context) {
  v1::ListDiskFilesRequest request;
  request.set_ref(context.operand(0));
  request.set_path(context.operand(1));
  request.set_recursive(context.Has("recursive"));
  request.set_allow_unsynced(context.Has("allow-unsynced"));
  WarnIfInMemory(request.path());
  v1::ListDiskFilesResponse whole;
  size_t bytes = 0;
  const auto take = [&](const v1::ListDiskFilesResponse& part) -> Status {
    Table table;
    for (const v1::DiskFile& file : part.files()) {
      if (WarnIfUnreadable(file)) context.set_exit_status(1);
      if (!context.json()) table.AddRow(FileRow(file, request.recursive()));
    }
    if (!context.json()) return Print(table.Render(UseColor(), {11, 3, 8}));
    bytes += part.ByteSizeLong();
    if (bytes > kMaxJsonBytes) {
      return absl::ResourceExhaustedError(
          Cat("the list is over ", FormatSize(kMaxJsonBytes), "; give a narrower path"));
    }
    whole.MergeFrom(part);
    return OkStatus();
  };
  RETURN_IF_ERROR(DiskClient(context.client()).ListFiles(request, take));
  return context.json() ? PrintJson(whole) : OkStatus();
}

std::string ChangeText(const Context& context, const v1::DiskChange& change) {
  if (context.Has("name-status")) {
    if (!WarnIfUnreadable(change.after())) WarnIfUnreadable(change.before());
    return ChangeLetter(change) + Cat("\t", QuotePath(change.path()), "\n");
  }
  return PatchForTerminal(FormatPatch(change), UseColor());
}

// It is printed only once it is whole, since a tool would apply its start with no complaint.
Status PrintPatch(const Context& context, const v1::DiffDisksRequest& request) {
  const PatchOptions options{.raw = context.Has("raw"), .omit_binary = context.Has("no-binary")};
  ASSIGN_OR_RETURN(const Patch patch, DiskClient(context.client()).MakePatch(request, options));
  for (const v1::EvidenceGap& gap : patch.gaps) PrintNotice(gap.message());
  NoteHiddenPaths(patch.hidden_paths);
  return Print(patch.text);
}

Status Diff(Context& context) {
  for (const char* other : {"name-status", "json"}) {
    if (context.Has("stat") && context.Has(other))
      return UsageError(Cat("diff: --stat does not go with --", other));
  }
  v1::DiffDisksRequest request;
  request.set_before_ref(context.operand(0));
  request.set_after_ref(context.operand(1));
  request.set_path(context.operand(2));
  request.set_omit_hunks(context.Has("name-status"));
  request.set_allow_unsynced(context.Has("allow-unsynced"));
  if (context.Has("work")) {
    ASSIGN_OR_RETURN(*request.mutable_filter(),
                     FindWorkFilter(context.client(), {request.after_ref(), request.before_ref()}));
    request.set_path(InWorkTree(request.filter(), request.path()));
  }
  WarnIfInMemory(request.path());
  const DiskClient disks(context.client());
  if (context.json()) {
    ASSIGN_OR_RETURN(const v1::DiffDisksResponse whole, disks.Diff(request));
    return PrintJson(whole);
  }
  const bool counts = context.Has("stat");
  if (!request.omit_hunks() && !counts && !Guarded(context)) return PrintPatch(context, request);
  DiffStat stat;
  uint64_t hidden_paths = 0;
  std::vector<std::string> gaps;
  Status status = disks.Diff(request, [&](const v1::DiffDisksResponse& part) {
    for (const v1::EvidenceGap& gap : part.gaps()) gaps.push_back(gap.message());
    hidden_paths += part.hidden_paths();
    std::string text;
    for (const v1::DiskChange& change : part.changes()) {
      if (counts) {
        stat.Add(change);
      } else {
        text += ChangeText(context, change);
      }
    }
    return Print(text);
  });
  if (status.ok()) status = Print(stat.Render());
  // Last, so that a long diff does not scroll them away.
  for (const std::string& gap : gaps) PrintNotice(gap);
  NoteHiddenPaths(hidden_paths);
  return status;
}

Option UnsyncedOption() {
  return {"allow-unsynced", "", "reads a disk that may lack the guest's latest writes"};
}

}  // namespace

void WarnIfInMemory(const std::string& path) {
  const std::string directory = std::filesystem::path("/" + path + "/").lexically_normal();
  for (const char* covered : {"/dev", "/etc/hosts", "/proc", "/run", "/sys"}) {
    if (directory != Cat(covered, "/")) continue;
    PrintNotice(Cat("a guest keeps its ", covered,
                    " in memory, and this is what lies beneath; 'snapctl inspect' can look there"));
  }
}

void AddDiskCommands(Commands& commands) {
  commands.push_back(
      {.name = "cat",
       .operands = "REF PATH...",
       .summary = "prints files from a snapshot's disk, with no VM",
       .details =
           "A pipe or a file gets them byte for byte. On a terminal, control characters are "
           "shown as escapes. PATH starts at the guest's root, and links lead to the same disk.",
       .options = {{"offset", "SIZE", "skips this much of each"},
                   {"limit", "SIZE", "reads at most this much of each"},
                   {"raw", "", "lets control characters reach a terminal"},
                   UnsyncedOption()},
       .examples = {"snapctl cat work@3 /etc/passwd", "snapctl cat work /src/out.tar > out.tar"},
       .run = CatFiles});
  commands.push_back(
      {.name = "files",
       .operands = "REF [PATH]",
       .summary = "lists a directory on a snapshot's disk, with no VM",
       .details = "Shows each file's mode, owner, size and time; '+' marks extended attributes. A "
                  "link is followed if '/' comes after it. Exits with 1 if something is damaged.",
       .options = {{"recursive", "", "lists all that is under it, with whole paths", 'r'},
                   UnsyncedOption()},
       .examples = {"snapctl files work@3 /etc", "snapctl files work /src -r"},
       .run = Files});
  commands.push_back(
      {.name = "diff",
       .operands = "REF REF [PATH]",
       .summary = "shows how two snapshots' files differ, with no VM",
       .details =
           "A pipe or a file gets a patch for 'git apply' with the content of every file, binary "
           "ones too, or else nothing and an error. A terminal gets only the names of binary and "
           "large files, and escapes for control characters. Lines that begin with '#' tell the "
           "rest: directories, exact modes, owners, hard links and attributes. Times are not "
           "compared. "
           "Exits with 0 whether or not they differ.\n\n"
           "Steps between the two that were not captured are named on stderr. With --work, a "
           "relative PATH starts at the work tree.",
       .options = {{"name-status", "", "prints only A, M or D, a tab and the path"},
                   WorkOption(),
                   {"stat", "", "prints only how many lines each file gains and loses"},
                   {"raw", "", "leaves control characters in the hunks, even on a terminal"},
                   {"no-binary", "",
                    "only names binary and large files; such a patch does not apply"},
                   UnsyncedOption()},
       .examples = {"snapctl diff work@3 work@4", "snapctl diff work@0 work --name-status",
                    "snapctl diff work@4^ work@4 --work --stat",
                    "snapctl diff work@0 try-2 /src | git apply -p2"},
       .run = Diff});
}

}  // namespace snapvm::cli
