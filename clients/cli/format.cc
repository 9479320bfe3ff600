#include "clients/cli/format.h"

#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::cli {

std::string FormatTime(const google::protobuf::Timestamp& time) {
  const time_t seconds = time.seconds();
  tm parts{};
  if (localtime_r(&seconds, &parts) == nullptr) return "?";
  char text[64];
  return {text, strftime(text, sizeof text, "%F %T", &parts)};
}

std::string FormatAge(const google::protobuf::Timestamp& time) {
  const int64_t now = std::time(nullptr);
  const int64_t seconds = now - std::clamp<int64_t>(time.seconds(), 0, now);
  if (seconds < 60) return Cat(seconds, "s ago");
  if (seconds < 3600) return Cat(seconds / 60, "m ago");
  if (seconds < 2 * 86400) return Cat(seconds / 3600, "h ago");
  return Cat(seconds / 86400, "d ago");
}

std::string ShortId(const std::string& id) { return id.substr(0, 12); }

std::string Words(const std::string& enum_name) {
  if (enum_name.empty() || enum_name.ends_with("UNSPECIFIED")) return "unknown";
  return absl::StrReplaceAll(absl::AsciiStrToLower(enum_name), {{"_", " "}});
}

std::string Pluralize(uint64_t count, const char* one, const char* many) {
  return Cat(count, " ", count == 1 ? one : many != nullptr ? many : Cat(one, "s"));
}

std::string FormatAccelerator(const v1::Platform& platform) {
  if (platform.accelerator() == v1::ACCELERATOR_KVM) return "kvm";
  return platform.accelerator() == v1::ACCELERATOR_EMULATION ? "emulation" : "unknown";
}

std::string FormatMachine(const v1::Machine& machine) {
  std::vector<std::string> parts;
  if (machine.cpus() > 0) parts.push_back(Pluralize(machine.cpus(), "CPU"));
  if (machine.memory_bytes() > 0) parts.push_back(FormatSize(machine.memory_bytes()) + " memory");
  if (machine.disk_bytes() > 0) parts.push_back(FormatSize(machine.disk_bytes()) + " disk");
  return absl::StrJoin(parts, ", ");
}

Table::Cell SessionState(const v1::Session& session) {
  const std::string state = Words(v1::Session::State_Name(session.state()));
  switch (session.state()) {
    case v1::Session::RUNNING:
      if (session.turns_held()) return {Cat(state, " (held)"), Color::kYellow};
      return {state, Color::kGreen};
    case v1::Session::FAILED:
      return {state, Color::kRed};
    case v1::Session::PAUSED:
      if (session.released()) return {Cat(state, " (released)"), Color::kYellow};
      if (!session.paused_by().empty())
        return {Cat(state, " (by ", session.paused_by(), ")"), Color::kYellow};
      if (session.pause_reason() == v1::Session::REQUESTED) return {state, Color::kYellow};
      return {Cat(state, " (", Words(v1::Session::PauseReason_Name(session.pause_reason())), ")"),
              Color::kYellow};
    default:
      return {state, Color::kDim};
  }
}

std::string SnapshotSource(const v1::Snapshot& snapshot) {
  if (snapshot.session_id().empty()) return "image " + snapshot.image();
  return Cat(snapshot.session_name(), "@", snapshot.step());
}

Table::Cell StepOutcome(const v1::Step& step) {
  if (step.state() == v1::Step::DONE && step.has_exit_status()) {
    return {Cat("exit ", step.exit_status()),
            step.exit_status() == 0 ? Color::kGreen : Color::kRed};
  }
  const Color color = step.state() == v1::Step::DONE      ? Color::kGreen
                      : step.state() == v1::Step::RUNNING ? Color::kYellow
                                                          : Color::kRed;
  return {Words(v1::Step::State_Name(step.state())), color};
}

