#include "server/core/validation.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "proto/errors.h"
#include "proto/times.h"
#include "snapshot/catalog.h"

namespace snapvm::server {
namespace {

using Strings = google::protobuf::RepeatedPtrField<std::string>;

constexpr std::chrono::hours kYear(365 * 24);

Status Invalid(std::string_view message) { return Error(v1::INVALID_REQUEST, message); }

template <typename Predicate>
bool All(std::string_view text, Predicate predicate) {
  return std::all_of(text.begin(), text.end(), predicate);
}

Status CheckText(std::string_view what, std::string_view text, uint64_t limit) {
  if (text.find('\0') != std::string_view::npos) {
    return Invalid(Cat(what, " ", Quoted(text), " holds a NUL byte"));
  }
  return CheckSize(what, text.size(), limit);
}

Status CheckUser(std::string_view user) { return CheckText("the user", user, 256); }

uint64_t TotalBytes(const Strings& strings) {
  uint64_t total = 0;
  for (const std::string& text : strings) total += text.size() + 1;
  return total;
}

Status CheckMachineSize(std::string_view what, uint64_t bytes, uint64_t low, uint64_t high) {
  if (bytes < low || bytes > high) {
    return Error(v1::LIMIT_EXCEEDED, Cat(what, " of ", FormatSize(bytes), " is not possible; give ",
                                         FormatSize(low), " to ", FormatSize(high)));
  }
  if (bytes % kMiB == 0) return OkStatus();
  return Invalid(Cat(what, " must be a whole number of MiB; give ", bytes / kMiB + 1, "M"));
}

Status CheckInterval(std::string_view what, const google::protobuf::Duration& interval) {
  const Duration duration = FromProto(interval);
  if (duration == Duration::zero() || (duration >= std::chrono::seconds(1) && duration <= kYear)) {
    return OkStatus();
  }
  return Error(v1::LIMIT_EXCEEDED, Cat(what, " must be from 1 second to 365 days, or 0 for never"));
}

// A later entry replaces an earlier one, and a bare name removes it.
Status ApplyVariables(Strings& environment, const Strings& changes) {
  constexpr uint64_t kMaxBytes = 64 * kKiB;
  RETURN_IF_ERROR(CheckSize("the session's environment", TotalBytes(changes), kMaxBytes));
  std::map<std::string, std::string> variables;
  for (const Strings* entries : {&std::as_const(environment), &changes}) {
    for (const std::string& entry : *entries) {
      const std::string name = entry.substr(0, entry.find('='));
      variables[name] = entry;
      if (name == entry) variables.erase(name);
    }
  }
  environment.Clear();
  for (auto& [name, entry] : variables) environment.Add(std::move(entry));
  RETURN_IF_ERROR(CheckEnvironment(environment));
  return CheckSize("the session's environment", TotalBytes(environment), kMaxBytes);
}

StatusOr<std::string> CleanWorkTree(const std::string& path) {
  RETURN_IF_ERROR(CheckText("the work tree", path, kMaxPathBytes));
  std::string clean = std::filesystem::path(path).lexically_normal();
  while (clean.ends_with('/')) clean.pop_back();
  if (clean.starts_with('/')) return clean;
  return Invalid(Cat("the work tree ", Quoted(path),
                     " must be the absolute path of a directory below '/', such as /work"));
}

}  // namespace

Status CheckName(std::string_view kind, std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (name.empty() || name.size() > kMaxNameBytes || !absl::ascii_isalnum(name[0]) ||
      !All(name, allowed)) {
    return Invalid(Cat(Quoted(name), " is not a valid ", kind, " name; use 1 to ", kMaxNameBytes,
                       " letters, digits, '.', '_' and '-', beginning with a letter or a digit"));
  }
  if (name.size() == snapshot::kIdDigits && All(name, absl::ascii_isxdigit)) {
    return Invalid(Cat("the ", kind, " name ", Quoted(name), " could be taken for an id"));
  }
  return OkStatus();
}

Status CheckEnvironment(const Strings& environment) {
  for (const std::string& entry : environment) {
    RETURN_IF_ERROR(CheckText("the variable", entry, 2 * kMiB));
    if (const size_t equals = entry.find('='); equals == 0 || equals == std::string::npos) {
      return Invalid(Cat("the variable ", Quoted(entry), " is not of the form NAME=value"));
    }
  }
  return OkStatus();
}

Status CheckImageName(std::string_view name) {
  const size_t slash = name.find('/');
  if (slash != std::string_view::npos) RETURN_IF_ERROR(CheckName("token", name.substr(0, slash)));
  return CheckName("image", name.substr(slash + 1));
}

Status CheckRequestId(std::string_view id) {
  if (!All(id, absl::ascii_isprint)) return Invalid("a request id must be printable ASCII");
  return CheckSize("the request id", id.size(), 128);
}

Status CheckLabels(const Labels& labels) {
  if (labels.size() > 64) {
    return Error(v1::LIMIT_EXCEEDED, Cat(labels.size(), " labels are more than the limit of 64"));
  }
  uint64_t total = 0;
  for (const auto& [key, value] : labels) {
    if (key.empty()) return Invalid("a label's key must not be empty");
    RETURN_IF_ERROR(CheckSize("a label's key", key.size(), 128));
    total += key.size() + value.size();
  }
  return CheckSize("the text of the labels", total, 256 * kKiB);
}

Status CheckCommand(const v1::CommandSpec& spec) {
  if (spec.argv().empty()) return Invalid("no command was given");
  RETURN_IF_ERROR(CheckSize("the argument list, with the environment,",
                            TotalBytes(spec.argv()) + TotalBytes(spec.environment()), 2 * kMiB));
  for (const std::string& word : spec.argv()) {
    RETURN_IF_ERROR(CheckText("the argument", word, 2 * kMiB));
  }
  RETURN_IF_ERROR(CheckEnvironment(spec.environment()));
  if (!spec.directory().empty()) RETURN_IF_ERROR(CheckPath(spec.directory()));
  RETURN_IF_ERROR(CheckUser(spec.user()));
  if (const Duration timeout = FromProto(spec.timeout()); timeout.count() < 0 || timeout > kYear) {
    return Error(v1::LIMIT_EXCEEDED, "a timeout must be from 0, for none, to 365 days");
  }
  if (spec.has_terminal()) RETURN_IF_ERROR(CheckTerminal(spec.terminal()));
  if (spec.shell().empty()) return OkStatus();
  return CheckName("shell", spec.shell());
}

Status CheckTerminal(const v1::TerminalSize& size) {
  if (std::min(size.rows(), size.columns()) >= 1 &&
      std::max(size.rows(), size.columns()) <= 65535) {
    return OkStatus();
  }
  return Error(v1::LIMIT_EXCEEDED, "a terminal's rows and columns must be from 1 to 65535");
}

Status CheckPath(std::string_view path) {
  return path.empty() ? Invalid("no path was given") : CheckText("the path", path, kMaxPathBytes);
}

Status CheckPath(const v1::GuestPath& path) {
  RETURN_IF_ERROR(CheckPath(path.path()));
  return CheckUser(path.user());
}

Status CheckMode(uint32_t mode) {
  return mode <= 07777 ? OkStatus() : Invalid("a mode must be from 0 to 7777, in octal");
}

Status CheckImageConfig(const v1::ImageConfig& config) {
  RETURN_IF_ERROR(CheckSize("the image's configuration", config.ByteSizeLong(), 256 * kKiB));
  RETURN_IF_ERROR(CheckEnvironment(config.environment()));
  if (!config.directory().empty()) RETURN_IF_ERROR(CheckPath(config.directory()));
  for (const Strings* argv : {&config.start_command(), &config.ready_command()}) {
    for (const std::string& word : *argv)
      RETURN_IF_ERROR(CheckText("the command", word, 127 * kKiB));
  }
  // Calls that wait for a boot must outlast it.
  if (const Duration timeout = ReadyTimeoutOf(config);
      timeout < std::chrono::seconds(1) || timeout > std::chrono::minutes(8)) {
    return Error(v1::LIMIT_EXCEEDED, "the readiness timeout must be from 1 second to 8 minutes");
  }
  return CheckUser(config.user());
}

bool StartsAnything(const v1::ImageConfig& config) {
  return !config.start_command().empty() || !config.ready_command().empty();
}

Duration ReadyTimeoutOf(const v1::ImageConfig& config) {
  return config.has_ready_timeout() ? FromProto(config.ready_timeout()) : std::chrono::minutes(2);
}

StatusOr<v1::ImageConfig> ApplyImageOptions(v1::ImageConfig config,
                                            const v1::ImageOptions& options) {
  const auto set_script = [](Strings& argv, const std::string& script) {
    argv.Clear();
    if (script.empty()) return;
    for (const char* word : {"/bin/sh", "-c"}) argv.Add(word);
    *argv.Add() = script;
  };
  if (options.entrypoint()) {
    if (options.has_start()) return Invalid("give a start command or the entrypoint, not both");
    if (config.entrypoint().empty()) {
      return Invalid("the image has no ENTRYPOINT or CMD to start; give a start command");
    }
    *config.mutable_start_command() = config.entrypoint();
    *config.mutable_ready_command() = config.healthcheck();
  }
  if (options.has_start()) set_script(*config.mutable_start_command(), options.start());
  if (options.has_ready() || (options.has_start() && options.start().empty())) {
    set_script(*config.mutable_ready_command(), options.ready());
  }
  if (options.has_ready_timeout()) *config.mutable_ready_timeout() = options.ready_timeout();
  if (options.has_user()) config.set_user(options.user());
  if (options.has_directory()) config.set_directory(options.directory());
  config.mutable_environment()->MergeFrom(options.environment());
  RETURN_IF_ERROR(CheckLabels(options.labels()));
  RETURN_IF_ERROR(CheckImageConfig(config));
  return config;
}

Status CheckSize(std::string_view what, uint64_t bytes, uint64_t limit) {
  if (bytes <= limit) return OkStatus();
  return Error(v1::LIMIT_EXCEEDED,
               Cat(what, " has ", bytes, " bytes, more than the limit of ", limit));
}

StatusOr<v1::Machine> ResolveMachine(const v1::Machine& wanted, const v1::Image& image) {
  constexpr uint64_t kFreeDiskBytes = 2 * kGiB;
  v1::Machine machine;
  machine.set_memory_bytes(512 * kMiB);
  machine.set_disk_bytes(std::clamp(image.disk_bytes() + kFreeDiskBytes, 4 * kGiB, kTiB));
  machine.set_cpus(1);
  machine.MergeFrom(image.machine());
  machine.MergeFrom(wanted);
  machine.DiscardUnknownFields();

  RETURN_IF_ERROR(CheckMachineSize("memory", machine.memory_bytes(), 128 * kMiB, 32 * kGiB));
  RETURN_IF_ERROR(CheckMachineSize("a disk", machine.disk_bytes(), image.disk_bytes(), kTiB));
  if (machine.cpus() > 8) {
    return Error(v1::LIMIT_EXCEEDED, Cat(machine.cpus(), " CPUs are not possible; give 1 to 8"));
  }
  return machine;
}

v1::SessionSettings DefaultSettings() {
  v1::SessionSettings settings;
  *settings.mutable_idle_timeout() = ToProto(std::chrono::minutes(5));
  *settings.mutable_snapshot_interval() = ToProto(std::chrono::minutes(1));
  settings.set_snapshot_mode(v1::SNAPSHOT_MODE_EVERY_STEP);
  settings.mutable_ttl();
  return settings;
}

StatusOr<v1::SessionSettings> ApplySettings(v1::SessionSettings settings,
                                            const v1::SessionSettings& changes) {
  if (changes.has_idle_timeout()) {
    RETURN_IF_ERROR(CheckInterval("the idle timeout", changes.idle_timeout()));
    *settings.mutable_idle_timeout() = ToProto(FromProto(changes.idle_timeout()));
  }
  if (changes.has_snapshot_interval()) {
    RETURN_IF_ERROR(CheckInterval("the snapshot interval", changes.snapshot_interval()));
    *settings.mutable_snapshot_interval() = ToProto(FromProto(changes.snapshot_interval()));
  }
  if (changes.has_ttl()) {
    RETURN_IF_ERROR(CheckInterval("the lifetime", changes.ttl()));
    *settings.mutable_ttl() = ToProto(FromProto(changes.ttl()));
  }
  if (changes.has_pause_at_ttl()) settings.clear_pause_at_ttl();
  if (changes.pause_at_ttl()) settings.set_pause_at_ttl(true);
  if (changes.has_auto_resume()) settings.clear_auto_resume();
  if (changes.auto_resume()) settings.set_auto_resume(true);
  RETURN_IF_ERROR(ApplyVariables(*settings.mutable_environment(), changes.environment()));
  if (changes.has_push_to()) {
    settings.clear_push_to();
    settings.set_push_bucket_id(changes.push_bucket_id());
  }
  if (!changes.push_to().empty()) {
    RETURN_IF_ERROR(CheckName("remote", changes.push_to()));
    settings.set_push_to(changes.push_to());
  }
  if (changes.has_work_tree()) settings.clear_work_tree();
  if (!changes.work_tree().empty()) {
    ASSIGN_OR_RETURN(*settings.mutable_work_tree(), CleanWorkTree(changes.work_tree()));
  }
  if (!v1::SnapshotMode_IsValid(changes.snapshot_mode())) return Invalid("unknown snapshot mode");
  if (changes.snapshot_mode() != v1::SNAPSHOT_MODE_UNSPECIFIED) {
    settings.set_snapshot_mode(changes.snapshot_mode());
  }
  return settings;
}

}  // namespace snapvm::server
