#include "server/machine/guest_disk.h"

#include <future>

#include "tests/support/test_store.h"

namespace snapvm::server {
namespace {

// A disk that is one page past its limit of unsaved bytes.
class ThrottledDiskTest : public WithStore {
 protected:
  void SetUp() override {
    disk_.SetMaxUnsavedBytes(kPageBytes);
    ASSERT_OK(disk_.Write(0, std::string(2 * kPageBytes, 'x')));
    ASSERT_TRUE(disk_.throttled());
    write_ = std::async(std::launch::async, [this] { return disk_.Write(2 * kPageBytes, "y"); });
    ASSERT_EQ(write_.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  }

  void TearDown() override { disk_.StopWaiting(); }

  bool WriteEnds() {
    return write_.wait_for(std::chrono::seconds(30)) == std::future_status::ready &&
           write_.get().ok();
  }

  GuestDisk disk_{volumes_, {.size_bytes = kMiB}, directory_.path()};
  std::future<Status> write_;
};

TEST_F(ThrottledDiskTest, AWriteWaitsForTheNextSnapshot) {
  EXPECT_OK(disk_.stall());
  disk_.volume().Seal();
  ASSERT_OK_AND_ASSIGN(const snapshot::WrittenVolume stored, disk_.volume().Store());
  EXPECT_TRUE(disk_.throttled());
  disk_.volume().Advance(stored.volume);
  EXPECT_TRUE(WriteEnds());
}

TEST_F(ThrottledDiskTest, AnAllowanceLastsUntilItIsUsedUp) {
  disk_.Allow(kPageBytes);
  ASSERT_TRUE(WriteEnds());
  ASSERT_FALSE(disk_.throttled());
  ASSERT_OK(disk_.Write(3 * kPageBytes, "z"));
  EXPECT_TRUE(disk_.throttled());
  disk_.Allow(UINT64_MAX);
  EXPECT_FALSE(disk_.throttled());
}

TEST_F(ThrottledDiskTest, NothingWaitsOnceTheGuestEnds) {
  disk_.StopWaiting();
  EXPECT_TRUE(WriteEnds());
}

}  // namespace
}  // namespace snapvm::server
