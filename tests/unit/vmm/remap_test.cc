#include "vmm/qemu/shim/remap.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <random>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tests/support/pages.h"
#include "tests/support/testing.h"
#include "vmm/page_remapper.h"
#include "vmm/qemu/remap_channel.h"
#include "vmm/remap_plan.h"
#include "vmm/written_pages.h"

namespace snapvm::vmm {
namespace {

using namespace std::chrono_literals;
using Extents = std::vector<Extent>;

TEST(RemapPlanTest, MapsNewRunsAndDropsCopiesWhereItIsMappedAlready) {
  const RemapPlan plan = PlanRemap(Extents{{10, 10}}, Extents{{0, 2}, {12, 1}, {18, 5}}, 3, 100);
  EXPECT_EQ(plan.mappings, (Extents{{0, 2}, {10, 10}, {20, 3}}));
  EXPECT_EQ(plan.to_map, (Extents{{0, 2}, {20, 3}}));
  EXPECT_EQ(plan.to_drop, (Extents{{12, 1}, {18, 2}}));
  EXPECT_EQ(plan.gaps, Extents());
}

TEST(RemapPlanTest, OverItsBudgetItClosesTheSmallestGaps) {
  const Extents written = {{0, 1}, {3, 1}, {52, 1}, {61, 1}, {100, 1}};
  const RemapPlan plan = PlanRemap(Extents{{50, 10}}, written, 4, 100);
  EXPECT_EQ(plan.mappings, (Extents{{0, 4}, {50, 12}, {100, 1}}));
  EXPECT_EQ(plan.to_map, plan.mappings);
  EXPECT_EQ(plan.to_drop, Extents());
  EXPECT_EQ(plan.gaps, (Extents{{1, 2}, {60, 1}}));
}

TEST(RemapPlanTest, IfGapsCostTooMuchTheSmallestNewRunsStayPrivate) {
  const RemapPlan plan = PlanRemap(Extents{{50, 1}}, Extents{{0, 2}, {20, 9}, {50, 1}}, 2, 17);
  EXPECT_EQ(plan.mappings, (Extents{{20, 9}, {50, 1}}));
  EXPECT_EQ(plan.to_map, (Extents{{20, 9}}));
  EXPECT_EQ(plan.to_drop, (Extents{{50, 1}}));
}

class StartingImage final : public MemoryImage {
 public:
  explicit StartingImage(std::string content) : content_(std::move(content)) {}
  std::string key() const override { return "start"; }
  std::string family() const override { return "start"; }
  uint64_t size_bytes() const override { return content_.size(); }
  StatusOr<Extents> DataExtents() const override { return Extents(); }
  bool MayStall() const override { return remote; }
  Status Read(uint64_t offset, std::span<char> buffer) const override {
    if (remote || damaged) return absl::DataLossError("unreadable");
    content_.copy(buffer.data(), buffer.size(), offset);
    return OkStatus();
  }

  bool remote = false;
  bool damaged = false;

 private:
  const std::string content_;
};

// This process stands in for QEMU, and one of its threads runs the shim's code. Half of its memory
// is a file's, and half is fresh zeros.
class RemapTest : public ::testing::Test {
 protected:
  static constexpr size_t kPages = 6144;  // Three slices.
  static constexpr size_t kBytes = kPages * kPageBytes;

  RemapTest() {
    const std::string noise = NoisePages(1, 97);
    while (model_.size() < kBytes / 2) model_ += noise;
    model_.resize(kBytes / 2);
    const Fd file = MakeMemoryFile("base", model_).value();
    SNAPVM_CHECK(shim::Map(memory_, kBytes / 2, file.get(), 0) && shim::AdviseRam(memory_, kBytes));
    model_.resize(kBytes);
    snapshot_ = model_;
    image_ = std::make_shared<StartingImage>(model_);
  }
  ~RemapTest() override {
    remapper_.reset();
    munmap(memory_, kBytes);
  }

  void Start(const PageRemapper::Limits& limits) {
    const auto execute = [this](RemapOrder order) {
      EXPECT_EQ(fcntl(order.file, F_GETFL) & O_ACCMODE, O_RDONLY);
      if (orders_until_failure_-- == 0) order.file = unmappable_.read.get();
      return remap_channel_.Execute(order);
    };
    remapper_.emplace(written_.memory(), image_, execute, limits);
  }

