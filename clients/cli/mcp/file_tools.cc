// The tools that read and change files. They need no program in the guest.
#include <algorithm>

#include "base/text.h"
#include "clients/cli/file_text.h"
#include "clients/cli/format.h"
#include "clients/cli/mcp/edit.h"
#include "clients/cli/mcp/excerpt.h"
#include "clients/cli/mcp/tool.h"

namespace snapvm::cli::mcp {
namespace {

// How far into a file lines are counted.
constexpr uint64_t kMaxScanBytes = 256 * kMiB;
constexpr size_t kMaxNameBytes = 255;

StatusOr<v1::GuestPath> PathOf(const ToolCall& call) {
  const std::string path = call.Text("path");
  if (path == "~" || path.starts_with("~/")) {
    return absl::InvalidArgumentError("only a shell knows what ~ stands for; give the full path");
  }
  return call.sandbox.defaults().Locate(path);
}

// Passes the file from `offset` on to `take`, until that returns false.
Status ReadPieces(const ToolCall& call, const Sandbox::Session& session, uint64_t offset,
                  const std::function<bool(std::string_view)>& take) {
  v1::ReadFileRequest request;
  request.set_session(session.id);
  ASSIGN_OR_RETURN(*request.mutable_file(), PathOf(call));
  request.set_offset(offset);
  ASSIGN_OR_RETURN(GuestFileReader reader, call.client.ReadFile(request));
  while (!call.cancelled.stop_requested()) {
    ASSIGN_OR_RETURN(const std::string piece, reader.Read());
    if (piece.empty() || !take(piece)) return OkStatus();
  }
  return absl::CancelledError("cancelled");
}

StatusOr<v1::Step> Store(const ToolCall& call, const Sandbox::Session& session,
                         std::string_view content, const char* tool) {
  v1::WriteFileRequest::Start start;
  start.set_session(session.id);
  ASSIGN_OR_RETURN(*start.mutable_file(), PathOf(call));
  call.sandbox.defaults().Label(start, tool);
  ASSIGN_OR_RETURN(GuestFileWriter writer, call.client.WriteFile(std::move(start)));
  RETURN_IF_ERROR(writer.Write(content));
  ASSIGN_OR_RETURN(const v1::FileChange change, writer.Finish());
  return change.step();
}

Status CheckNotUtf16(std::string_view start) {
  if (!start.starts_with("\xff\xfe") && !start.starts_with("\xfe\xff")) return OkStatus();
  return absl::FailedPreconditionError("the file is UTF-16; convert it with run, as by iconv");
}

// Some of a file, from the start of a line.
struct Window {
  std::string bytes;
  uint64_t offset = 0;
  uint64_t line = 1;  // Less than was asked for if the file or the scan ended first.
};

// More than the budget, unless the file ends.
StatusOr<Window> ReadFromLine(const ToolCall& call, const Sandbox::Session& session,
                              uint64_t line) {
  Window window;
  RETURN_IF_ERROR(ReadPieces(call, session, 0, [&](std::string_view piece) {
    while (window.line < line && !piece.empty()) {
      const size_t end = piece.find('\n');
      const size_t passed = end == std::string_view::npos ? piece.size() : end + 1;
      window.line += end == std::string_view::npos ? 0 : 1;
      window.offset += passed;
      piece.remove_prefix(passed);
    }
    window.bytes += piece;
    return window.bytes.size() <= call.budget && window.offset <= kMaxScanBytes;
  }));
  if (window.offset > kMaxScanBytes) {
    return absl::OutOfRangeError(Cat("lines are counted only in the first ",
                                     FormatSize(kMaxScanBytes), "; give offset, or run tail"));
  }
  return window;
}

std::string Numbered(const Window& window, uint64_t max_lines, size_t budget) {
  std::string text;
  std::string_view rest = window.bytes;
  uint64_t number = window.line;
  bool has_crlf = false;
  const auto notes = [&] { return has_crlf ? "[lines end in CRLF, which edit keeps]\n" : ""; };
  for (; !rest.empty() && number - window.line < max_lines; ++number) {
    const std::string_view whole = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    const size_t end_size = whole.ends_with("\r\n") ? 2 : whole.ends_with('\n') ? 1 : 0;
    const std::string_view line = whole.substr(0, whole.size() - end_size);
    const std::string label = Cat(number, "\t");
    const size_t room = budget - std::min(budget, text.size() + label.size() + 1);
    const size_t fitting = FittingBytes(line, room);
    if (!text.empty() && (fitting < line.size() || room == 0)) break;
    text += Cat(label, PrintableLines(line.substr(0, fitting)), "\n");
    if (fitting < line.size()) {
      return Cat(text, "[the line goes on; call read with offset ", window.offset + fitting,
                 " for its rest, or with line ", number + 1, "]\n");
    }
    has_crlf |= end_size == 2;
    rest.remove_prefix(whole.size());
  }
  return Cat(text, notes(),
             rest.empty() ? "" : Cat("[there is more; call read with line ", number, "]\n"));
}

StatusOr<ToolResult> ReadBytes(const ToolCall& call, const Sandbox::Session& session,
                               uint64_t offset) {
  if (call.Number("line") || call.Number("max_lines")) {
    return absl::InvalidArgumentError("offset counts bytes; give it without line and max_lines");
  }
  Excerpt page(call.budget, offset);
  RETURN_IF_ERROR(ReadPieces(call, session, offset, [&](std::string_view piece) {
    page.Add(piece);
    return !page.page_is_full();
  }));
  if (page.end() == offset) return ToolResult{Cat("[the file has nothing at offset ", offset, "]")};
  return ToolResult{page.Page("call read with")};
}

StatusOr<ToolResult> ReadText(const ToolCall& call) {
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session, call.sandbox.Use(call.Text("session")));
  if (const auto offset = call.Number("offset")) return ReadBytes(call, *session, *offset);
  const uint64_t line = call.Number("line").value_or(1);
  ASSIGN_OR_RETURN(const Window window, ReadFromLine(call, *session, line));
  if (window.bytes.empty()) {
    if (window.offset == 0) return ToolResult{"[the file is empty]"};
    return absl::OutOfRangeError(Cat("the file ends before line ", line, ", after ",
                                     Pluralize(window.line - 1, "line end"),
                                     "; give a lower line"));
  }
  if (window.offset == 0) RETURN_IF_ERROR(CheckNotUtf16(window.bytes));
  if (window.bytes.find('\0') < call.budget) {
    return absl::FailedPreconditionError(
        "the file is binary; give offset 0 to see its bytes as escapes, or run a program on it");
  }
  return ToolResult{Numbered(window, call.Number("max_lines").value_or(UINT64_MAX), call.budget)};
}

StatusOr<ToolResult> WriteText(const ToolCall& call) {
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session, call.sandbox.Use(call.Text("session")));
  const CancellableMutex::Lock lock = session->editing.Acquire(kNoDeadline, call.cancelled);
  if (!lock) return absl::CancelledError("cancelled");
  const std::string content = call.Text("content");
  ASSIGN_OR_RETURN(const v1::Step step, Store(call, *session, content, "write"));
  return ToolResult{
      Cat("Wrote ", Pluralize(content.size(), "byte"), ". [", StepRef(*session, step), "]")};
}

