// How the operator wants the daemon to run. docs/cli.md describes each flag.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/log.h"
#include "base/units.h"
#include "server/access/listen_config.h"
#include "server/net/options.h"
#include "snapvm/v1/machine.pb.h"
#include "storage/store.h"
#include "vmm/qemu/qemu.h"

namespace snapvm::server {

struct Options {
  enum class Action { kServe, kCheck, kHelp, kVersion };

  Action action = Action::kServe;
  std::string config;
  std::string home;
  ListenOptions listen;
  std::optional<HostPort> metrics;
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;

  // The host checks settle the accelerator and the tracking in `vmm`, unless these insist.
  vmm::QemuOptions vmm;
  std::optional<v1::Accelerator> accelerator;
  std::optional<vmm::WriteTracking> tracking;

  uint64_t store_memory_bytes = 256 * kMiB;
  uint64_t store_reserve_bytes = storage::kReserveBytes;  // No flag sets this.
  uint64_t guest_memory_bytes = 0;                        // 0: a multiple of the host's.
  uint64_t min_free_memory_bytes = 0;                     // 0: a share of the host's.
  uint64_t max_running = 256;
  uint64_t output_cap_bytes = 64 * kMiB;
  Duration hang_timeout = std::chrono::seconds(60);
  Duration keep_removed = std::chrono::hours(30 * 24);  // 0: for ever.
  Duration lease_grace = std::chrono::seconds(30);
  Duration keep_request_ids = std::chrono::hours(7 * 24);  // The same.
  // For these, 0 sets no limit.
  Duration expire_after{};
  uint64_t max_snapshots = 0;
  uint64_t max_store_bytes = 0;
  Duration gc_interval = std::chrono::hours(1);  // 0: only on request.
  Duration push_interval = std::chrono::seconds(10);
  Duration remote_timeout = std::chrono::minutes(1);
  std::string host_name;
  EgressOptions egress;
};

// Reads the command line, and the file that its --config names. An error names the flag or the
// line.
StatusOr<Options> ParseOptions(int argc, char** argv);

std::string Usage();

}  // namespace snapvm::server