  void Write(uint64_t page, uint64_t count = 1) {
    for (; count > 0; --count, ++page) {
      const size_t at = page * kPageBytes + random_() % kPageBytes;
      memory_[at] = model_[at] = static_cast<char>(model_[at] + 1);
    }
  }

  StatusOr<uint64_t> Stop(const PageSink& sink) {
    const std::jthread main_thread([&] { shim::ServeRemaps(sockets_.theirs.get()); });
    EXPECT_OK(remap_channel_.AwaitBlocked());
    StatusOr<uint64_t> copied = written_.Copy(sink, &*remapper_);
    EXPECT_OK(remap_channel_.Release());
    return copied;
  }

  // Returns how many pages were passed. Checks that neither the memory nor its copy lacks a write.
  uint64_t Snapshot() {
    const StatusOr<uint64_t> copied = Stop([&](uint64_t offset, std::string_view pages) {
      snapshot_.replace(offset, pages.size(), pages);
      return OkStatus();
    });
    EXPECT_OK(copied);
    EXPECT_TRUE(snapshot_ == model_);
    // Only where it is not fresh, since reading that would map the kernel's page of zeros.
    const std::string zeros(kPageBytes, '\0');
    for (size_t at = 0; at < kBytes; at += kPageBytes) {
      if (model_.compare(at, kPageBytes, zeros) == 0) continue;
      if (model_.compare(at, kPageBytes, memory_ + at, kPageBytes) == 0) continue;
      ADD_FAILURE() << "the memory has changed in page " << at / kPageBytes;
      break;
    }
    return copied.value_or(0) / kPageBytes;
  }

  // The VmFlags of each mapping of the backing file.
  static std::vector<std::string> BackedMappings() {
    std::vector<std::string> flags;
    bool backed = false;
    const std::string smaps = ReadFile("/proc/self/smaps", 64 * kMiB).value();
    for (const absl::string_view line : absl::StrSplit(smaps, '\n')) {
      backed = backed || absl::StrContains(line, "snapvm-backing");
      if (absl::StartsWith(line, "VmFlags:") && std::exchange(backed, false)) {
        flags.emplace_back(line);
      }
    }
    return flags;
  }