StatusOr<ToolResult> EditText(const ToolCall& call) {
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session, call.sandbox.Use(call.Text("session")));
  // Models send several edits of one file at once, and none may undo another.
  const CancellableMutex::Lock lock = session->editing.Acquire(kNoDeadline, call.cancelled);
  if (!lock) return absl::CancelledError("cancelled");
  std::string content;
  RETURN_IF_ERROR(ReadPieces(call, *session, 0, [&](std::string_view piece) {
    content += piece;
    return content.size() <= kMaxEditBytes;
  }));
  if (content.size() > kMaxEditBytes) {
    return absl::ResourceExhaustedError(
        Cat("the file is past the limit of ", FormatSize(kMaxEditBytes), "; change it with run"));
  }
  RETURN_IF_ERROR(CheckNotUtf16(content));
  ASSIGN_OR_RETURN(
      const Edited edited,
      ReplaceText(content, call.Text("old_text"), call.Text("new_text"), call.Flag("replace_all")));
  ASSIGN_OR_RETURN(const v1::Step step, Store(call, *session, edited.content, "edit"));
  return ToolResult{Cat("Made ", Pluralize(edited.replacements, "replacement"), ", from line ",
                        edited.first_line, ". [", StepRef(*session, step), "]")};
}

StatusOr<ToolResult> ListDirectory(const ToolCall& call) {
  ASSIGN_OR_RETURN(const Sandbox::SessionPtr session, call.sandbox.Use(call.Text("session")));
  v1::ListFilesRequest request;
  request.set_session(session->id);
  ASSIGN_OR_RETURN(*request.mutable_directory(), PathOf(call));
  ASSIGN_OR_RETURN(const std::vector<v1::FileInfo> files, call.client.ListFiles(request));
  if (files.empty()) return ToolResult{"[the directory is empty]"};
  Excerpt listing(call.budget, call.Number("offset").value_or(0));
  uint64_t position = 0;
  for (const v1::FileInfo& file : files) {
    const std::string after = file.type() == v1::FileInfo::DIRECTORY ? "/"
                              : file.type() == v1::FileInfo::SYMLINK
                                  ? " -> " + Printable(file.link_target(), kMaxNameBytes)
                                  : "";
    const std::string line =
        Cat(FormatMode(file), " ", file.uid(), ":", file.gid(), " ", file.size_bytes(), " ",
            Printable(file.name(), kMaxNameBytes), after, "\n");
    listing.AddAt(position, line);
    position += line.size();
  }
  const char* how = "call list with the same path and";
  return ToolResult{Cat(call.Number("offset") ? listing.Page(how) : listing.HeadAndTail(how), "[",
                        Pluralize(files.size(), "entry", "entries"), "]")};
}

}  // namespace

