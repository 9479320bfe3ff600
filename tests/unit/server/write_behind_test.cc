#include "server/machine/write_behind.h"

#include <atomic>
#include <future>
#include <optional>

#include "tests/support/pages.h"
#include "tests/support/test_store.h"

namespace snapvm::server {
namespace {

class WriteBehindTest : public WithStore {
 protected:
  static constexpr WriteBehind::Limits kLimits{.start_bytes = 64 * kPageBytes,
                                               .batch_bytes = 8 * kPageBytes,
                                               .slack_bytes = 16 * kPageBytes,
                                               .max_replaced_bytes = 200 * kPageBytes};

  void Start(WriteBehind::Source source = {}) {
    behind_.emplace(volume_, kLimits, std::move(source));
    behind_->SetMeter(storage::Sizing::kAlsoAlone, [this](uint64_t stored, uint64_t garbage) {
      stored_bytes_ = stored;
      garbage_bytes_ += garbage;
    });
    behind_->SetEnabled(true);
  }

  // Writes new content, and waits for the batch if that begins one.
  void Write(uint64_t first_page, size_t pages) {
    ASSERT_OK(volume_.Write(first_page * kPageBytes, NoisePages(seed_ += 1000, pages)));
    behind_->Poll();
    // A suspension would cancel a batch whose thread has yet to run.
    for (const Deadline end = After(std::chrono::milliseconds(expect_batch_ ? 30'000 : 20));
         volume_.backlog_bytes() > 0 && Clock::now() < end;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    behind_->Suspend();
  }

  void WriteBatch(uint64_t first_page, size_t pages) {
    expect_batch_ = true;
    Write(first_page, pages);
    expect_batch_ = false;
    ASSERT_EQ(volume_.backlog_bytes(), 0);
  }

  void Snapshot() {
    const WriteBehind::Suspension suspension = behind_->Suspend();
    volume_.Seal();
    behind_->Advance(volume_.Store().value().volume);
  }

  uint64_t seed_ = 0;
  bool expect_batch_ = false;
  std::atomic<uint64_t> stored_bytes_ = 0;
  std::atomic<uint64_t> garbage_bytes_ = 0;
  snapshot::LiveVolume volume_{volumes_, {.size_bytes = kGiB}, directory_.path(), kMiB};
  std::optional<WriteBehind> behind_;
};

TEST_F(WriteBehindTest, OnlyALongWriterIsStoredEarlyAndItIsMeteredUntilItsSnapshot) {
  Start();
  Write(0, 63);
  EXPECT_EQ(store_->Stats().pages, 0);
  WriteBatch(63, 1);
  WriteBatch(64, 8);
  EXPECT_GT(stored_bytes_, 72 * kPageBytes);
  Snapshot();
  EXPECT_EQ(stored_bytes_, 0);
  EXPECT_EQ(garbage_bytes_, 0);
  Write(100, 63);
  EXPECT_EQ(store_->Stats().pages, 72);
}

TEST_F(WriteBehindTest, RewritingTheSamePagesStoresBoundedGarbageUntilTheNextSnapshot) {
  Start();
  for (int i = 0; i < 3; ++i) WriteBatch(0, 64);
  for (int i = 0; i < 10; ++i) Write(0, 64);
  EXPECT_LE(store_->Stats().pages, 64 + 200);
  Snapshot();
  EXPECT_GT(garbage_bytes_, 3 * 64 * kPageBytes);
  WriteBatch(0, 64);
}

TEST_F(WriteBehindTest, ItAlsoGivesUpOnAWriterThatChangesNothing) {
  Start();
  for (int round = 0; round < 4; ++round, seed_ = 0) WriteBatch(0, 64);
  Write(0, 64);
  EXPECT_GT(volume_.backlog_bytes(), 0);
}

TEST_F(WriteBehindTest, WhatNoSnapshotTookIsGarbageAtTheEnd) {
  Start();
  WriteBatch(0, 64);
  behind_.reset();
  EXPECT_EQ(stored_bytes_, 0);
  EXPECT_GT(garbage_bytes_, 64 * kPageBytes);
}

TEST_F(WriteBehindTest, AWriterWaitsOnlyWhileItIsTooFarAhead) {
  Start();
  const auto waits = [this] {
    const Deadline start = Clock::now();
    for (int i = 0; i < 3; ++i) behind_->AwaitRoom();
    return Clock::now() - start >= std::chrono::milliseconds(300);
  };
  const WriteBehind::Suspension suspension = behind_->Suspend();
  Write(0, 79);
  EXPECT_FALSE(waits());
  Write(79, 1);
  EXPECT_EQ(store_->Stats().pages, 0);
  EXPECT_TRUE(waits());
  behind_->SetBackpressure(false);
  EXPECT_FALSE(waits());
}

TEST_F(WriteBehindTest, AFailureLosesNothingAndHoldsNoWriterBack) {
  std::promise<void> tried;
  Start({.pending_bytes = [] { return 0; },
         .fetch =
             [&] {
               tried.set_value();
               return storage::StoreFull();
             }});
  ASSERT_OK(volume_.Write(0, NoisePages(1, 100)));
  behind_->Poll();
  tried.get_future().wait();
  const Deadline start = Clock::now();
  for (int i = 0; i < 20; ++i) behind_->AwaitRoom();
  EXPECT_LT(Clock::now() - start, std::chrono::seconds(2));
  Snapshot();
  EXPECT_EQ(store_->Stats().pages, 100);
}

TEST_F(WriteBehindTest, ASourceIsFetchedWhenItsEstimateIsHighEnough) {
  std::atomic<uint64_t> pending_pages = 0;
  Start({.pending_bytes = [&] { return pending_pages * kPageBytes; },
         .fetch = [&] { return volume_.Write(kMiB, NoisePages(1, pending_pages.exchange(0))); }});
  pending_pages = 60;
  Write(0, 1);
  EXPECT_EQ(pending_pages, 60);
  WriteBatch(1, 3);
  EXPECT_EQ(store_->Stats().pages, 64);
}

}  // namespace
}  // namespace snapvm::server