void WarnIfUnsynced(const v1::Step& step) {
  if (!step.disk_unsynced()) return;
  PrintNotice(Cat("the guest did not sync its disk after step ", step.number(),
                  ", so the snapshot's disk may lack its writes, and a cold boot would lose them; ",
                  "'snapctl inspect ", ShortId(step.snapshot()), " -- dmesg' may say why"));
}

std::string FormatConnection(const v1::Connection& connection) {
  const std::string& host = connection.host();
  const bool bracketed = connection.port() != 0 && host.find(':') != std::string::npos;
  std::string text = Cat(Words(v1::Connection::Protocol_Name(connection.protocol())), " ",
                         bracketed ? Cat("[", host, "]") : host);
  if (connection.port() != 0) absl::StrAppend(&text, ":", connection.port());
  if (connection.has_request())
    text = Cat(connection.request().method(), " ", connection.request().url());
  if (!connection.detail().empty()) {
    absl::StrAppend(&text, ": ", connection.detail());
  } else if (connection.refusal() != v1::Connection::REFUSAL_UNSPECIFIED) {
    absl::StrAppend(&text, ": ", Words(v1::Connection::Refusal_Name(connection.refusal())));
  }
  if (connection.repeats() > 0) absl::StrAppend(&text, " (", connection.repeats() + 1, " times)");
  return text;
}

std::string KindOfAttempt(const v1::Connection& connection) {
  if (connection.has_request()) return "request";
  return connection.protocol() == v1::Connection::DNS ? "look-up" : "connection";
}

bool BeginsAttempt(const v1::Event& event) {
  return event.kind() == v1::Event::CONNECTION_OPENED || event.kind() == v1::Event::REQUEST_SENT;
}

Table::Cell AttemptOutcome(const v1::Event& event) {
  const v1::Connection& connection = event.connection();
  if (BeginsAttempt(event)) return {connection.has_request() ? "sent" : "open", Color::kYellow};
  if (const uint32_t status = connection.request().status(); status != 0) {
    return {Cat(status),
            status < 400 && connection.detail().empty() ? Color::kGreen : Color::kYellow};
  }
  const bool closed = connection.id() != 0 && !connection.has_request();
  return closed ? Table::Cell("closed", Color::kGreen) : Table::Cell("failed", Color::kRed);
}

std::string FormatLabels(const google::protobuf::Map<std::string, std::string>& labels,
                         size_t max_value_bytes) {
  // Quoted where one label could otherwise pass for two.
  const auto word = [](const std::string& bytes, size_t max_bytes) {
    const std::string shown = Printable(bytes, max_bytes);
    if (!shown.empty() && shown.find_first_of(" '=[]") == std::string::npos) return shown;
    return Cat("'", absl::StrReplaceAll(shown, {{"'", "\\'"}}), "'");
  };
  std::string text;
  for (const auto& [key, value] :
       std::map<std::string, std::string>(labels.begin(), labels.end())) {
    text += Cat(text.empty() ? "" : " ", word(key, key.size()), "=", word(value, max_value_bytes));
  }
  return text;
}

std::string FormatMode(const v1::FileInfo& file) {
  constexpr std::string_view kLetterOfType = "?-dl-psc";
  const auto type = static_cast<size_t>(file.type());
  std::string text =
      kLetterOfType[type < kLetterOfType.size() ? type : 0] + std::string("rwxrwxrwx");
  for (int bit = 0; bit < 9; ++bit) {
    if ((file.mode() & (S_IRUSR >> bit)) == 0) text[1 + bit] = '-';
  }
  if ((file.mode() & S_ISUID) != 0) text[3] = text[3] == 'x' ? 's' : 'S';
  if ((file.mode() & S_ISGID) != 0) text[6] = text[6] == 'x' ? 's' : 'S';
  if ((file.mode() & S_ISVTX) != 0) text[9] = text[9] == 'x' ? 't' : 'T';
  return text;
}

}  // namespace snapvm::cli
