// Files in a running session: cp, and the group "file".
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "clients/cli/operands.h"
#include "clients/cli/policy/approvals.h"

namespace snapvm::cli {
namespace {

constexpr size_t kReadBytes = 256 * kKiB;

Option UserOption() {
  return {"user", "USER[:GROUP]", "acts as this user of the guest; default: the image's", 'u'};
}

v1::GuestPath InGuest(const Context& context, const std::string& path) {
  v1::GuestPath guest_path;
  guest_path.set_path(path);
  guest_path.set_user(context.Value("user"));
  return guest_path;
}

template <typename Request>
Status ApplyMode(const Context& context, Request& request) {
  if (!context.Has("mode")) return OkStatus();
  ASSIGN_OR_RETURN(const uint32_t mode, ParseMode(context.Value("mode")));
  request.set_mode(mode);
  return OkStatus();
}

Status PrintChange(const Context& context, const StatusOr<v1::FileChange>& change) {
  RETURN_IF_ERROR(change.status());
  WarnIfUnsynced(change->step());
  return context.PrintResult(*change, "");
}

Status ReadToOutput(const Context& context, const std::string& session, const std::string& path) {
  v1::ReadFileRequest request;
  request.set_session(session);
  *request.mutable_file() = InGuest(context, path);
  ASSIGN_OR_RETURN(const std::optional<uint64_t> offset, context.Size("offset"));
  ASSIGN_OR_RETURN(const std::optional<uint64_t> limit, context.Size("limit"));
  if (limit == 0) return UsageError("--limit cannot be 0; leave it out to read to the end");
  request.set_offset(offset.value_or(0));
  request.set_limit_bytes(limit.value_or(0));
  ASSIGN_OR_RETURN(GuestFileReader reader, context.client().ReadFile(request));
  for (v1::ReadFileResponse piece;;) {
    ASSIGN_OR_RETURN(*piece.mutable_data(), reader.Read());
    if (piece.data().empty()) return OkStatus();
    RETURN_IF_ERROR(context.PrintResult(piece, piece.data()));
  }
}

StatusOr<v1::FileChange> WriteFromInput(const Context& context, const std::string& session,
                                        const std::string& path) {
  v1::WriteFileRequest::Start start;
  start.set_session(session);
  *start.mutable_file() = InGuest(context, path);
  RETURN_IF_ERROR(ApplyMode(context, start));
  RETURN_IF_ERROR(context.DescribeStep(start));
  ASSIGN_OR_RETURN(GuestFileWriter writer, context.client().WriteFile(start));
  ProgressBar bar;
  const bool typed = isatty(STDIN_FILENO) != 0;
  std::string buffer(kReadBytes, '\0');
  for (uint64_t done = 0;;) {
    const StatusOr<size_t> got = ReadSome(STDIN_FILENO, buffer);
    if (!got.ok()) return Annotate(got.status(), "standard input");
    if (*got == 0) return writer.Finish();
    RETURN_IF_ERROR(writer.Write({buffer.data(), *got}));
    if (!typed) bar.Update("writing", done += *got);
  }
}

// 0 for a tree, whose size would take a walk of its own to learn.
uint64_t SizeIfLocalFile(const CopyOperand& source) {
  struct stat info {};
  const bool known =
      source.session.empty() && lstat(source.path.c_str(), &info) == 0 && S_ISREG(info.st_mode);
  return known ? info.st_size : 0;
}

// With nothing in a FileChange if the destination is local.
StatusOr<v1::FileChange> CopyTree(const Context& context, const CopyOperand& source,
                                  const CopyOperand& destination) {
  ProgressBar bar;
  CopyOptions options{.request_id = context.request_id()};
  ASSIGN_OR_RETURN(options.labels, context.Labels());
  options.on_progress = [&bar, total = SizeIfLocalFile(source)](uint64_t bytes) {
    bar.Update("copying", bytes, total);
  };
  options.on_skipped = [&](const v1::FileInfo& entry) {
    bar.Clear();
    PrintNotice(Cat("skipped the ", Words(v1::FileInfo::Type_Name(entry.type())), " ",
                    Quoted(entry.name().empty() ? source.path : entry.name())));
  };
  const GuestLocation from{source.session, source.path, context.Value("user")};
  const GuestLocation to{destination.session, destination.path, context.Value("user")};
  if (source.session.empty()) return context.client().CopyIn(source.path, to, options);
  if (!destination.session.empty()) return context.client().CopyBetween(from, to, options);
  RETURN_IF_ERROR(context.client().CopyOut(from, destination.path, options));
  return v1::FileChange();
}

Status Copy(Context& context) {
  ASSIGN_OR_RETURN(const CopyOperand source, ParseCopyOperand(context.operand(0)));
  ASSIGN_OR_RETURN(const CopyOperand destination, ParseCopyOperand(context.operand(1)));
  if (source.session.empty() && destination.session.empty()) {
    return UsageError("cp: both sides are local; write one as SESSION:/path");
  }
  if (destination.is_standard_stream()) return ReadToOutput(context, source.session, source.path);
  if (!destination.session.empty()) ReportPendingApprovals(context.client(), destination.session);
  return PrintChange(context, source.is_standard_stream()
                                  ? WriteFromInput(context, destination.session, destination.path)
                                  : CopyTree(context, source, destination));
}

Status Read(Context& context) {
  return context.ForEachOperand(1, [&](const std::string& path, const std::string&) {
    return ReadToOutput(context, context.operand(0), path);
  });
}

Status Write(Context& context) {
  ReportPendingApprovals(context.client(), context.operand(0));
  return PrintChange(context, WriteFromInput(context, context.operand(0), context.operand(1)));
}

std::vector<Table::Cell> FileRow(const v1::FileInfo& file, const std::string& name) {
  return {FormatMode(file), Cat(file.uid(), ":", file.gid()), Cat(file.size_bytes()),
          FormatTime(file.modify_time()),
          file.type() == v1::FileInfo::SYMLINK ? Cat(name, " -> ", file.link_target()) : name};
}

Status Stat(Context& context) {
  return context.ForEachOperand(1, [&](const std::string& path, const std::string&) -> Status {
    v1::StatFileRequest request;
    request.set_session(context.operand(0));
    *request.mutable_file() = InGuest(context, path);
    request.set_follow_link(context.Has("follow"));
    ASSIGN_OR_RETURN(const v1::FileInfo file, context.client().StatFile(request));
    Table table;
    table.AddRow(FileRow(file, path));
    return context.PrintResult(file, table.Render());
  });
}

Status ListFiles(Context& context) {
  v1::ListFilesRequest request;
  request.set_session(context.operand(0));
  *request.mutable_directory() =
      InGuest(context, context.operands().size() > 1 ? context.operand(1) : ".");
  ASSIGN_OR_RETURN(const std::vector<v1::FileInfo> files, context.client().ListFiles(request));
  if (context.json()) return PrintJsonList(files, &v1::ListFilesResponse::mutable_files);
  Table table;
  for (const v1::FileInfo& file : files) table.AddRow(FileRow(file, file.name()));
  return Print(table.Render());
}

Status MakeDirectories(Context& context) {
  ReportPendingApprovals(context.client(), context.operand(0));
  v1::MakeDirectoryRequest request;
  request.set_session(context.operand(0));
  RETURN_IF_ERROR(ApplyMode(context, request));
  RETURN_IF_ERROR(context.DescribeStep(request));
  return context.ForEachOperand(1, [&](const std::string& path, const std::string& id) {
    *request.mutable_directory() = InGuest(context, path);
    request.set_request_id(id);
    return PrintChange(context, context.client().MakeDirectory(request));
  });
}

Status Move(Context& context) {
  ReportPendingApprovals(context.client(), context.operand(0));
  v1::MoveFileRequest request;
  request.set_session(context.operand(0));
  *request.mutable_source() = InGuest(context, context.operand(1));
  request.set_destination(context.operand(2));
  RETURN_IF_ERROR(context.DescribeStep(request));
  return PrintChange(context, context.client().MoveFile(request));
}

Status RemoveFile(Context& context) {
  ReportPendingApprovals(context.client(), context.operand(0));
  v1::RemoveFileRequest request;
  request.set_session(context.operand(0));
  request.set_recursive(context.Has("recursive"));
  RETURN_IF_ERROR(context.DescribeStep(request));
  return context.ForEachOperand(1, [&](const std::string& path, const std::string& id) {
    *request.mutable_file() = InGuest(context, path);
    request.set_request_id(id);
    return PrintChange(context, context.client().RemoveFile(request));
  });
}

Status Watch(Context& context) {
  v1::WatchFilesRequest request;
  request.set_session(context.operand(0));
  *request.mutable_directory() = InGuest(context, context.operand(1));
  request.set_recursive(context.Has("recursive"));
  ASSIGN_OR_RETURN(FileWatch watch, context.client().WatchFiles(request));
  PrintNotice(Cat("watching ", context.operand(1)));
  while (true) {
    ASSIGN_OR_RETURN(const std::vector<v1::FileEvent> events, watch.Next());
    if (events.empty()) return OkStatus();
    for (const v1::FileEvent& event : events) {
      const std::string line = Cat(
          Words(v1::FileEvent::Kind_Name(event.kind())), " ",
          event.old_path().empty() ? "" : Printable(event.old_path()) + " -> ",
          event.path().empty() ? "." : Printable(event.path()), event.directory() ? "/\n" : "\n");
      RETURN_IF_ERROR(context.PrintResult(event, line));
    }
  }
}

}  // namespace

void AddFileCommands(Commands& commands) {
  commands.push_back(
      {.name = "cp",
       .operands = "SRC DST",
       .summary = "copies files and directories into, out of or between sessions",
       .details =
           "Either side, or both, is SESSION:PATH. As with 'cp -a', modes, links and times "
           "are kept, SRC goes inside DST if that is a directory, and 'DIR/.' stands for what is "
           "in DIR. Missing parents are made.\n\n"
           "'-' is stdin or stdout, for one file. Write a local name that has a "
           "colon with './' before it.",
       .options = {UserOption(), LabelOption(), RequestIdOption()},
       .examples = {"snapctl cp ./project work:/src", "snapctl cp work:/src/build/. out",
                    "snapctl cp try-2:/src/fix.patch work:/tmp/",
                    "git diff | snapctl cp - work:/tmp/local.patch"},
       .run = Copy});
  commands.push_back({.name = "file",
                      .summary = "reads and changes files in a session",
                      .details = "These need no program in the guest. A relative PATH starts where "
                                 "a command would. Each change is a step."});
  commands.push_back({.name = "file read",
                      .operands = "SESSION PATH...",
                      .summary = "prints files, byte for byte",
                      .options = {{"offset", "SIZE", "skips this much of each"},
                                  {"limit", "SIZE", "reads at most this much of each"},
                                  UserOption()},
                      .examples = {"snapctl file read work /etc/os-release"},
                      .run = Read});
  commands.push_back(
      {.name = "file write",
       .operands = "SESSION PATH",
       .summary = "writes stdin to a file",
       .details = "Makes its parents. The file changes all at once, or not at all.",
       .options = {{"mode", "OCTAL", "its permissions; default: as they were, else 644"},
                   UserOption(),
                   LabelOption(),
                   RequestIdOption()},
       .examples = {"snapctl file write work /usr/local/bin/check --mode 755 < check.sh"},
       .run = Write});
  commands.push_back(
      {.name = "file stat",
       .operands = "SESSION PATH...",
       .summary = "prints files' mode, owner, size and time",
       .options = {{"follow", "", "describes what a link points to", 'L'}, UserOption()},
       .examples = {"snapctl file stat work /bin/sh"},
       .run = Stat});
  commands.push_back({.name = "file ls",
                      .operands = "SESSION [PATH]",
                      .summary = "lists a directory",
                      .options = {UserOption()},
                      .examples = {"snapctl file ls work /src"},
                      .run = ListFiles});
  commands.push_back({.name = "file mkdir",
                      .operands = "SESSION PATH...",
                      .summary = "makes directories, with their parents",
                      .options = {{"mode", "OCTAL", "their permissions; default: 755"},
                                  UserOption(),
                                  LabelOption(),
                                  RequestIdOption()},
                      .examples = {"snapctl file mkdir work /src/build"},
                      .run = MakeDirectories});
  commands.push_back({.name = "file mv",
                      .operands = "SESSION PATH NEW_PATH",
                      .summary = "renames a file or a directory",
                      .details = "A file or an empty directory at NEW_PATH is replaced.",
                      .options = {UserOption(), LabelOption(), RequestIdOption()},
                      .examples = {"snapctl file mv work /src/a.c /src/b.c"},
                      .run = Move});
  commands.push_back(
      {.name = "file rm",
       .operands = "SESSION PATH...",
       .summary = "removes files and directories",
       .options = {{"recursive", "", "removes a directory with all that is in it", 'r'},
                   UserOption(),
                   LabelOption(),
                   RequestIdOption()},
       .examples = {"snapctl file rm work -r /src/build"},
       .run = RemoveFile});
  commands.push_back(
      {.name = "file watch",
       .operands = "SESSION PATH",
       .summary = "prints the changes in a directory as they happen",
       .details =
           "Goes on until it is interrupted, or the directory goes. It keeps the session awake.",
       .options = {{"recursive", "", "also the directories below it, present and future", 'r'},
                   UserOption()},
       .examples = {"snapctl file watch work -r /src"},
       .run = Watch});
}

}  // namespace snapvm::cli
