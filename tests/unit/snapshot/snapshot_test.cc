#include <unistd.h>

#include <random>

#include "proto/errors.h"
#include "snapshot/lineage.h"
#include "snapshot/live_volume.h"
#include "tests/support/pages.h"
#include "tests/support/test_store.h"

namespace snapvm::snapshot {
namespace {

class VolumeTest : public WithStore {
 protected:
  WrittenVolume Write(const Volume& base, uint64_t offset, std::string_view data) {
    VolumeWriter writer(volumes_, base);
    EXPECT_OK(writer.Write(offset, data));
    return writer.Finish().value();
  }

  std::string Read(const Volume& volume, uint64_t offset, size_t size) {
    std::string bytes(size, 'x');
    EXPECT_OK(volumes_.Read(volume, offset, bytes));
    return bytes;
  }
};

TEST_F(VolumeTest, OnePageCostsOnePageAndAPathWhateverTheSize) {
  const Volume base = Write({.size_bytes = kTiB}, 5 * kGiB, NoisePages(1, 4096)).volume;
  const WrittenVolume next = Write(base, 5 * kGiB + 40 * kPageBytes, NoisePages(2));
  EXPECT_EQ(next.changed_pages, 1);
  EXPECT_LT(next.added_bytes, 2 * kPageBytes);
  EXPECT_EQ(Read(next.volume, 5 * kGiB + 40 * kPageBytes, kPageBytes), NoisePages(2));
  EXPECT_EQ(Read(base, 5 * kGiB, 4096 * kPageBytes), NoisePages(1, 4096));
}

TEST_F(VolumeTest, EqualContentHasOneRootHoweverItCameAbout) {
  const Volume empty{.size_bytes = kGiB};
  const Volume one = Write(empty, kMiB, NoisePages(1)).volume;
  const Volume two = Write(one, 900 * kMiB, NoisePages(2)).volume;
  const std::string zeros(kPageBytes, '\0');
  EXPECT_EQ(Write(two, 900 * kMiB, zeros).volume, one);
  EXPECT_EQ(Write(one, kMiB, zeros).volume, empty);
  EXPECT_EQ(Write(one, kMiB, NoisePages(1)).changed_pages, 0);
}

TEST_F(VolumeTest, AGrownVolumeIsTheOneThatWouldHaveBeenWrittenAtThatSize) {
  const Volume small = Write({.size_bytes = kMiB}, kPageBytes, NoisePages(1, 3)).volume;
  EXPECT_EQ(volumes_.Grow(small, 4 * kGiB).value(),
            Write({.size_bytes = 4 * kGiB}, kPageBytes, NoisePages(1, 3)).volume);
}

TEST_F(VolumeTest, ExtentsCoverTheDataAndReadNoPages) {
  Volume volume = Write({.size_bytes = 5 * kGiB + kPageBytes}, 3 * kMiB, NoisePages(1)).volume;
  volume = Write(volume, 5 * kGiB, NoisePages(2)).volume;
  EXPECT_EQ(volumes_.DataExtents(volume, 2).value(),
            (std::vector<Extent>{{3 * kMiB, kMiB}, {5 * kGiB, kPageBytes}}));
  EXPECT_EQ(store_->Stats().pages_read, 0);
}

TEST_F(VolumeTest, BlobsOfAnyLengthComeBack) {
  for (const size_t size : {0, 1, 256, 257, 4096, 4097, 70'000}) {
    const std::string content = NoisePages(size, 20).substr(0, size);
    EXPECT_EQ(ReadBlob(volumes_, WriteBlob(volumes_, content).value()).value(), content);
  }
}

TEST_F(VolumeTest, ASparseFileCostsOnlyItsData) {
  ASSERT_OK_AND_ASSIGN(const Fd file, MakeScratchFile(directory_.path()));
  ASSERT_OK(WriteAllAt(file.get(), "data", 7 * kGiB + 5));
  ASSERT_EQ(ftruncate(file.get(), 64 * kGiB), 0);
  ASSERT_OK_AND_ASSIGN(const Volume volume, WriteFileAsVolume(volumes_, file.get(), 64 * kGiB,
                                                              [](uint64_t) { return OkStatus(); }));
  EXPECT_EQ(volume.data_pages, 1);
  EXPECT_EQ(Read(volume, 7 * kGiB + 5, 4), "data");
}

// Writes at any alignment, with overlays that spill, and snapshots of which some are abandoned.
TEST_F(VolumeTest, ALiveVolumeAndItsSnapshotsAgreeWithAModel) {
  constexpr size_t kSize = 600 * kPageBytes;
  std::mt19937 random(7);
  std::string model(kSize, '\0');
  LiveVolume live(volumes_, {.size_bytes = kSize}, directory_.path(), 8 * kPageBytes);
  const auto write_some = [&] {
    for (int i = 0; i < 20; ++i) {
      std::string data = NoisePages(random(), 6).substr(0, random() % (6 * kPageBytes));
      if (random() % 4 == 0) data.assign(data.size(), '\0');
      size_t offset = random() % (kSize - data.size());
      if (random() % 2 == 0) offset -= offset % kPageBytes;
      ASSERT_OK(live.Write(offset, data));
      model.replace(offset, data.size(), data);
    }
  };
  std::vector<std::pair<Volume, std::string>> snapshots;
  for (int round = 0; round < 30; ++round) {
    write_some();
    if (round % 2 == 0) {
      ASSERT_OK(live.Compact());
    }
    live.Seal();
    std::string sealed = model;
    write_some();
    ASSERT_OK_AND_ASSIGN(const WrittenVolume stored, live.Store());
    snapshots.emplace_back(stored.volume, std::move(sealed));
    if (random() % 3 == 0) live.Advance(stored.volume);
    std::string now(kSize - 100, 'x');
    ASSERT_OK(live.Read(50, now));
    ASSERT_TRUE(now == model.substr(50, now.size())) << "round " << round;
  }
  for (const auto& [volume, content] : snapshots) EXPECT_TRUE(Read(volume, 0, kSize) == content);
}

TEST_F(VolumeTest, AnOverlayThatCannotSpillKeepsAReserveInMemoryAndThenFails) {
  Overlay overlay(directory_.path() + "/missing", kMiB);
  const std::string megabyte = NoisePages(1, kMiB / kPageBytes);
  uint64_t offset = 0;
  while (offset < kGiB && overlay.Write(offset, megabyte).ok()) offset += kMiB;
  EXPECT_EQ(offset, 257 * kMiB);
  std::string last(kMiB, 'x');
  ASSERT_OK(overlay.Read(offset - kMiB, last));
  EXPECT_TRUE(last == megabyte);
}

using LineageTest = WithStore;

TEST_F(LineageTest, ASnapshotIsFoundByNameOrUniquePrefixUntilItIsErased) {
  records::Snapshot first;
  first.mutable_info()->set_id("abcd1111");
  first.mutable_info()->add_names("green");
  records::Snapshot second;
  second.mutable_info()->set_id("abcd2222");
  Transaction add;
  PutSnapshot(add, first);
  PutSnapshot(add, second);
  ASSERT_OK(catalog_.Commit(add));
  for (const char* ref : {"green", "abcd1", "ABCD1", "abcd1111"}) {
    EXPECT_EQ(FindSnapshotId(catalog_, ref).value(), "abcd1111") << ref;
  }
  EXPECT_EQ(ReasonOf(FindSnapshotId(catalog_, "abcd").status()), v1::REF_AMBIGUOUS);
  EXPECT_EQ(FindSnapshotId(catalog_, "abc").value(), std::nullopt);

  Transaction erase;
  EraseSnapshot(erase, first.info());
  ASSERT_OK(catalog_.Commit(erase));
  EXPECT_EQ(FindSnapshotId(catalog_, "green").value(), std::nullopt);
  EXPECT_EQ(FindSnapshotId(catalog_, "abcd").value(), "abcd2222");
}

}  // namespace
}  // namespace snapvm::snapshot
