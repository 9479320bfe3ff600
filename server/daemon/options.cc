#include "server/daemon/options.h"

#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/daemon/flag.h"

namespace snapvm::server {
namespace {

using Setter = Flag::Setter;
using InFile = Flag::InFile;

template <typename Value>
Setter Constant(Value& target, Value value) {
  return [&target, value](const std::string&) {
    target = value;
    return OkStatus();
  };
}

Setter Text(std::string& target) {
  return [&target](const std::string& text) {
    target = text;
    return text.empty() ? absl::InvalidArgumentError("it must not be empty") : OkStatus();
  };
}

template <typename Value>
Setter Choice(Value& target, const std::map<std::string, Value>& choices) {
  return [&target, choices](const std::string& text) {
    const auto found = choices.find(absl::AsciiStrToLower(text));
    if (found == choices.end()) {
      const auto name = [](std::string* out, const auto& choice) { *out += choice.first; };
      return absl::InvalidArgumentError(
          Cat(Quoted(text), " is not one of ", absl::StrJoin(choices, ", ", name)));
    }
    target = found->second;
    return OkStatus();
  };
}

template <typename Value>
Setter Ranged(Value& target, Value low, Value high, StatusOr<Value> (*parse)(std::string_view),
              std::string (*format)(Value)) {
  return [=, &target](const std::string& text) -> Status {
    ASSIGN_OR_RETURN(target, parse(text));
    if (target >= low && target <= high) return OkStatus();
    return absl::InvalidArgumentError(
        Cat(Quoted(text), " is not between ", format(low), " and ", format(high)));
  };
}

Setter Size(uint64_t& target, uint64_t low, uint64_t high) {
  return Ranged(target, low, high, ParseSize, FormatSize);
}

// Never is zero.
Setter TimeOrNever(Duration& target) {
  const auto parse = +[](std::string_view text) -> StatusOr<Duration> {
    if (absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(text))) == "never")
      return Duration();
    ASSIGN_OR_RETURN(const Duration time, ParseDuration(text));
    if (time == Duration::zero() || time >= std::chrono::seconds(1)) return time;
    return absl::InvalidArgumentError(Cat(Quoted(text), " is less than a second; 0 means never"));
  };
  return Ranged<Duration>(target, Duration::zero(), std::chrono::hours(24 * 3650), parse,
                          FormatDuration);
}

Setter Count(uint64_t& target, uint64_t low, uint64_t high) {
  const auto parse = +[](std::string_view text) -> StatusOr<uint64_t> {
    uint64_t count = 0;
    if (absl::SimpleAtoi(ToAbsl(text), &count)) return count;
    return absl::InvalidArgumentError(Cat(Quoted(text), " is not a count"));
  };
  return Ranged(
      target, low, high, parse, +[](uint64_t count) { return Cat(count); });
}

// With `usual_host`, a port alone will do.
Setter Address(std::optional<HostPort>& target, const char* usual_host = nullptr) {
  return [&target, usual_host](const std::string& text) {
    target = HostPort::Parse(text);
    if (!target && usual_host != nullptr) target = HostPort::Parse(Cat(usual_host, ":", text));
    if (target) return OkStatus();
    return absl::InvalidArgumentError(
        Cat(Quoted(text), " is not HOST:PORT, as in 127.0.0.1:7443, 0.0.0.0:7443 or [::1]:7443"));
  };
}

