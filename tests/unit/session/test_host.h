// A whole daemon in this process, on the fake VM, and its calls as a client would make them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/access/tokens.h"
#include "server/core/caller.h"
#include "server/daemon/daemon.h"
#include "server/daemon/options.h"
#include "tests/fake/fake_vmm.h"
#include "tests/support/memory_bucket.h"
#include "tests/support/test_daemon.h"
#include "tests/support/testing.h"

namespace snapvm::server {

inline constexpr char kImage[] = "base";

// Polls until `condition` holds. False after half a minute.
bool Eventually(const std::function<bool()>& condition);

// Calls come from the local admin. Thread-safe, but for Restart.
class TestHost {
 public:
  struct Result {
    std::string output;
    v1::Step step;
  };

  // It has the image kImage and, if `bucket` is given, that as its only remote.
  explicit TestHost(Options options = TestOptions(),
                    std::shared_ptr<MemoryBucket> bucket = nullptr);
  ~TestHost();

  Daemon& daemon() { return *daemon_; }
  fake::FakeVmm& vmm() { return *vmm_; }

  // Stops the daemon cleanly, and starts another on the same home, with a new FakeVmm.
  void Restart();

  StatusOr<v1::Session> Create(const std::string& name, const v1::SessionSettings& settings = {},
                               const std::string& request_id = "");
  StatusOr<v1::Session> Fork(const std::string& ref, const std::string& name);
  StatusOr<v1::Session> Get(const std::string& name);

  // Runs `sh -c script` to its end.
  StatusOr<Result> Exec(const std::string& name, const std::string& script,
                        const std::string& request_id = "");
  // What that prints, or the error.
  std::string Output(const std::string& name, const std::string& script);

  Status Pause(const std::string& name);
  Status Resume(const std::string& name, bool cold = false);
  Status Rewind(const std::string& name, const std::string& ref);
  Status Remove(const std::string& name);
  Status Purge(const std::string& name);
  Status Keep(const std::string& name);
  Status RemoveSnapshot(const std::string& ref);
  StatusOr<std::vector<v1::Step>> Steps(const std::string& name);

  // Expires all but each session's latest `max_snapshots`, and collects garbage.
  StatusOr<v1::Collection> Collect(uint64_t max_snapshots);

  Status Push(const std::string& ref, bool keep = false);
  Status Pull(const std::string& ref);

  // Whether fsck finds every page, record and chain whole.
  ::testing::AssertionResult IsWhole();

 private:
  void Start();

  const Options options_;
  const std::shared_ptr<MemoryBucket> bucket_;
  const Caller caller_{Tokens::Local(), Need::kUse};
  TempDirectory home_;
  fake::FakeVmm* vmm_ = nullptr;  // The daemon's.
  std::unique_ptr<Daemon> daemon_;
};

}  // namespace snapvm::server
