// audit verify, export, import, key and log.

#include "clients/cli/commands.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/audit/verification.h"
#include "clients/cli/history.h"
#include "clients/cli/output.h"
#include "snapvm/audit.h"

namespace snapvm::cli {
namespace {

using Item = v1::BundleImport::Item;

AuditProgress ShowIn(ProgressBar& bar) {
  return [&bar](const v1::Progress& progress) {
    bar.Update(progress.stage(), progress.done_bytes(), progress.total_bytes());
  };
}

StatusOr<Fd> OpenBundle(const std::string& path) {
  if (path != "-") return OpenFile(path, O_RDONLY);
  if (isatty(STDIN_FILENO) != 0) return UsageError("standard input is a terminal; name a bundle");
  Fd copy(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) return ErrnoError("read standard input");
  return copy;
}

std::string NameOf(const std::string& path) { return path == "-" ? "the bundle" : Quoted(path); }

// A session's name has no slash. A directory, such as a project's, may well have a session's name.
bool IsFile(const std::string& operand) {
  struct stat file {};
  return operand == "-" || operand.find('/') != std::string::npos ||
         (stat(operand.c_str(), &file) == 0 && !S_ISDIR(file.st_mode));
}

StatusOr<v1::Verification> VerifyFile(const std::string& path, const v1::Trust& trust) {
  ASSIGN_OR_RETURN(const Fd file, OpenBundle(path));
  ProgressBar bar;
  StatusOr<v1::Verification> result = VerifyBundle(file.get(), trust, ShowIn(bar));
  if (result.ok()) return result;
  return Annotate(result.status(), Cat("cannot verify ", NameOf(path)));
}

StatusOr<v1::Verification> VerifyOnDaemon(const Context& context, const v1::Trust& trust) {
  v1::VerifyRecordRequest request;
  request.set_session(context.operand(0));
  if (context.Has("daemon")) request.set_daemon(true);
  *request.mutable_trust() = trust;
  request.set_pages(context.Has("pages"));
  ProgressBar bar;
  bar.Update("Checking");
  StatusOr<v1::Verification> result = AuditClient(context.client()).VerifyRecord(request);
  const v1::ErrorReason reason = ReasonOf(result.status());
  if (request.daemon() || (reason != v1::SESSION_NOT_FOUND && reason != v1::DAEMON_UNAVAILABLE)) {
    return result;
  }
  return Annotate(result.status(), Cat(Quoted(request.session()), " is not a file"));
}

Status Verify(Context& context) {
  if (context.Has("daemon") != context.operands().empty()) {
    return UsageError("give one of a session, a bundle's file and --daemon");
  }
  ASSIGN_OR_RETURN(const v1::Trust trust, TrustFrom(context));
  ASSIGN_OR_RETURN(const v1::Verification result, IsFile(context.operand(0))
                                                      ? VerifyFile(context.operand(0), trust)
                                                      : VerifyOnDaemon(context, trust));
  if (!result.intact()) context.set_exit_status(1);
  return context.PrintResult(result, RenderVerification(result, UseColor()));
}

Status Export(Context& context) {
  const std::string path = context.Value("output");
  if (path.empty()) return UsageError("give the bundle's file with -o FILE");
  if (path == "-" && (isatty(STDOUT_FILENO) != 0 || context.json())) {
    return UsageError("a bundle cannot share standard output with a terminal or JSON; name a file");
  }
  v1::ExportBundleRequest request;
  request.set_session(context.operand(0));
  request.set_without_forks(context.Has("no-forks"));
  request.set_without_image(context.Has("without-image"));
  const AuditClient client(context.client());
  ProgressBar bar;
  ASSIGN_OR_RETURN(const v1::Bundle bundle,
                   path == "-" ? client.ExportBundle(request, STDOUT_FILENO, ShowIn(bar))
                               : client.ExportBundle(request, path, ShowIn(bar)));
  bar.Clear();
  if (request.without_image() && !bundle.has_left_out()) {
    PrintNotice("the bundle is complete: the image or the session that it began from is gone");
  }
  if (path == "-") return OkStatus();
  Table table;
  table.AddRow({"Bundle", Cat(path, ": ", FormatSize(bundle.size_bytes()), ", ", bundle.sessions(),
                              bundle.sessions() == 1 ? " session" : " sessions")});
  if (bundle.has_left_out()) table.AddRow({"Left out", DescribeLeftOut(bundle.left_out())});
  table.AddRow({"Head", bundle.head()});
  table.AddRow({"Key", bundle.key()});
  return context.PrintResult(bundle, table.Render());
}

// What finds the session here: its name or, if that finds another, its id.
std::string RefOf(const Client& client, const Item& item) {
  const StatusOr<v1::Session> named = client.GetSession(item.name());
  return named.ok() && named->id() == item.session_id() ? item.name() : item.session_id();
}

Status Import(Context& context) {
  const std::string path = context.operand(0);
  ASSIGN_OR_RETURN(const v1::Trust trust, TrustFrom(context));
  ASSIGN_OR_RETURN(const Fd file, OpenBundle(path));
  ProgressBar bar;
  const StatusOr<v1::BundleImport> result =
      AuditClient(context.client()).ImportBundle(file.get(), trust, ShowIn(bar));
  bar.Clear();
  RETURN_IF_ERROR(Annotate(result.status(), Cat("cannot import ", NameOf(path))));
  if (context.json()) return PrintJson(*result);
  std::string refs;
  for (const Item& item : result->sessions()) {
    const std::string ref = RefOf(context.client(), item);
    refs += Printable(ref) + "\n";
    const std::string session = Cat("session ", Quoted(item.name()));
    if (item.outcome() == Item::UNCHANGED) PrintNotice(Cat(session, " was here already"));
    if (item.outcome() == Item::EXTENDED) PrintNotice(Cat(session, " was here, and now has more"));
    if (ref != item.name()) PrintNotice(Cat(session, " shares its name here; use its id, ", ref));
  }
  if (!result->verification().keys_trusted()) {
    PrintNotice(Cat("no --key was given, so anyone may have made it; it is signed with ",
                    result->verification().bundle().key()));
  }
  return Print(refs);
}

Status Key(Context& context) {
  ASSIGN_OR_RETURN(const v1::SigningKey key, AuditClient(context.client()).GetSigningKey());
  return context.PrintResult(key, Printable(key.key()) + "\n");
}

Status DaemonLog(Context& context) {
  ASSIGN_OR_RETURN(const auto events, AuditClient(context.client()).ListDaemonEvents());
  if (!context.json()) return Print(RenderLog(events, /*headings=*/true, UseColor()));
  for (const v1::Event& event : events) RETURN_IF_ERROR(PrintJson(event));
  return OkStatus();
}

}  // namespace

void AddAuditCommands(Commands& commands) {
  std::vector<Option> verify_options = TrustOptions();
  verify_options.push_back({"pages", "", "also reads every page of a session; always for a file"});
  verify_options.push_back({"daemon", "", "checks the daemon's own record"});

  commands.push_back({.name = "audit", .summary = "verifies records, and hands them over"});
  commands.push_back(
      {.name = "audit verify",
       .operands = "[SESSION|FILE]",
       .summary = "checks that a record or a bundle is as it was signed",
       .details = "Names the first entry that was changed, dropped or reordered, and then exits "
                  "with 1. A file, or - for stdin, needs no daemon. Only a key that you "
                  "got elsewhere shows who signed, and only a head that you kept shows that "
                  "nothing was cut off: every result has one, as recordHead.",
       .options = verify_options,
       .examples = {"snapctl audit verify work --pages",
                    "snapctl audit verify work.bundle --key daemon.pub --head \"$head\""},
       .run = Verify});
  commands.push_back(
      {.name = "audit export",
       .operands = "SESSION",
       .summary = "writes a session's record and snapshots to one file",
       .details =
           "With it come its forks, and its ancestors up to each fork. A bundle is signed "
           "but not encrypted, and holds all that was in the guests' memory and disks. One made "
           "--without-image imports only where an earlier bundle or a pull has brought the "
           "same booted image.",
       .options = {{"output", "FILE", "where to write it; - for stdout", 'o'},
                   {"no-forks", "", "leaves out the sessions that descend from it"},
                   {"without-image", "",
                    "leaves out the pages of the booted image that it began from"}},
       .examples = {"snapctl audit export work -o work.bundle",
                    "snapctl audit export work -o later.bundle --without-image"},
       .run = Export});
  commands.push_back(
      {.name = "audit import",
       .operands = "FILE",
       .summary = "verifies a bundle, and adds its sessions to be read",
       .details = "Prints their names, the exported one first. They can be read, inspected and "
                  "replayed, but not changed; 'snapctl purge' erases one. A later bundle of the "
                  "same session adds what is new. FILE may be - for stdin.",
       .options = TrustOptions(),
       .examples = {"snapctl audit import work.bundle --key daemon.pub"},
       .run = Import});
  commands.push_back({.name = "audit key",
                      .summary = "prints the public key with which the daemon signs",
                      .examples = {"snapctl audit key > daemon.pub"},
                      .run = Key});
  commands.push_back({.name = "audit log",
                      .summary = "lists the daemon's own record: tokens, purges, holds and more",
                      .examples = {"snapctl audit log --json"},
                      .run = DaemonLog});
}

}  // namespace snapvm::cli
