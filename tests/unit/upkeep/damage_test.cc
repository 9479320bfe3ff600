// Finding damage, and copying a store.

#include <future>
#include <thread>

#include "tests/unit/upkeep/fixture.h"

namespace snapvm::server {
namespace {

TEST_F(Upkeep, AFlippedBitIsFoundByReadingAndAffectsOnlyThoseWhoHaveThePage) {
  const std::string other = NewSession();
  const std::string apart = Step({{0, 8}}, other);
  Step({{0, 10}});
  const std::string first = Step({{1, 7}});
  const std::string second = Step({{2, 11}});
  HarmFileOf(7, FlipBit);
  EXPECT_TRUE(home_->Check(/*read_data=*/false).whole());
  const v1::StoreCheck check = home_->Check();
  EXPECT_EQ(check.damage_count(), 3);
  EXPECT_EQ(Named(check, Damage::SNAPSHOT), (Ids{first, second}));
  EXPECT_EQ(Named(check, Damage::SESSION), Ids{session_});
  EXPECT_EQ(ReasonOf(Compare(first, {{0, 10}, {1, 7}})), v1::STORE_DAMAGED);
  EXPECT_OK(Compare(apart, {{0, 8}}));

  // Whoever stores the same page again mends it.
  Step({{5, 7}}, other);
  EXPECT_TRUE(home_->Check().whole());
}

TEST_F(Upkeep, DamageToARunNamesAllWhoHaveOneOfItsPagesOrADeltaOnOne) {
  const std::string both = Step({{0, 7}, {1, 8}});
  const std::string neighbour = Step({{0, 0}});
  Step({{1, 0}});
  const std::string other = snapshot::NewId();
  ASSERT_OK(home_->Fork(other, both));
  const std::string delta = Step({{0, Edited(7, 1)}, {1, 0}}, other);
  const std::string second_delta = Step({{0, Edited(7, 2)}}, other);
  Step({{0, 10}}, other);
  HarmFileOf(7, FlipBit);
  EXPECT_EQ(Named(home_->Check(), Damage::SNAPSHOT), (Ids{both, neighbour, delta, second_delta}));
  EXPECT_EQ(ReasonOf(Compare(second_delta, {{0, Edited(7, 2)}})), v1::STORE_DAMAGED);
}

TEST_F(Upkeep, ALostBaseIsFoundWithoutReading) {
  const std::string base = Step({{0, 7}});
  Reopen();
  const std::string delta = Step({{0, Edited(7, 1)}});
  Step({{0, 10}});
  HarmFileOf(7, [](const fs::path& path, size_t) { fs::remove(path); });
  const Ids named = Named(home_->Check(/*read_data=*/false), Damage::SNAPSHOT);
  EXPECT_TRUE(named.contains(base) && named.contains(delta));
}

TEST_F(Upkeep, DamageIsFoundBehindTheCaches) {
  const std::string harmed = Step({{0, 7}});
  Reopen();
  ASSERT_OK(Compare(harmed, {{0, 7}}));
  for (const auto& entry : fs::directory_iterator(directory_.path() + "/store")) {
    const size_t at = ReadFile(entry.path(), kGiB)->find(PageFor(7));
    if (at != std::string::npos) FlipBit(entry.path(), at);
  }
  EXPECT_EQ(Named(home_->Check(), Damage::SNAPSHOT), Ids{harmed});
}

TEST_F(Upkeep, NothingIsDeletedFromAStoreThatHasLostAFile) {
  const std::string other = NewSession();
  const std::string due = Step({{0, 8}}, other);
  Step({{0, 10}}, other);
  Loose({{0, 11}});
  Reopen();
  const std::string harmed = Step({{0, 7}});
  HarmFileOf(7, [](const fs::path& path, size_t) { fs::remove(path); });

  EXPECT_EQ(Named(home_->Check(/*read_data=*/false), Damage::SNAPSHOT), Ids{harmed});
  const StatusOr<v1::Collection> refused = home_->Collect(KeepingOnly(1));
  EXPECT_EQ(ReasonOf(refused.status()), v1::STORE_DAMAGED);
  EXPECT_TRUE(FailsWith(refused, "snapctl fsck"));
  EXPECT_TRUE(Has(due) && HasPage(11));

  ASSERT_OK(home_->RemoveAndPurge(session_));
  ASSERT_OK(home_->Collect(KeepingOnly(1)));
  EXPECT_FALSE(Has(due) || HasPage(11));
  EXPECT_TRUE(home_->Check().whole());
}

TEST_F(Upkeep, LostRecordsAreNamedAndStopACollection) {
  const std::string other = NewSession();
  Step({{0, 8}}, other);
  const std::string head = Step({{0, 7}});
  ASSERT_OK(home_->store().Commit(
      {{"snapshot/" + head, std::nullopt}, {"event/" + snapshot::Key(other, 1), std::nullopt}}));
  const v1::StoreCheck check = home_->Check();
  EXPECT_EQ(Named(check, Damage::SESSION), Ids{session_});
  EXPECT_EQ(Named(check, Damage::RECORD), (Ids{session_, other}));
  EXPECT_EQ(Named(check, Damage::KEY).size(), 2) << "both links to the snapshot";
  EXPECT_EQ(ReasonOf(home_->Collect().status()), v1::STORE_DAMAGED);
  EXPECT_TRUE(HasPage(7));
}

TEST_F(Upkeep, AnIndexFileThatCannotBeCompactedIsNamedAndStallsNobody) {
  Loose(Distinct(1, 4000));
  Reopen();
  home_.reset();
  fs::path largest;
  for (const auto& entry : fs::directory_iterator(directory_.path() + "/store")) {
    if (entry.path().extension() != ".sst") continue;
    if (largest.empty() || entry.file_size() > fs::file_size(largest)) largest = entry.path();
  }
  FlipBit(largest, fs::file_size(largest) / 3);
  Reopen();
  EXPECT_EQ(Named(home_->Check(), Damage::KEY).size(), 1);
  EXPECT_EQ(ReasonOf(home_->Collect().status()), v1::STORE_DAMAGED);
  // RocksDB would stop all writes at the 36th uncompacted file. How many a run makes varies, since
  // a flush that comes late takes several buffers.
  const auto files = [&] {
    return std::ranges::count(fs::directory_iterator(directory_.path() + "/store"), ".sst",
                              [](auto& entry) { return entry.path().extension(); });
  };
  for (uint64_t run = 2; files() < 50; ++run) {
    ASSERT_LT(run, 60) << "the files do not pile up";
    Loose(Distinct(run, 3000));
  }
}

TEST_F(Upkeep, ACopyHasAllThatCameBeforeItWhateverHappensMeanwhile) {
  const std::string flushed = Step(Distinct(1, 600));
  Reopen();
  const std::string logged = Step(Distinct(2, 600));
  const TempDirectory copy;
  fs::create_directory(copy.path() + "/store");
  v1::CollectGarbageRequest thorough;
  thorough.set_thorough(true);
  const auto churn = [&](uint64_t) {
    RETURN_IF_ERROR(home_->RemoveAndPurge(session_));
    EXPECT_GT(home_->Collect()->waste_bytes(), 600 * kPageBytes);
    EXPECT_TRUE(FailsWith(home_->Collect(thorough), "still in the store's files"));
    return OkStatus();
  };
  ASSERT_OK(home_->store().upkeep().CopyFiles(churn, [&](const auto& name, std::string_view data) {
    std::ofstream(copy.path() + "/store/" + name, std::ios::app) << data;
    return OkStatus();
  }));
  EXPECT_LT(home_->Collect()->disk_bytes_after(), kMiB);
  home_ = Home::Open(copy.path()).value();
  EXPECT_OK(Compare(flushed, Distinct(1, 600)));
  EXPECT_OK(Compare(logged, Distinct(2, 600)));
  EXPECT_TRUE(home_->Check().whole());
  home_.reset();
}

}  // namespace
}  // namespace snapvm::server
