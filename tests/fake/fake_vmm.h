// A VMM for tests, whose VMs are threads of this process. They need no kernel and no image.
//
//   fake::FakeVmm vmm;                       // Give it to the code under test as its vmm::Vmm.
//   vmm.Hold("echo x >> /count");            // Then start `sh -c "echo x >> /count"` in "work".
//   ASSERT_TRUE(vmm.WaitForRuns("echo x >> /count", 1, After(10s)));
//   vmm.Crash("work");
//
// Each VM has an agent that speaks the real guest protocol over the real channel. Its commands,
// their input and unacknowledged output, and its files go into memory pages at Capture and come
// back at Restore, in this process or another. Sync also writes the files, but for those in /dev
// and /run, to the end of the disk, where Boot finds them. That is no ext4: the daemon's disk
// reader sees the image's files, and not these. There is no network, terminal, link or second user.
//
// A command is one of these programs, or `sh -c` of several joined by `;`, `&&`, `||` or newlines:
//
//   true, false, exit [N]         echo [-n] [WORD]...       seq N             hostname
//   cat [FILE]...                 touch FILE...             rm [-rf] PATH...  mkdir [-p] PATH...
//   test [!] -e PATH              sleep SECONDS             read (skips a line of stdin)
//   head -c N /dev/zero           head -c N /dev/urandom    sync (does nothing)
//   wc -l < FILE                  printf TEXT (with backslash escapes, and no %)
//   poweroff -f (ends the VM)     await PATH (waits until it exists; a real guest has no such
//   thing)
//
// A script may have quotes, `$NAME` from the command's environment, `$$`, `> FILE`, `>> FILE` and
// `>&2`. Any signal ends a command. Anything else ends it with status 127, or fails the call, and
// is logged as an error that begins with kUnsupported.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "vmm/vm.h"

namespace snapvm::fake {

inline constexpr std::string_view kUnsupported = "the fake VM does not support ";

// Thread-safe. It must outlive its VMs.
//
// A `guest` is named by the host name or the session id of its latest Activate, and means every
// live VM of that name. A `command` is the script of `sh -c`, or else the words joined by spaces.
class FakeVmm final : public vmm::Vmm {
 public:
  enum class Operation { kBoot, kRestore, kCapture };

  // For SetAgentDelay.
  static constexpr Duration kHang = std::chrono::hours(24 * 365);

  explicit FakeVmm(v1::Accelerator accelerator = v1::ACCELERATOR_EMULATION);
  ~FakeVmm() override;

  // Has the next `operation` of any VM return `error`, and do nothing. Several calls queue up.
  void FailNext(Operation operation, Status error = absl::InternalError("a scripted failure"));

  // `hook` runs before each operation, on the caller's thread and under no lock of the fake. It may
  // block, and its error is the operation's.
  void SetHook(std::function<Status(Operation)> hook);

  // Ends the VM, as a kernel panic would. False if there is none.
  bool Crash(std::string_view guest);

  // Has the agent wait this long before it begins each call, one call at a time. Output keeps
  // flowing on calls that have begun. A change applies to a call that is waiting, so zero ends a
  // hang. It is not part of a snapshot. False if there is no such VM.
  bool SetAgentDelay(std::string_view guest, Duration delay);

  // While a command is held, in any VM, it starts and can be signalled, but does nothing.
  void Hold(const std::string& command);
  void Release(const std::string& command);

  // How often an agent has started `command`. Going on from a snapshot is not a start.
  int Runs(const std::string& command) const;
  // False if Runs is still below `count` at the deadline.
  bool WaitForRuns(const std::string& command, int count, Deadline deadline) const;

  // How often `operation` has been asked for, whatever came of it.
  int Count(Operation operation) const;

  // The VMs that have been started, and have neither ended nor been destroyed.
  int LiveVms() const;

  // The content of a file in the newest such VM, without a call to its agent.
  std::optional<std::string> ReadGuestFile(std::string_view guest, const std::string& path) const;

  // vmm::Vmm. Its VMs have the pid 0. It restores only the snapshots of a fake.
  const v1::Platform& platform() const override { return platform_; }
  v1::Platform PlatformFor(const v1::Platform& theirs) const override { return theirs; }
  StatusOr<std::unique_ptr<vmm::Vm>> Boot(const vmm::BootSpec& spec) override;
  StatusOr<std::unique_ptr<vmm::Vm>> Restore(const vmm::RestoreSpec& spec) override;
  std::string BootRecipe() const override { return "fake"; }
  void SaveHints(store::v1::RestoreHints&) override {}
  void Prepare(const store::v1::RestoreHints&) override {}

 private:
  class Shared;
  class FakeVm;

  v1::Platform platform_;
  const std::unique_ptr<Shared> shared_;
};

}  // namespace snapvm::fake
