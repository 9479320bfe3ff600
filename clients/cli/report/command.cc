// audit report.

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/audit/verification.h"
#include "clients/cli/commands.h"
#include "clients/cli/output.h"
#include "clients/cli/report/gather.h"
#include "clients/cli/report/page.h"
#include "clients/cli/work_filter.h"
#include "filetree/atomic_file.h"

namespace snapvm::cli {
namespace {

StatusOr<report::Request> RequestFrom(const Context& context) {
  report::Request request{.session = context.operand(0),
                          .pages = context.Has("pages"),
                          .with_forks = !context.Has("no-forks"),
                          .with_input = context.Has("input")};
  if (request.session.find('/') != std::string::npos || request.session.ends_with(".bundle")) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(request.session, ignored)) {
      return UsageError(Cat(Quoted(request.session),
                            " is a file; run 'snapctl audit import' on it, and name its session"));
    }
  }
  ASSIGN_OR_RETURN(request.trust, TrustFrom(context));
  ASSIGN_OR_RETURN(const auto from, context.Number("from", 0, UINT64_MAX));
  request.range.first = from.value_or(0);
  ASSIGN_OR_RETURN(const auto to, context.Number("to", 0, UINT64_MAX));
  request.range.last = to.value_or(UINT64_MAX);
  if (request.range.last < request.range.first) return UsageError("--to comes before --from");
  if (context.Has("work")) {
    ASSIGN_OR_RETURN(request.filter, FindWorkFilter(context.client(), {request.session}));
  }
  return request;
}

StatusOr<Fd> OpenDirectoryOf(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::file_status there = std::filesystem::status(path, ignored);
  if (!path.has_filename() || (exists(there) && !is_regular_file(there))) {
    return absl::InvalidArgumentError(
        Cat("cannot write ", Quoted(path.string()), ": it is not a regular file; name one"));
  }
  return OpenFile(path.has_parent_path() ? path.parent_path() : ".", O_RDONLY | O_DIRECTORY);
}

Status Report(Context& context) {
  const std::filesystem::path path = context.Value("output");
  if (path.empty()) return UsageError("give the page's file with -o FILE.html");
  if (path == "-" && (isatty(STDOUT_FILENO) != 0 || context.json())) {
    return UsageError("a page cannot share standard output with a terminal or JSON; name a file");
  }
  ASSIGN_OR_RETURN(const report::Request request, RequestFrom(context));
  // First, so that a wrong path is refused before the long work.
  Fd directory;
  std::optional<filetree::AtomicFile> file;
  if (path != "-") {
    ASSIGN_OR_RETURN(directory, OpenDirectoryOf(path));
    ASSIGN_OR_RETURN(auto created, filetree::AtomicFile::Create(directory.get(), path));
    file.emplace(std::move(created));
  }

  ProgressBar progress;
  ASSIGN_OR_RETURN(const report::Gathered gathered,
                   report::Gather(context.client(), request, progress));
  const std::string page = report::RenderPage(gathered.report);
  progress.Clear();
  const v1::Verification& verification = gathered.verification;
  if (!verification.intact()) context.set_exit_status(1);
  if (gathered.failures > 0) {
    PrintNotice(
        Cat(gathered.failures, " of the outputs and diffs could not be read; the page says why"));
  }
  if (!file) {
    if (!verification.intact()) PrintNotice(verification.finding().message());
    return Print(page);
  }

  RETURN_IF_ERROR(file->Append(page));
  if (fsync(file->fd()) != 0) return ErrnoError("sync the page");
  RETURN_IF_ERROR(file->Commit(directory.get(), path.filename()));
  if (fsync(directory.get()) != 0) return ErrnoError("sync the page's directory");
  const size_t sessions = gathered.report.sessions.size();
  return context.PrintResult(
      verification,
      Cat(RenderVerification(verification, UseColor()), "Wrote ", Printable(path.string()), ": ",
          FormatSize(page.size()), ", ", sessions, sessions == 1 ? " session\n" : " sessions\n"));
}

}  // namespace

void AddAuditReportCommands(Commands& commands) {
  std::vector<Option> options = {
      {"output", "FILE", "where to write it; - for stdout", 'o'},
      {"from", "N", "the first of the session's steps to show"},
      {"to", "N", "the last"},
      {"no-forks", "", "leaves out the sessions that descend from it"},
      {"input", "", "also shows commands' input and the values of their environment"},
      WorkOption(),
      {"pages", "", "also checks every page of the snapshots and the output"}};
  for (Option& option : TrustOptions()) options.push_back(std::move(option));
  commands.push_back(
      {.name = "audit report",
       .operands = "SESSION",
       .summary = "writes a session's history as one HTML page",
       .details =
           "The page has its forks and ancestors, each step's output and diff, each turn's "
           "transcript, its network use, approvals and policies, and the result of 'audit "
           "verify'. If that fails, the page is written all the same, and the exit status is 1.",
       .options = options,
       .examples = {"snapctl audit report work -o work.html --key daemon.pub --head \"$head\""},
       .run = Report});
}

}  // namespace snapvm::cli