  char* const memory_ = static_cast<char*>(
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const uint64_t address_ = reinterpret_cast<uintptr_t>(memory_);
  std::string model_;
  std::string snapshot_;
  std::shared_ptr<StartingImage> image_;
  std::mt19937_64 random_{1};
  int orders_until_failure_ = -1;
  const Pipe unmappable_ = MakePipe().value();
  SocketPair sockets_ = MakeSocketPair(SOCK_SEQPACKET).value();
  RemapChannel remap_channel_{std::move(sockets_.ours), address_, 60s};
  WrittenPages written_ = WrittenPages::Track(getpid(), {address_, kBytes}, Fd()).value();
  std::optional<PageRemapper> remapper_;
};

TEST_F(RemapTest, AfterALargeStepASmallOneCopiesOnlyItsOwnPages) {
  Start({});
  Write(100, 5000);
  EXPECT_EQ(Snapshot(), 5000);
  EXPECT_GE(remapper_->backing_bytes(), 5000 * kPageBytes);
  const std::vector<std::string> mappings = BackedMappings();
  ASSERT_EQ(mappings.size(), 1);
  EXPECT_TRUE(absl::StrContains(mappings[0], " dd"));
  EXPECT_EQ(absl::StrContains(mappings[0], " nh"),
            access("/sys/kernel/mm/transparent_hugepage", F_OK) == 0);

  Write(99, 2);
  Write(4000);
  EXPECT_EQ(Snapshot(), 3);
  Write(6000);
  EXPECT_EQ(Snapshot(), 4);  // So few stay private.
}

TEST_F(RemapTest, APageThatIsWrittenWithTheSameBytesIsPassedAgain) {
  Start({.min_bytes = 0});
  Write(7);
  EXPECT_EQ(Snapshot(), 1);
  static_cast<volatile char*>(memory_)[7 * kPageBytes] = model_[7 * kPageBytes];
  EXPECT_EQ(Snapshot(), 1);
  EXPECT_EQ(Snapshot(), 0);
}

TEST_F(RemapTest, PagesThatCouldNotBeTakenComeAgainThoughTheyWereRemapped) {
  Start({});
  Write(3000, 1000);
  EXPECT_FALSE(Stop([](auto, auto) { return absl::InternalError("full"); }).ok());
  Write(1);
  EXPECT_EQ(Snapshot(), 1001);
  EXPECT_EQ(Snapshot(), 1);
}

TEST_F(RemapTest, ScatteredWritesStayWithinTheBudgetOfMappings) {
  Start({.max_mappings = 100});
  for (uint64_t page = 0; page < kPages; page += 3) Write(page);
  EXPECT_EQ(Snapshot(), kPages / 3);
  EXPECT_LE(BackedMappings().size(), 100);
  EXPECT_EQ(Snapshot(), 0);
}

TEST_F(RemapTest, GapsAreNotFetchedFromANetwork) {
  image_->remote = true;
  Start({.max_mappings = 1000});
  for (uint64_t page = 0; page < kPages; page += 3) Write(page);
  Snapshot();
  EXPECT_EQ(Snapshot(), kPages / 3 - 1000);
}

TEST_F(RemapTest, AGapThatCannotBeReadLosesNoWrite) {
  image_->damaged = true;
  Start({.max_mappings = 100});
  for (uint64_t page = 0; page < kPages; page += 3) Write(page);
  Snapshot();
  EXPECT_EQ(Snapshot(), kPages / 3);
}

TEST_F(RemapTest, AMappingThatFailsLosesNoWrite) {
  Start({});
  orders_until_failure_ = 1;
  Write(0, kPages);
  EXPECT_EQ(Snapshot(), kPages);
  EXPECT_EQ(Snapshot(), kPages / 3 * 2);
  Write(0, kPages);
  EXPECT_EQ(Snapshot(), kPages);
}

TEST_F(RemapTest, RewrittenPagesAreNotHeldTwiceUntilTheNextSnapshot) {
  Start({.punch_interval = 1ms});
  for (int round = 0; round < 2; ++round) {
    Write(0, kPages);
    Snapshot();
    EXPECT_GE(remapper_->backing_bytes(), kBytes);
    Write(0, kPages - 100);
    // Less than a slice may be left.
    const Deadline deadline = After(30s);
    while (remapper_->backing_bytes() > kBytes / 2 && Clock::now() < deadline) {
      std::this_thread::sleep_for(1ms);
    }
    EXPECT_LE(remapper_->backing_bytes(), kBytes / 2);
    EXPECT_EQ(Snapshot(), kPages - 100);
  }
}

TEST_F(RemapTest, RandomWritesSurviveManyRoundsWhileHolesArePunched) {
  Start({.min_bytes = 50 * kPageBytes, .max_mappings = 40, .punch_interval = 100us});
  for (int round = 0; round < 40 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    for (uint64_t writes = random_() % 60; writes > 0; --writes) {
      const uint64_t count = 1 + random_() % (round > 20 ? 150 : 4);
      Write(random_() % (kPages - count), count);
    }
    if (round % 5 == 4) Stop([](auto, auto) { return absl::InternalError("full"); }).IgnoreError();
    Snapshot();
    EXPECT_LE(BackedMappings().size(), 40);
  }
}

class RemapChannelTest : public ::testing::Test {
 protected:
  void Answer() {
    const shim::Reply reply{0};
    ASSERT_EQ(SendMessage(sockets_.theirs.get(), &reply, sizeof reply, -1), sizeof reply);
  }
  Status Execute() {
    return remap_channel_.Execute({STDERR_FILENO, 0, Extents{{0, kPageBytes}}, true});
  }

  SocketPair sockets_ = MakeSocketPair(SOCK_SEQPACKET).value();
  RemapChannel remap_channel_{std::move(sockets_.ours), 0, 50ms};
};

TEST_F(RemapChannelTest, AQemuThatDoesNotAnswerIsNeverReleased) {
  Answer();
  ASSERT_OK(remap_channel_.AwaitBlocked());
  EXPECT_TRUE(absl::IsDeadlineExceeded(Execute()));
  Answer();
  EXPECT_TRUE(absl::IsDeadlineExceeded(remap_channel_.Release()));
}

TEST_F(RemapChannelTest, AQemuThatAnswersWithoutReadingBlocksNothing) {
  Answer();
  Status status = remap_channel_.AwaitBlocked();
  while (status.ok()) {
    Answer();
    status = Execute();
  }
  EXPECT_TRUE(FailsWith(status, "send QEMU a request"));
}

}  // namespace
}  // namespace snapvm::vmm
