// Compares snapshots of a busy guest with all that its VM holds at the instant of the stop.

#include <map>
#include <sstream>
#include <thread>

#include "base/process.h"
#include "proto/times.h"
#include "server/core/lease.h"
#include "server/core/validation.h"
#include "server/daemon/daemon.h"
#include "server/images/boots.h"
#include "server/images/images.h"
#include "server/machine/guest.h"
#include "server/machine/hints.h"
#include "server/records/snapshots.h"
#include "tests/guest/settings.h"
#include "tests/support/testing.h"
#include "vmm/free_pages/finder.h"

namespace snapvm::server {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMemoryBytes = 256 * kMiB;
constexpr size_t kSectorBytes = 512;

// What the VM held when it was last stopped, found without the code under test.
struct Witness {
  std::string memory_file;
  Mutex mutex;                              // Guards `sectors` while the VM runs.
  std::map<uint64_t, std::string> sectors;  // Every one that has been written.
  std::map<uint64_t, std::string> sectors_at_stop;
};

class WatchedDisk final : public vmm::Disk {
 public:
  WatchedDisk(std::shared_ptr<vmm::Disk> disk, Witness& witness)
      : disk_(std::move(disk)), witness_(witness) {}

  Status Read(uint64_t offset, std::span<char> buffer) override {
    return disk_->Read(offset, buffer);
  }
  Status Write(uint64_t offset, std::string_view data) override {
    const MutexLock lock(witness_.mutex);
    for (size_t at = 0; at < data.size(); at += kSectorBytes) {
      witness_.sectors[offset + at] = data.substr(at, kSectorBytes);
    }
    return disk_->Write(offset, data);
  }

 private:
  const std::shared_ptr<vmm::Disk> disk_;
  Witness& witness_;
};

class WatchedVm final : public vmm::Vm {
 public:
  WatchedVm(std::unique_ptr<vmm::Vm> vm, Witness& witness)
      : vm_(std::move(vm)), witness_(witness) {}

  StatusOr<std::string> Capture(const vmm::PageSink& sink,
                                const std::function<void()>& while_stopped) override {
    return vm_->Capture(sink, [&] {
      while_stopped();
      // By another process, since this one serves the pages that the guest has not touched.
      EXPECT_OK(RunProgram(
          {.argv = {"dd", Cat("if=/proc/", pid(), "/mem"), "bs=1M",
                    "iflag=skip_bytes,count_bytes,fullblock", Cat("skip=", memory_mapping().offset),
                    Cat("count=", kMemoryBytes), "of=" + witness_.memory_file}},
          After(100s)));
      const MutexLock lock(witness_.mutex);
      witness_.sectors_at_stop = witness_.sectors;
    });
  }

  Fd TakeAgentSocket() override { return vm_->TakeAgentSocket(); }
  Fd TakeNetworkSocket() override { return vm_->TakeNetworkSocket(); }
  Status Precopy(const vmm::PageSink& sink) override { return vm_->Precopy(sink); }
  Status AnnounceDiskSize() override { return vm_->AnnounceDiskSize(); }
  void Kill() override { vm_->Kill(); }
  StatusOr<std::string> WaitForEnd(Deadline deadline) override { return vm_->WaitForEnd(deadline); }
  int pid() const override { return vm_->pid(); }
  Extent memory_mapping() const override { return vm_->memory_mapping(); }
  uint64_t backing_bytes() const override { return vm_->backing_bytes(); }

 private:
  const std::unique_ptr<vmm::Vm> vm_;
  Witness& witness_;
};

class WatchedVmm final : public vmm::Vmm {
 public:
  WatchedVmm(std::unique_ptr<vmm::Vmm> vmm, Witness& witness)
      : vmm_(std::move(vmm)), witness_(witness) {}

  StatusOr<std::unique_ptr<vmm::Vm>> Restore(const vmm::RestoreSpec& spec) override {
    vmm::RestoreSpec watched = spec;
    watched.disk = std::make_shared<WatchedDisk>(spec.disk, witness_);
    ASSIGN_OR_RETURN(std::unique_ptr<vmm::Vm> vm, vmm_->Restore(watched));
    return std::make_unique<WatchedVm>(std::move(vm), witness_);
  }

  StatusOr<std::unique_ptr<vmm::Vm>> Boot(const vmm::BootSpec& spec) override {
    return vmm_->Boot(spec);
  }
  const v1::Platform& platform() const override { return vmm_->platform(); }
  v1::Platform PlatformFor(const v1::Platform& theirs) const override {
    return vmm_->PlatformFor(theirs);
  }
  std::string BootRecipe() const override { return vmm_->BootRecipe(); }
  void SaveHints(records::RestoreHints& hints) override { vmm_->SaveHints(hints); }
  void Prepare(const records::RestoreHints& hints) override { vmm_->Prepare(hints); }

