// Discards, and storing ahead of a snapshot.

#include "snapshot/live_volume.h"

#include <random>

#include "snapshot/collector.h"
#include "tests/support/pages.h"
#include "tests/support/test_store.h"

namespace snapvm::snapshot {
namespace {

class LiveVolumeTest : public WithStore {
 protected:
  static WrittenVolume Snapshot(LiveVolume& live) {
    live.Seal();
    const WrittenVolume stored = live.Store().value();
    live.Advance(stored.volume);
    return stored;
  }

  // With no records, only pins keep anything.
  void CollectAll() {
    ASSERT_OK(Collect(volumes_, {.roots = [](const auto&, const auto&) { return OkStatus(); },
                                 .progress = [](auto...) { return OkStatus(); },
                                 .memory_bytes = kMiB}));
  }

  LiveVolume large_{volumes_, {.size_bytes = kTiB}, directory_.path(), 8 * kPageBytes};
};

TEST_F(LiveVolumeTest, DiscardsEarlyStoresAndAbandonedSnapshotsAgreeWithAModel) {
  constexpr size_t kSize = 1200 * kPageBytes;
  std::mt19937 random(11);
  std::string model(kSize, '\0');
  LiveVolume live(volumes_, {.size_bytes = kSize}, directory_.path(), 8 * kPageBytes);
  const auto change_some = [&] {
    for (int i = 0; i < 12; ++i) {
      const size_t size = 1 + random() % (random() % 8 == 0 ? kSize / 2 : 9 * kPageBytes);
      const size_t offset = random() % (kSize - size);
      if (random() % 2 == 0) {
        const std::string data = NoisePages(random(), size / kPageBytes + 1).substr(0, size);
        ASSERT_OK(live.Write(offset, data));
        model.replace(offset, size, data);
        continue;
      }
      live.Discard({offset, size});
      for (size_t at = offset + -offset % kPageBytes; at + kPageBytes <= offset + size;
           at += kPageBytes) {
        model.replace(at, kPageBytes, kPageBytes, '\0');
      }
    }
  };
  std::string got(kSize, 'x');
  for (int round = 0; round < 40; ++round) {
    // In order, so that what is fetched ahead has to outlast the changes below, or be dropped.
    ASSERT_OK(live.Read(0, std::span(got).first(kSize / 2)));
    change_some();
    if (random() % 2 == 0) {
      ASSERT_OK(live.StoreEarly(storage::Sizing::kStoredOnly));
    } else if (random() % 2 == 0) {
      ASSERT_OK(live.Compact());
    }
    ASSERT_OK(live.Read(kSize / 2, std::span(got).subspan(kSize / 2)));
    ASSERT_TRUE(got.substr(kSize / 2) == model.substr(kSize / 2)) << "round " << round;
    change_some();
    live.Seal();
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the next line changes `model`.
    const std::string sealed = model;
    change_some();
    ASSERT_OK_AND_ASSIGN(const WrittenVolume stored, live.Store());
    ASSERT_OK(volumes_.Read(stored.volume, 0, got));
    ASSERT_TRUE(got == sealed) << "round " << round;
    if (random() % 3 == 0) live.Advance(stored.volume);
    ASSERT_OK(live.Read(0, got));
    ASSERT_TRUE(got == model) << "round " << round;
  }
}

TEST_F(LiveVolumeTest, PagesThatAreDiscardedBeforeTheirSnapshotAreNeverStored) {
  ASSERT_OK(large_.Write(kGiB, NoisePages(1, 100)));
  large_.Discard({0, kTiB});
  EXPECT_EQ(large_.unsaved_bytes(), 0);
  EXPECT_EQ(Snapshot(large_).volume, Volume{.size_bytes = kTiB});
  EXPECT_EQ(store_->Stats().pages, 0);
}

TEST_F(LiveVolumeTest, DiscardsBeyondTheLimitAreIgnoredUntilTheRestAreStored) {
  const Extent last{kTiB - kPageBytes, kPageBytes};
  ASSERT_OK(large_.Write(last.offset, NoisePages(1)));
  Snapshot(large_);
  for (uint64_t i = 0; i < 270'000; ++i) large_.Discard({2 * i * kPageBytes, kPageBytes});
  large_.Discard(last);
  EXPECT_EQ(large_.backlog_bytes(), 262'144 * kPageBytes);
  EXPECT_EQ(Snapshot(large_).volume.data_pages, 1);
  large_.Discard(last);
  EXPECT_EQ(Snapshot(large_).volume.data_pages, 0);
}

TEST_F(LiveVolumeTest, WhatIsStoredEarlyOutlastsACollectionAndCountsInTheNextSnapshot) {
  ASSERT_OK(large_.Write(0, NoisePages(1, 100)));
  ASSERT_OK(large_.StoreEarly(storage::Sizing::kStoredOnly));
  EXPECT_EQ(large_.backlog_bytes(), 0);
  EXPECT_EQ(large_.unsaved_bytes(), 100 * kPageBytes);
  EXPECT_EQ(large_.early().garbage_bytes, 0);
  large_.Discard({90 * kPageBytes, kGiB});
  EXPECT_NEAR(large_.early().garbage_bytes, 10 * kPageBytes, kPageBytes);

  CollectAll();
  const WrittenVolume stored = Snapshot(large_);
  EXPECT_GT(stored.added_bytes, 100 * kPageBytes);
  std::string got(90 * kPageBytes, 'x');
  ASSERT_OK(volumes_.Read(stored.volume, 0, got));
  EXPECT_TRUE(got == NoisePages(1, 100).substr(0, got.size()));
  EXPECT_EQ(Snapshot(large_).added_bytes, 0);
  CollectAll();
  EXPECT_EQ(store_->Stats().pages, 0);
}

}  // namespace
}  // namespace snapvm::snapshot