std::vector<Flag> FlagsFor(Options& o) {
  using Action = Options::Action;
  using vmm::WriteTracking;
  return {
      {"config", "FILE", "a TOML file of these settings; the command line wins over it",
       Text(o.config), InFile::kNever},
      {"home", "DIR",
       "the directory for the store, keys and socket (default: $SNAPVM_HOME, else "
       "$XDG_DATA_HOME/snapvm, else ~/.local/share/snapvm)",
       Text(o.home), InFile::kPath},
      {"socket-group", "GROUP", "whose members may use the socket, as admins",
       Text(o.listen.socket_group)},
      {"token-socket", "PATH", "also serve on this socket, to anyone with a token",
       Text(o.listen.token_socket), InFile::kPath},
      {"listen", "HOST:PORT", "also serve there; needs --tls-cert, --tls-key and a token",
       Address(o.listen.listen)},
      {"tls-cert", "FILE", "the daemon's certificate and any intermediate ones, as PEM",
       Text(o.listen.tls_cert), InFile::kPath},
      {"tls-key", "FILE", "that certificate's key, as PEM", Text(o.listen.tls_key), InFile::kPath},
      {"admin-token-file", "FILE", "holds a secret that is let in as the admin 'operator'",
       Text(o.listen.admin_token_file), InFile::kPath},
      {"allow-emulation", nullptr, "run without KVM if need be; this is no security boundary",
       Constant(o.vmm.allow_emulation, true)},
      {"accel", "KIND", "auto, kvm or emulation (default: auto)",
       Choice(o.accelerator, {{"auto", std::nullopt},
                              {"kvm", v1::ACCELERATOR_KVM},
                              {"emulation", v1::ACCELERATOR_EMULATION}})},
      {"cpu-model", "MODEL", "the processor that guests boot on (default: x86-64-v2 with AES)",
       Text(o.vmm.cpu_model)},
      {"qemu", "PATH", "the QEMU to run (default: qemu-system-x86_64)", Text(o.vmm.program),
       InFile::kProgram},
      {"store-memory", "SIZE", "for the store's caches and buffers (default: 256M)",
       Size(o.store_memory_bytes, 32 * kMiB, kTiB)},
      {"guest-memory", "SIZE", "of all running guests together (default: 4 times the host's)",
       Size(o.guest_memory_bytes, 128 * kMiB, 1024 * kTiB)},
      {"min-free-memory", "SIZE",
       "sessions pause to keep this much free (default: 1/16 of the host's)",
       Size(o.min_free_memory_bytes, 64 * kMiB, 1024 * kTiB)},
      {"max-running", "N", "sessions that may run at once (default: 256)",
       Count(o.max_running, 1, 65536)},
      {"spares", "N", "VM processes to start ahead of need (default: 2)",
       Count(o.vmm.spares, 0, 256)},
      {"write-tracking", "KIND", "auto, protect or compare (default: auto)",
       Choice(o.tracking, {{"auto", std::nullopt},
                           {"protect", WriteTracking::kProtect},
                           {"compare", WriteTracking::kCompare}})},
      {"hang-timeout", "TIME", "a guest that is silent this long has hung (default: 60s)",
       Ranged<Duration>(o.hang_timeout, std::chrono::seconds(1), std::chrono::hours(1),
                        ParseDuration, FormatDuration)},
      {"lease-grace", "TIME",
       "how long a client that has gone keeps its leased sessions (default: 30s)",
       Ranged<Duration>(o.lease_grace, std::chrono::seconds(1), std::chrono::hours(24),
                        ParseDuration, FormatDuration)},
      {"output-cap", "SIZE", "of each command's output to keep on record (default: 64M)",
       Size(o.output_cap_bytes, kMiB, 16 * kGiB)},
      {"keep-removed", "TIME",
       "how long removed sessions stay on record, or never purged if 0 (default: 720h)",
       TimeOrNever(o.keep_removed)},
      {"keep-request-ids", "TIME",
       "how long a retry is known by its request id, or for ever if 0 (default: 168h)",
       TimeOrNever(o.keep_request_ids)},
      {"expire-after", "TIME", "automatic snapshots expire at this age (default: never)",
       TimeOrNever(o.expire_after)},
      {"max-snapshots", "N", "automatic snapshots that each session keeps (default: all)",
       Count(o.max_snapshots, 0, 1'000'000'000)},
      {"max-store", "SIZE", "past this, the oldest automatic snapshots expire (default: no limit)",
       Size(o.max_store_bytes, 0, 1024 * kTiB)},
      {"gc-interval", "TIME", "between collections, or only on request if 0 (default: 1h)",
       TimeOrNever(o.gc_interval)},
      {"host-name", "NAME", "what a bucket shows of this daemon (default: the host's name)",
       Text(o.host_name)},
      {"push-interval", "TIME",
       "between the pushes and fetches that it makes itself (default: 10s)",
       Ranged<Duration>(o.push_interval, std::chrono::seconds(1), std::chrono::hours(24),
                        ParseDuration, FormatDuration)},
      {"remote-timeout", "TIME", "a request to a bucket is tried again this long (default: 60s)",
       Ranged<Duration>(o.remote_timeout, std::chrono::seconds(1), std::chrono::minutes(5),
                        ParseDuration, FormatDuration)},
      {"resolver", "ADDRESS[:PORT]", "a DNS server to ask for allowed names (default: the host's)",
       [&o](const std::string& text) { return AddResolver(text, o.egress); }, InFile::kList},
      {"host", "NAME=ADDRESS", "where a name leads, in place of what DNS says",
       [&o](const std::string& text) { return AddHost(text, o.egress); }, InFile::kList},
      {"trust-ca", "FILE", "an authority, as PEM, for the servers of inspected requests",
       [&o](const std::string& text) { return Text(o.egress.trusted_files.emplace_back())(text); },
       InFile::kPathList},
      {"waive", "STEP,...", "run VMs without these steps of their jail (see --check)",
       [&o](const std::string& text) { return vmm::jail::Waive(text, o.vmm.jail); }, InFile::kList},
      {"jail-users", "A-B", "ids for the VMs' users and groups (default: 1900000000-1900131071)",
       [&o](const std::string& text) -> Status {
         ASSIGN_OR_RETURN(o.vmm.jail.users, vmm::jail::ParseUserRange(text));
         return OkStatus();
       }},
      {"metrics", "[HOST:]PORT", "serve Prometheus metrics there (default host: 127.0.0.1)",
       Address(o.metrics, "127.0.0.1")},
      {"log-format", "FORMAT", "text or json (default: text)",
       Choice(o.log_format, {{"text", LogFormat::kText}, {"json", LogFormat::kJson}})},
      {"log-level", "LEVEL", "debug, info, warning or error (default: info)",
       Choice(o.log_level, {{"debug", LogLevel::kDebug},
                            {"info", LogLevel::kInfo},
                            {"warning", LogLevel::kWarning},
                            {"error", LogLevel::kError}})},
      {"check", nullptr, "check this host, print the result as JSON, and exit",
       Constant(o.action, Action::kCheck), InFile::kNever},
      {"version", nullptr, "print the version", Constant(o.action, Action::kVersion),
       InFile::kNever},
      {"help", nullptr, "print this", Constant(o.action, Action::kHelp), InFile::kNever},
  };
}

}  // namespace

StatusOr<Options> ParseOptions(int argc, char** argv) {
  Options options;
  const std::vector<Flag> flags = FlagsFor(options);
  ASSIGN_OR_RETURN(const std::set<std::string> given, ApplyCommandLine(flags, argc, argv));
  if (given.contains("help")) return Options{.action = Options::Action::kHelp};
  if (!options.config.empty()) RETURN_IF_ERROR(ApplyConfigFile(flags, options.config, given));
  if (options.listen.listen &&
      (options.listen.tls_cert.empty() || options.listen.tls_key.empty())) {
    return absl::InvalidArgumentError(
        "--listen serves only over TLS and with tokens; give --tls-cert and --tls-key");
  }
  if (options.accelerator == v1::ACCELERATOR_EMULATION && !options.vmm.allow_emulation) {
    return absl::InvalidArgumentError("--accel emulation needs --allow-emulation");
  }
  options.vmm.timeout = options.hang_timeout;
  return options;
}

std::string Usage() {
  std::string text =
      "Usage: snapvmd [FLAG]...\n\n"
      "Runs microVM sessions for snapctl and the SDKs. It stays in the foreground and listens on "
      "a\n"
      "socket in its home. On SIGTERM it pauses every session and exits.\n\n";
  Options unused;
  for (const Flag& flag : FlagsFor(unused)) {
    const std::string usage = Cat(flag.name, " ", flag.value != nullptr ? flag.value : "");
    absl::StrAppendFormat(&text, "  --%-21s %s\n", usage, flag.help);
  }
  return text;
}

}  // namespace snapvm::server