 private:
  const std::unique_ptr<vmm::Vmm> vmm_;
  Witness& witness_;
};

// Returns the script's exit status.
StatusOr<int> RunScript(Guest& guest, const std::string& script, std::string* output = nullptr) {
  agent::Request request;
  request.mutable_run()->set_command_id(snapshot::NewId());
  for (const char* word : {"sh", "-c", script.c_str()}) {
    request.mutable_run()->mutable_spec()->add_argv(word);
  }
  ASSIGN_OR_RETURN(vmm::AgentCall call, guest.StartCall(request));
  while (true) {
    ASSIGN_OR_RETURN(const agent::Reply reply, call.Receive(After(120s)));
    if (output != nullptr) *output += reply.output().data();
    if (reply.has_exit()) return reply.exit().status();
  }
}

class FidelityTest : public ::testing::Test {
 protected:
  StatusOr<std::shared_ptr<Guest>> Restore(const records::Snapshot& snapshot) {
    witness_.sectors = witness_.sectors_at_stop;
    return daemon_->launcher.Restore(Lease(), {"id", "name"}, snapshot);
  }

  // Restores the image's booted snapshot, and learns its kernel's page layout.
  StatusOr<std::shared_ptr<Guest>> Create() {
    ASSIGN_OR_RETURN(const records::Image image, FindImage(daemon_->db, Caller(), "busybox"));
    v1::Machine machine;
    machine.set_memory_bytes(kMemoryBytes);
    ASSIGN_OR_RETURN(machine, ResolveMachine(machine, image.info()));
    ASSIGN_OR_RETURN(const LockedSnapshot booted,
                     BootedSnapshot(daemon_->db, daemon_->launcher, image, machine));
    ASSIGN_OR_RETURN(std::shared_ptr<Guest> guest, daemon_->launcher.Load(Lease(), booted.record));
    agent::Request request;
    *request.mutable_activate()->mutable_now() = TimestampNow();
    request.mutable_activate()->set_entropy(RandomBytes(64));
    ASSIGN_OR_RETURN(const agent::Reply reply, guest->Call(request, After(120s)));
    ASSIGN_OR_RETURN(layout_, vmm::PageLayout::Parse(reply.page_layout(), kMemoryBytes));
    RETURN_IF_ERROR(guest->ActivateAs({"id", "name"}));
    return guest;
  }

  // Free pages are found by a search of all the VM's memory, and must be zeros in the snapshot.
  void ExpectSameMemory(const Capture& capture) {
    const std::string actual = ReadFile(witness_.memory_file, kMemoryBytes).value();
    ASSERT_EQ(actual.size(), kMemoryBytes);
    const Extent all[] = {{0, kMemoryBytes}};
    const vmm::FreePages free =
        vmm::FindFreePages(layout_, all, [&](uint64_t offset, std::span<char> page) {
          actual.copy(page.data(), page.size(), offset);
          return OkStatus();
        }).value();
    free_pages_ = 0;
    const std::string zeros(kPageBytes, '\0');
    std::string stored = zeros;
    auto extent = free.extents.begin();
    for (uint64_t offset = 0; offset < kMemoryBytes; offset += kPageBytes) {
      const std::string_view page = std::string_view(actual).substr(offset, kPageBytes);
      ASSERT_OK(volumes_.Read(capture.memory, offset, stored));
      if (extent != free.extents.end() && extent->end() == offset) ++extent;
      if (extent != free.extents.end() && extent->offset <= offset) {
        ASSERT_TRUE(stored == zeros) << "free memory at " << offset;
        if (page != zeros) dropped_[offset] = page;
        ++free_pages_;
      } else {
        // A page may have been allocated since it was dropped, and not written yet.
        ASSERT_TRUE(stored == page || (stored == zeros && dropped_[offset] == page))
            << "memory at " << offset;
      }
    }
  }

  void ExpectSameAsTheVm(const Capture& capture) {
    ASSERT_NO_FATAL_FAILURE(ExpectSameMemory(capture));
    ASSERT_FALSE(witness_.sectors_at_stop.empty());
    std::string stored(kSectorBytes, '\0');
    for (const auto& [offset, sector] : witness_.sectors_at_stop) {
      ASSERT_OK(volumes_.Read(capture.disk, offset, stored));
      ASSERT_TRUE(stored == sector) << "disk at " << offset;
    }
  }

