// Snapshots' disks: cat, files and diff.
#include "clients/cli/disk.h"

#include <unistd.h>

#include <filesystem>

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/file_text.h"
#include "clients/cli/format.h"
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
  return context.ForEachOperand(1, [&](const std::string& path, const std::string&) {
    request.set_path(path);
    RemarkIfInMemory(path);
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
bool Complain(const v1::DiskFile& file) {
  if (file.problem().empty()) return false;
  Remark(Cat(Quoted(file.info().name()), " cannot be read in full: ", file.problem()));
  return true;
}

Status Files(Context& context) {
  v1::ListDiskFilesRequest request;
  request.set_ref(context.operand(0));
  request.set_path(context.operand(1));
  request.set_recursive(context.Has("recursive"));
  RemarkIfInMemory(request.path());
  v1::ListDiskFilesResponse whole;
  size_t bytes = 0;
  const auto take = [&](const v1::ListDiskFilesResponse& part) -> Status {
    Table table;
    for (const v1::DiskFile& file : part.files()) {
      if (Complain(file)) context.set_exit_status(1);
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
    if (!Complain(change.after())) Complain(change.before());
    return ChangeLetter(change) + Cat("\t", QuotePath(change.path()), "\n");
  }
  std::string patch = FormatPatch(change);
  if (Guarded(context)) return PatchForTerminal(patch, UseColor());
  if (context.Has("raw") || !HasControls(patch)) return patch;
  // A pipe often ends at a terminal. Escaped and left as a patch, this would apply other bytes.
  Remark(Cat(Quoted(change.path()),
             " has control characters, so its patch is only quoted; --raw gives one that applies"));
  return PatchAsRemarks(patch);
}

Status Diff(Context& context) {
  v1::DiffDisksRequest request;
  request.set_before_ref(context.operand(0));
  request.set_after_ref(context.operand(1));
  request.set_path(context.operand(2));
  request.set_omit_hunks(context.Has("name-status"));
  RemarkIfInMemory(request.path());
  const DiskClient disks(context.client());
  if (context.json()) {
    ASSIGN_OR_RETURN(const v1::DiffDisksResponse whole, disks.Diff(request));
    return PrintJson(whole);
  }
  uint64_t only_named = 0;
  RETURN_IF_ERROR(disks.Diff(request, [&](const v1::DiffDisksResponse& part) {
    std::string text;
    for (const v1::DiskChange& change : part.changes()) {
      text += ChangeText(context, change);
      if (change.content() != v1::DiskChange::SAME && change.hunks().empty()) ++only_named;
    }
    return Print(text);
  }));
  // Such a patch applies with no complaint, and whoever saves it may never read it.
  if (only_named > 0 && !request.omit_hunks() && isatty(STDOUT_FILENO) == 0) {
    Remark(Cat("the patch lacks the content of ", only_named, only_named > 1 ? " files" : " file",
               " (binary, too large or unreadable); its '#' lines say which"));
  }
  return OkStatus();
}

}  // namespace

void RemarkIfInMemory(const std::string& path) {
  const std::string folder = std::filesystem::path("/" + path + "/").lexically_normal();
  for (const char* covered : {"/dev", "/etc/hosts", "/proc", "/run", "/sys"}) {
    if (folder != Cat(covered, "/")) continue;
    Remark(Cat("a guest keeps its ", covered,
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
                   {"raw", "", "lets control characters reach a terminal"}},
       .examples = {"snapctl cat work@3 /etc/passwd", "snapctl cat work /src/out.tar > out.tar"},
       .run = CatFiles});
  commands.push_back(
      {.name = "files",
       .operands = "REF [PATH]",
       .summary = "lists a folder on a snapshot's disk, with no VM",
       .details = "Shows each file's mode, owner, size and time; '+' marks extended attributes. A "
                  "link is followed if '/' comes after it. Exits with 1 if something is damaged.",
       .options = {{"recursive", "", "lists all that is under it, with whole paths", 'r'}},
       .examples = {"snapctl files work@3 /etc", "snapctl files work /src -r"},
       .run = Files});
  commands.push_back(
      {.name = "diff",
       .operands = "REF REF [PATH]",
       .summary = "shows how two snapshots' files differ, with no VM",
       .details =
           "Prints a patch for 'git apply' or 'patch -p1'. Lines that begin with '#' tell the "
           "rest: folders, exact modes, owners, hard links, attributes, and files that are binary "
           "or too large to show. Times are not compared. Exits with 0 whether or not they "
           "differ.\n\n"
           "Control characters in a file are shown as escapes, and outside a terminal that file's "
           "patch is then behind '#' too.",
       .options = {{"name-status", "", "prints only A, M or D, a tab and the path"},
                   {"raw", "", "gives every patch byte for byte, and no colour"}},
       .examples = {"snapctl diff work@3 work@4", "snapctl diff work@0 work --name-status",
                    "snapctl diff work@0 try-2 /src --raw | git apply -p2"},
       .run = Diff});
}

}  // namespace snapvm::cli