void AddFileTools(Tools& tools) {
  const Parameter path{"path", Parameter::kText, "The file, in the session.", true};
  tools.push_back(
      {.name = "read",
       .title = "Read a file",
       .description = "Gives a page of a text file. Each line comes after its number and a tab, "
                      "which are not part of the file. If there is more, it says how to go on.",
       .parameters = {path,
                      {"line", Parameter::kNumber, "The first line to give. Default: 1.", false, 1},
                      {"max_lines", Parameter::kNumber, "Default: as many as fit.", false, 1},
                      {"offset", Parameter::kNumber,
                       "In place of line: gives bytes from this one on, with no line numbers. For "
                       "very long lines and binary files."},
                      SessionParameter()},
       .hints = kOnlyReads,
       .run = ReadText});
  tools.push_back({.name = "write",
                   .title = "Write a file",
                   .description =
                       "Makes a file, with any directories above it, or replaces all of its "
                       "content. To change a part, use edit.",
                   .parameters = {path,
                                  {"content", Parameter::kText, "Its whole text.", true},
                                  SessionParameter()},
                   .hints = {.destructive = true, .idempotent = true},
                   .run = WriteText});
  tools.push_back(
      {.name = "edit",
       .title = "Edit a file",
       .description = "Replaces text in a file. It must match exactly, spaces included, and in one "
                      "place only. Write line ends as \\n: the file's own kind is kept.",
       .parameters = {path,
                      {"old_text", Parameter::kText, "The text to replace.", true},
                      {"new_text", Parameter::kText, "What to put in its place.", true},
                      {"replace_all", Parameter::kFlag, "Replaces it in every place that has it."},
                      SessionParameter()},
       .hints = {.destructive = true},
       .run = EditText});
  tools.push_back(
      {.name = "list",
       .title = "List a directory",
       .description =
           "Gives the mode, owner, size in bytes and name of each entry in a directory. To "
           "search a tree, run find or grep.",
       .parameters = {{"path", Parameter::kText, "The directory. Default: where commands start."},
                      {"offset", Parameter::kNumber, "Where to go on, as a long listing says."},
                      SessionParameter()},
       .hints = kOnlyReads,
       .run = ListDirectory});
}

}  // namespace snapvm::cli::mcp