  TempDirectory scratch_;
  Witness witness_{.memory_file = scratch_.path() + "/memory"};
  const std::unique_ptr<Daemon> daemon_ =
      OpenHome(std::make_unique<WatchedVmm>(vmm::OpenQemu(QemuOptions()).value(), witness_));
  snapshot::Volumes& volumes_ = daemon_->db.volumes();
  vmm::PageLayout layout_;
  std::map<uint64_t, std::string> dropped_;  // What each page held when it was last seen free.
  int64_t free_pages_ = 0;                   // At the latest stop.
};

using FreeMemoryTest = FidelityTest;

TEST_F(FreeMemoryTest, SnapshotsLeaveOutAsManyPagesAsTheKernelCounts) {
  ASSERT_OK_AND_ASSIGN(const std::shared_ptr<Guest> guest, Create());
  const std::string script = R"(
    yes $(seq 999) | dd of=/dev/shm/file bs=6M count=2 iflag=fullblock status=none; rm /dev/shm/file
    echo 1 > /proc/sys/vm/stat_refresh
    awk '/nr_free_pages / { a += $2 } /count:/ { b += $2 } END { print a, b }' /proc/zoneinfo)";
  std::string output;
  ASSERT_EQ(RunScript(*guest, script, &output).value_or(-1), 0);
  int64_t in_blocks = 0;
  int64_t on_cpu_lists = 0;
  std::istringstream(output) >> in_blocks >> on_cpu_lists;
  ASSERT_OK_AND_ASSIGN(const Capture capture, guest->TakeCapture(Guest::SyncTimeout::kNormal));
  ASSERT_NO_FATAL_FAILURE(ExpectSameMemory(capture));
  // The script's own pages were freed after it had counted.
  constexpr int64_t kScriptPages = 150;
  EXPECT_GT(on_cpu_lists, kScriptPages) << "the test cannot tell whether those are found";
  EXPECT_NEAR(free_pages_, in_blocks + on_cpu_lists + kScriptPages / 2.0, kScriptPages / 2.0);
}

TEST_F(FidelityTest, SnapshotsUnderHeavyWritesHoldEveryByteAndRestoreToThem) {
  ASSERT_OK_AND_ASSIGN(std::shared_ptr<Guest> guest, Create());

  // The writers leave the workload's cgroup, so that they are not frozen for the snapshot and the
  // stop finds them in mid-write. Each pass shifts the data, so that every page changes.
  const std::string load = R"(
    head -c 3000000 /dev/urandom > /dev/shm/seed
    churn() {
      for open in /proc/1/fd/*; do test -d $open/../workload && root=$open/..; done
      echo 0 > $root/cgroup.procs || return
      while pass=$((pass + 1)); do
        tail -c +$pass /dev/shm/seed | dd of=$1 bs=64k iflag=fullblock conv=notrunc $2
      done
    }
    churn /dev/shm/churn >/dev/null 2>&1 &
    churn /churn oflag=direct >/dev/null 2>&1 &
    until test -s /dev/shm/churn -a -s /churn; do sleep 0.2; done)";
  ASSERT_EQ(RunScript(*guest, load).value_or(-1), 0);

  // The second snapshot is dropped, as if its commit had failed. The fourth is of a restored copy,
  // whose untouched pages come from the third.
  for (int round = 1; round <= 4; ++round) {
    SCOPED_TRACE(Cat("snapshot ", round));
    std::this_thread::sleep_for(1s);
    ASSERT_OK_AND_ASSIGN(const Capture capture, guest->TakeCapture(Guest::SyncTimeout::kNormal));
    if (round == 3) guest = nullptr;
    EXPECT_GT(capture.snapshot.info().cost().changed_memory_pages(), 200);
    EXPECT_GT(capture.snapshot.info().cost().changed_disk_pages(), 50);
    ASSERT_NO_FATAL_FAILURE(ExpectSameAsTheVm(capture));
    if (round == 1) guest->Advance(capture);
    if (round == 2 && Setting("SNAPVM_TEST_TRACKING") == "compare") {
      // The witness has touched every fresh page, so most of the memory has been remapped.
      EXPECT_GT(guest->OwnHostBytes(), kMemoryBytes / 2);
    }
    if (round == 3) {
      ASSERT_OK_AND_ASSIGN(guest, Restore(capture.snapshot));
    }
  }
  EXPECT_EQ(RunScript(*guest, "dmesg | grep -q vda && ! dmesg | grep -iE 'I/O error|corrupt|Oops'")
                .value_or(-1),
            0);
}

}  // namespace
}  // namespace snapvm::server
