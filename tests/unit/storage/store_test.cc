#include "storage/store.h"

#include <fstream>
#include <thread>

#include "base/fd.h"
#include "base/text.h"
#include "proto/errors.h"
#include "tests/support/pages.h"
#include "tests/support/raw_store.h"
#include "tests/support/testing.h"

namespace snapvm::storage {
namespace {

class StoreTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(Reopen()); }

  Status Reopen(uint64_t memory_bytes = 64 * kMiB) {
    store_.reset();
    ASSIGN_OR_RETURN(store_, Store::Open({directory_.path(), memory_bytes}));
    return OkStatus();
  }

  // Returns the bytes that it added.
  uint64_t Put(std::string_view pages) {
    std::vector<Object> objects;
    for (; !pages.empty(); pages.remove_prefix(kPageBytes)) {
      objects.push_back({PageId(pages.substr(0, kPageBytes)), pages.substr(0, kPageBytes)});
    }
    return store_->Put(objects).value().added_bytes;
  }

  // Changes a value behind the store's back, so that RocksDB's own checksums are right.
  void Tamper(const std::string& family, const std::string& key) {
    store_.reset();
    {
      RawStore raw(directory_.path());
      std::string value = raw.All(family).at(key);
      value.back() ^= 1;
      raw.Put(family, key, value);
    }
    ASSERT_OK(Reopen());
  }

  TempDirectory directory_;
  std::unique_ptr<Store> store_;
};

TEST_F(StoreTest, AViewSeesNoLaterCommit) {
  ASSERT_OK(store_->Commit({{"key/a", "old"}}));
  const std::unique_ptr<RecordReader> view = store_->View();
  ASSERT_OK(store_->Commit({{"key/a", "new"}, {"key/b", "new"}}));
  EXPECT_EQ(view->Read("key/a").value(), "old");
  int records = 0;
  ASSERT_OK(view->Scan("key/", "", [&](auto, auto) { return ++records > 0; }));
  EXPECT_EQ(records, 1);
}

TEST_F(StoreTest, PagesAndRecordsOutliveAReopening) {
  const std::string page = NoisePages(1);
  Put(page);
  ASSERT_OK(store_->Commit({{"a", "one"}, {"b", "two"}}));
  ASSERT_OK(store_->Commit({{"a", std::nullopt}}));
  ASSERT_OK(Reopen());
  EXPECT_EQ(store_->Get(PageId(page)).value_or(""), page);
  EXPECT_EQ(store_->Read("a").value(), std::nullopt);
  EXPECT_EQ(store_->Read("b").value(), "two");
  EXPECT_EQ(store_->Stats().pages, 1);
}

TEST_F(StoreTest, APageIsNamedByItsBlake2bHash) {
  // From: head -c 4096 /dev/zero | tr '\0' a | b2sum -l 256
  EXPECT_EQ(Hex(PageId(std::string(kPageBytes, 'a')).bytes()),
            "641be7b9c328f6083871e8a9003a6c7f3cade93a97ead99e328d486fe53267d2");
}

TEST_F(StoreTest, ZerosAndRepeatsCostNothingAndTextIsCompressed) {
  EXPECT_EQ(Put(std::string(10 * kPageBytes, '\0')), 0);
  EXPECT_NEAR(Put(NoisePages(1) + NoisePages(1)), kPageBytes, 100);
  EXPECT_EQ(Put(NoisePages(1)), 0);
  EXPECT_LT(Put(std::string(kPageBytes, 'a')), 100);
}

TEST_F(StoreTest, RacingWritersCountAPageOnce) {
  const std::string pages = NoisePages(1, 500);
  {
    std::vector<std::jthread> writers(4);
    for (auto& writer : writers) writer = std::jthread([&] { Put(pages); });
  }
  EXPECT_EQ(store_->Stats().pages, 500);
}

TEST_F(StoreTest, AChangedOrMissingPageIsAnErrorAndNeverData) {
  const std::string page = NoisePages(1);
  Put(page + NoisePages(3));
  Tamper("objects", std::string(PageId(page).bytes()));  // Now it names the other's slot.
  EXPECT_TRUE(FailsWith(store_->Get(PageId(page)), "does not match its hash"));
  std::string buffer(kPageBytes, '\0');
  for (const Check check : {Check::kHash, Check::kChecksum}) {
    EXPECT_TRUE(
        FailsWith(store_->GetPages({{PageId(page)}}, buffer, check), "does not match its hash"));
    ASSERT_OK(store_->GetPages({{PageId(NoisePages(3))}}, buffer, check));
    EXPECT_EQ(buffer, NoisePages(3));
  }
  Tamper("runs", std::string("b\0\0\0\0\0\0\0\1", 9));
  EXPECT_TRUE(FailsWith(store_->Get(PageId(NoisePages(3))), "run 1 fails its checksum"));
  EXPECT_EQ(ReasonOf(store_->Get(PageId(NoisePages(2))).status()), v1::STORE_DAMAGED);
}

TEST_F(StoreTest, AChangedRecordFailsItsChecksum) {
  ASSERT_OK(store_->Commit({{"t/key", "value"}}));
  Tamper("default", "t/key");
  EXPECT_TRUE(FailsWith(store_->Read("t/key"), "record 't/key' fails its checksum"));
  EXPECT_TRUE(FailsWith(store_->Scan("t/", "", [](auto, auto) { return true; }), "checksum"));
}

TEST_F(StoreTest, AScanStaysInsideItsPrefixAndResumes) {
  ASSERT_OK(store_->Commit({{"a/1", ""}, {"b/1", ""}, {"b/2", ""}, {"b/21", ""}, {"c/1", ""}}));
  std::string seen;
  ASSERT_OK(store_->Scan("b/", "1", [&](std::string_view rest, std::string_view) {
    seen += Cat(rest, " ");
    return true;
  }));
  EXPECT_EQ(seen, "2 21 ");
}

TEST_F(StoreTest, ANewerFormatIsRefusedByNameAndLeftAlone) {
  store_.reset();
  std::ofstream(directory_.path() + "/FORMAT") << "snapvm store format 7\r\n";
  const std::string before = ReadFile(directory_.path() + "/CURRENT", kKiB).value();
  const Status status = Reopen();
  EXPECT_EQ(ReasonOf(status), v1::STORE_TOO_NEW);
  EXPECT_TRUE(FailsWith(status, "has format 7"));
  EXPECT_EQ(ReadFile(directory_.path() + "/CURRENT", kKiB).value(), before);
}

TEST_F(StoreTest, ADirectoryThatIsNoStoreIsRefused) {
  store_.reset();
  std::filesystem::remove(directory_.path() + "/FORMAT");
  EXPECT_TRUE(FailsWith(Reopen(), "not a snapvm store"));
}

TEST_F(StoreTest, MemoryStaysNearItsLimitWhileFarMoreIsWritten) {
  ASSERT_OK(Reopen(16 * kMiB));
  uint64_t peak = 0;
  for (int i = 0; i < 100; ++i) {
    Put(NoisePages(i, 256));
    peak = std::max(peak, store_->Stats().memory_bytes);
  }
  EXPECT_GT(store_->Stats().disk_bytes, 100 * kMiB);
  EXPECT_GT(peak, kMiB);
  EXPECT_LE(peak, 16 * kMiB);
}

}  // namespace
}  // namespace snapvm::storage
