// The daemon's configuration file.

#include "base/fd.h"
#include "server/daemon/options.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::config_target {
namespace {

bool Run(std::string_view input) {
  const Fd file = MakeMemoryFile("config", input).value();
  const std::string path = Cat("/proc/self/fd/", file.get());
  std::string program = "snapvmd";
  std::string config = "--config=" + path;
  std::string flag = "--max-running=7";
  char* argv[] = {program.data(), config.data(), flag.data(), nullptr};
  const StatusOr<server::Options> options = server::ParseOptions(3, argv);
  if (!options.ok()) {
    // An error names its line, or the flags that do not go together.
    const std::string_view message = ToStd(options.status().message());
    SNAPVM_CHECK(message.starts_with(path + ":") || message.starts_with("--"));
    return false;
  }
  SNAPVM_CHECK(options->action == server::Options::Action::kServe && options->max_running == 7);
  SNAPVM_CHECK(!options->listen.listen || !options->listen.tls_key.empty());
  SNAPVM_CHECK(options->vmm.allow_emulation || options->accelerator != v1::ACCELERATOR_EMULATION);
  return true;
}

Inputs Seeds() {
  return {R"(home = "~/snapvm"
listen = "[::1]:7443"
tls-cert = "tls.pem"  # A comment.
tls-key = 'tls.key'
max-running = 64
metrics = 9464
log-format = "json"
)",
          R"(allow-emulation = true
accel = "emulation"
store-memory = "1.5G"
hang-timeout = "1m30s"
host = ["a.test=192.0.2.1", "b.test=2001:db8::1"]
resolver = "127.0.0.1:5353"
waive = ["memory-limit,user"]
jail-users = "1900000000-1900131071"
)"};
}

const bool kRegistered = Register({"config", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::config_target
