// Checks the daemon's host, with the daemon's help or without it.
#include <elf.h>
#include <fcntl.h>
#include <google/protobuf/util/json_util.h>
#include <unistd.h>

#include "absl/strings/str_join.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"

namespace snapvm::cli {
namespace {

constexpr Duration kHostCheckTimeout = std::chrono::minutes(1);

void AddCheck(v1::Daemon& report, const std::string& name, v1::HostCheck::Result result,
              std::string_view detail, const std::string& remedy = "") {
  v1::HostCheck& check = *report.add_checks();
  check.set_name(name);
  check.set_result(result);
  check.set_detail(Printable(detail));
  check.set_remedy(Printable(remedy));
}

StatusOr<std::string> FindDaemonProgram() {
  ASSIGN_OR_RETURN(const std::string directory, ProgramDirectory());
  const std::string beside = directory + "/snapvmd";
  return access(beside.c_str(), X_OK) == 0 ? beside : FindProgram("snapvmd");
}

// What a daemon would find if it were started.
StatusOr<v1::Daemon> RunDaemonCheck(const Context& context) {
  ASSIGN_OR_RETURN(const std::string program, FindDaemonProgram());
  ASSIGN_OR_RETURN(Pipe output, MakePipe());
  SpawnOptions options{.argv = {program, "--check"}, .fds = {-1, output.write.get(), -1}};
  if (context.Has("allow-emulation")) options.argv.emplace_back("--allow-emulation");
  if (context.Has("waive")) options.argv.push_back("--waive=" + context.Value("waive"));
  if (context.Has("config")) options.argv.push_back("--config=" + context.Value("config"));
  ASSIGN_OR_RETURN(const Child child, Child::Spawn(options));
  output.write.Reset();
  const StatusOr<std::string> json = ReadToEnd(output.read.get(), kMiB, After(kHostCheckTimeout));
  google::protobuf::util::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  v1::Daemon report;
  if (!json.ok() || !google::protobuf::util::JsonStringToMessage(*json, &report, lenient).ok() ||
      report.checks().empty()) {
    return absl::UnknownError(Cat(Quoted(absl::StrJoin(options.argv, " ")), " gave no report"));
  }
  return report;
}

v1::Daemon CheckDaemon(const Context& context) {
  StatusOr<v1::Daemon> running = context.client().GetDaemon();
  if (running.ok()) {
    AddCheck(*running, "daemon", v1::HostCheck::PASSED,
             Cat("snapvmd ", running->version(), " at ", context.client().address(), ", under ",
                 FormatAccelerator(running->platform())));
    return *std::move(running);
  }
  // This host says nothing about a daemon that is elsewhere, or that turned us away.
  const bool absent = ReasonOf(running.status()) == v1::DAEMON_UNAVAILABLE &&
                      context.client().address().starts_with("unix:");
  const StatusOr<v1::Daemon> checked = absent ? RunDaemonCheck(context) : v1::Daemon();
  v1::Daemon report = checked.value_or(v1::Daemon());
  if (!checked.ok()) {
    AddCheck(report, "snapvmd", v1::HostCheck::FAILED, ToStd(checked.status().message()),
             "run that to see why, or put a working snapvmd beside snapctl or on the PATH");
  }
  // The client's errors end in their way out.
  const std::string message(running.status().message());
  const size_t split = message.find("; ");
  AddCheck(report, "daemon", absent ? v1::HostCheck::WARNING : v1::HostCheck::FAILED,
           message.substr(0, split), split == std::string::npos ? "" : message.substr(split + 2));
  return report;
}

template <typename T>
Status ReadAt(int fd, uint64_t offset, T& value) {
  return ReadExactlyAt(fd, {reinterpret_cast<char*>(&value), sizeof value}, offset);
}

// A guest that has nothing but busybox has no libraries for it to load.
Status CheckStatic(const std::string& path) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  Elf64_Ehdr header{};
  RETURN_IF_ERROR(ReadAt(file.get(), 0, header));
  for (size_t i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    RETURN_IF_ERROR(ReadAt(file.get(), header.e_phoff + i * header.e_phentsize, segment));
    if (segment.p_type == PT_INTERP) return absl::FailedPreconditionError("linked dynamically");
  }
  return OkStatus();
}

void CheckTool(v1::Daemon& report, const std::string& program, const std::string& package,
               const std::string& needed_by) {
  const StatusOr<std::string> path = FindProgram(program);
  if (path.ok() && (!package.ends_with("-static") || CheckStatic(*path).ok())) {
    AddCheck(report, package, v1::HostCheck::PASSED, *path);
    return;
  }
  AddCheck(report, package, v1::HostCheck::WARNING,
           Cat(path.ok() ? *path + " is not static" : "not installed", "; only '", needed_by,
               "' needs it"),
           "apt-get install " + package);
}

Table::Cell Verdict(v1::HostCheck::Result result) {
  if (result == v1::HostCheck::PASSED) return {"ok", Color::kGreen};
  if (result == v1::HostCheck::FAILED) return {"FAILED", Color::kRed};
  return {"warning", Color::kYellow};
}

Status Doctor(Context& context) {
  v1::Daemon report = CheckDaemon(context);
  CheckTool(report, "busybox", "busybox-static", "image build --preset busybox");
  CheckTool(report, "mmdebstrap", "mmdebstrap", "image build --preset debian");
  CheckTool(report, "skopeo", "skopeo", "image pull");
  Table table;
  for (const v1::HostCheck& check : report.checks()) {
    table.AddRow({Verdict(check.result()), check.name(), check.detail()});
    if (check.result() != v1::HostCheck::PASSED && !check.remedy().empty()) {
      table.AddRow({"", "", {"to mend: " + check.remedy(), Color::kBold}});
    }
    if (check.result() == v1::HostCheck::FAILED) context.set_exit_status(1);
  }
  return context.PrintResult(report, table.Render());
}

}  // namespace

void AddDoctorCommand(Commands& commands) {
  commands.push_back(
      {.name = "doctor",
       .summary = "checks this host, and says how to fix what is missing",
       .details = "Asks the daemon if one is running, and otherwise runs 'snapvmd --check'. For a "
                  "daemon at SNAPVM_ADDR, the checks are of its host, and of the way to it. Exits "
                  "with 1 if a check failed; warnings do not count.",
       .options = {{"allow-emulation", "", "with no daemon: checks for one that has this option"},
                   {"waive", "STEP,...", "the same"},
                   {"config", "FILE", "the same"}},
       .examples = {"snapctl doctor"},
       .run = Doctor});
}

}  // namespace snapvm::cli
