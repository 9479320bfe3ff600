// Opening a store whose logs a power cut, or damage, has changed.

#include <filesystem>
#include <fstream>

#include "base/fd.h"
#include "proto/errors.h"
#include "storage/store.h"
#include "tests/support/pages.h"
#include "tests/support/testing.h"

namespace snapvm::storage {
namespace {

namespace fs = std::filesystem;

// Its directory has what a killed daemon leaves: two commits, and then pages that were not synced.
class RecoveryTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const TempDirectory live;
    const std::unique_ptr<Store> store = Store::Open({live.path()}).value();
    ASSERT_OK(store->Commit({{"first", NoisePages(1, 20)}}));
    log_ = Find(live.path(), ".log").filename();
    first_end_ = fs::file_size(live.path() / log_);
    ASSERT_OK(store->Commit({{"last", NoisePages(2, 20)}}));
    synced_end_ = fs::file_size(live.path() / log_);
    for (uint64_t seed = 3; seed < 40; ++seed) {
      const std::string page = NoisePages(seed);
      const Object object{PageId(page), page};
      ASSERT_OK(store->Put({&object, 1}));
    }
    fs::copy(live.path(), directory_.path());
    log_ = directory_.path() / log_;
  }

  static fs::path Find(const fs::path& directory, std::string_view part) {
    for (const fs::path& entry : fs::directory_iterator(directory)) {
      if (entry.filename().native().find(part) == std::string::npos) continue;
      if (entry.extension() != ".synced") return entry;
    }
    return {};
  }

  static void Overwrite(const fs::path& path, size_t at, const std::string& bytes) {
    std::fstream(path, std::ios::in | std::ios::out).seekp(static_cast<std::streamoff>(at))
        << bytes;
  }

  void ZeroFrom(size_t at) { Overwrite(log_, at, std::string(fs::file_size(log_) - at, '\0')); }
  fs::path MarkPath() const { return log_.native() + ".synced"; }

  void ExpectOpensWhole() {
    for (int life = 0; life < 2; ++life) {
      ASSERT_OK_AND_ASSIGN(const auto store, Store::Open({directory_.path()}));
      EXPECT_EQ(store->Read("first").value(), NoisePages(1, 20));
      EXPECT_EQ(store->Read("last").value(), NoisePages(2, 20));
    }
  }

  void ExpectRefused(const std::string& cause) {
    const std::string before = ReadFile(log_, kGiB).value_or("");
    for (int attempt = 0; attempt < 2; ++attempt) {
      const Status status = Store::Open({directory_.path()}).status();
      EXPECT_EQ(ReasonOf(status), v1::STORE_DAMAGED);
      EXPECT_TRUE(FailsWith(status, cause));
    }
    EXPECT_TRUE(ReadFile(log_, kGiB).value_or("") == before);
  }

  TempDirectory directory_;
  fs::path log_;
  size_t first_end_ = 0;
  size_t synced_end_ = 0;
};

TEST_F(RecoveryTest, ZerosAfterTheLastSyncAreDropped) {
  ZeroFrom(synced_end_ + 1000);
  ExpectOpensWhole();
}

TEST_F(RecoveryTest, AHoleAfterTheLastSyncIsDroppedWithAllThatFollows) {
  Overwrite(log_, synced_end_, std::string(kPageBytes, '\0'));
  ExpectOpensWhole();
  EXPECT_EQ(Store::Open({directory_.path()}).value()->Stats().pages, 0);
}

TEST_F(RecoveryTest, AnUnfinishedEntryOfTheManifestIsDropped) {
  std::ofstream(Find(directory_.path(), "MANIFEST-"), std::ios::app)
      << std::string("\x01\x02\x03\x04\x40\x00\x01", 7) << std::string(64, '\0');
  ExpectOpensWhole();
}

TEST_F(RecoveryTest, ZerosInPlaceOfTheLastCommitAreDamage) {
  ZeroFrom(first_end_);
  ExpectRefused("has changed before its last sync");
}

TEST_F(RecoveryTest, ALogThatEndsBeforeItsLastSyncIsDamage) {
  fs::resize_file(log_, synced_end_ - 1);
  ExpectRefused("has changed before its last sync");
}

TEST_F(RecoveryTest, ChangedBytesBeforeTheLastSyncAreDamage) {
  Overwrite(log_, 5000, "changed");
  ExpectRefused("has changed before its last sync");
}

TEST_F(RecoveryTest, AMissingLogIsDamage) {
  fs::remove(log_);
  ExpectRefused("is missing");
}

TEST_F(RecoveryTest, ADamagedMarkCutsNothing) {
  Overwrite(MarkPath(), 0, std::string(4, '\0'));
  ExpectOpensWhole();
}

TEST_F(RecoveryTest, ALogWithoutAMarkOpensWithZerosAtItsEnd) {
  fs::remove(MarkPath());
  ZeroFrom((synced_end_ / kPageBytes + 3) * kPageBytes);
  ExpectOpensWhole();
}

TEST_F(RecoveryTest, ALogWithoutAMarkIsRefusedForDamageInItsMiddle) {
  fs::remove(MarkPath());
  Overwrite(log_, 5000, "changed");
  ExpectRefused("checksum mismatch");
}

}  // namespace
}  // namespace snapvm::storage
