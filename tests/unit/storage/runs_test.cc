// Runs and chains of deltas: what they cost, and what a collection does to them.

#include <atomic>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "base/text.h"
#include "storage/format_file.h"
#include "storage/rocks/run_collector.h"
#include "storage/rocks/upkeep.h"
#include "tests/support/pages.h"
#include "tests/support/raw_store.h"
#include "tests/support/soak.h"
#include "tests/support/testing.h"

namespace snapvm::storage {
namespace {

Status Quiet(std::string_view, uint64_t, uint64_t) { return OkStatus(); }

class Runs : public ::testing::Test {
 protected:
  void SetUp() override { Reopen(); }

  void Reopen() {
    parts_.reset();
    ASSERT_OK(CheckOrWriteFormat(directory_.path()));
    parts_.emplace(StoreOptions{directory_.path(), 32 * kMiB});
    ASSERT_OK(parts_->database.Open());
    ASSERT_OK(parts_->totals.Load());
  }

  // Puts `next` in the places of `pages`.
  PutSizes Replace(std::vector<std::string>& pages, const std::vector<std::string>& next,
                   Sizing sizing = Sizing::kStoredOnly) {
    std::vector<Object> objects;
    for (size_t i = 0; i < next.size(); ++i) {
      objects.push_back(
          {PageId(next[i]), next[i], i < pages.size() ? PageId(pages[i]) : ObjectId()});
    }
    const PutSizes sizes = parts_->writer.Put(objects, sizing).value();
    pages = next;
    return sizes;
  }

  // Deletes all but `live`, and what is put meanwhile.
  void Collect(const std::set<std::string>& live, size_t window_runs,
               const Progress& progress = Quiet) {
    RocksUpkeep upkeep(*parts_);
    Marks marks(live.size(), kMiB);
    for (const std::string& page : live) marks.Add(PageId(page));
    {
      const Guard marking = upkeep.MarkWrites(marks);
      ASSERT_OK(upkeep.Sweep(marks, /*dry_run=*/false, Quiet));
    }
    ASSERT_OK(CollectRuns({parts_->database, parts_->totals, parts_->runs, parts_->bases,
                           /*thorough=*/true, window_runs},
                          progress));
  }

  uint64_t FilledSlots() {
    uint64_t count = 0;
    EXPECT_OK(parts_->runs.ScanHeaders(0, UINT32_MAX, [&](uint64_t, const RunHeader& header) {
      for (uint32_t slot = 0; slot < kMaxRunSlots; ++slot) count += header.Has(slot) ? 1 : 0;
      return true;
    }));
    return count;
  }

  bool Reads(const std::string& page) {
    const StatusOr<std::string> content = parts_->objects.Get(PageId(page));
    EXPECT_OK(content);
    return content.value_or("") == page;
  }

  TempDirectory directory_;
  std::optional<RocksParts> parts_;
};

std::vector<std::string> Versions(uint64_t edit, size_t count) {
  std::vector<std::string> pages;
  for (size_t i = 0; i < count; ++i) pages.push_back(EditedPage(NoisePages(i), edit));
  return pages;
}

TEST_F(Runs, APageThatChangesALittleAtEachStepIsStoredWholeOnceAndItsChainStaysShort) {
  std::vector<std::string> pages;
  Replace(pages, Versions(0, 20));
  for (uint64_t step = 1; step < 100; ++step) {
    if (step % 7 == 0) Reopen();
    ASSERT_LT(Replace(pages, Versions(step, 20)).added_bytes, 20 * 130) << step;
    ASSERT_LE(parts_->objects.Locate(PageId(pages[0]))->size(), 2 + kMaxChainLength);
  }
  Reopen();
  for (uint64_t step = 0; step < 100; ++step) EXPECT_TRUE(Reads(Versions(step, 20)[step % 20]));
}

TEST_F(Runs, WhatAQuotaCountsDependsOnNothingButThePages) {
  std::vector<std::string> pages;
  const std::string page = EditedPage(NoisePages(1).replace(0, 3000, 3000, 'a'), 150);
  const uint64_t alone_bytes = ObjectId::kBytes + EncodeObject(page).size();
  Replace(pages, {EditedPage(page, 1)});
  EXPECT_LT(Replace(pages, {page}).added_bytes, 150) << "another has stored it, as a delta";
  EXPECT_EQ(parts_->objects.SizeAlone(PageId(page)).value_or(0), alone_bytes);
  EXPECT_EQ(Replace(pages, {page}, Sizing::kAlsoAlone).alone_bytes, alone_bytes);

  const std::string next = EditedPage(page, 2);
  const PutSizes sizes = Replace(pages, {next}, Sizing::kAlsoAlone);
  EXPECT_LT(sizes.added_bytes, 150);
  EXPECT_EQ(sizes.alone_bytes, ObjectId::kBytes + EncodeObject(next).size());
  EXPECT_EQ(parts_->objects.SizeAlone(PageId(next)).value_or(0), sizes.alone_bytes);
}

TEST_F(Runs, DeltasOnADeadRootShareOneStandIn) {
  std::vector<std::string> pages;
  std::set<std::string> live;
  for (uint64_t step = 0; step < 200; ++step) {
    Replace(pages, Versions(step, 1));
    if (step % 2 == 1) live.insert(pages[0]);
  }
  Collect(live, 1000);
  EXPECT_EQ(FilledSlots(), live.size());
  EXPECT_LT(parts_->totals.Get().page_bytes(), 2 * kPageBytes + 150 * live.size());
}

TEST_F(Runs, RandomHistoriesSurviveCollectionsBesideAReaderAndAWriter) {
  constexpr uint64_t kStepsPerCollection = 40;
  std::mt19937_64 random(SoakSeed());
  std::vector<std::string> pages;
  std::set<std::string> live;
  const auto step = [&] {
    std::vector<std::string> next = pages;
    next.resize(20);
    for (std::string& page : next) {
      const uint64_t roll = page.empty() ? 0 : random() % 40;
      if (roll == 0) page = NoisePages(random() % 50);
      if (roll > 10) page = EditedPage(page, random() % 6);
    }
    Replace(pages, next);
    live.insert(pages.begin(), pages.end());
  };
  for (uint64_t round = 0; round * kStepsPerCollection < SoakCount(600); ++round) {
    SCOPED_TRACE(Cat("seed ", SoakSeed(), ", round ", round));
    for (uint64_t i = 0; i < kStepsPerCollection; ++i) step();
    const uint64_t percent_kept = random() % 100;
    std::erase_if(live, [&](const std::string&) { return random() % 100 >= percent_kept; });
    live.insert(pages.begin(), pages.end());

    const bool busy = random() % 2 == 0;
    const std::set<std::string> kept = live;
    {
      const std::jthread reader([&](const std::stop_token& stop) {
        for (auto page = kept.begin(); !stop.stop_requested();) {
          EXPECT_TRUE(Reads(*page));
          if (++page == kept.end()) page = kept.begin();
        }
      });
      int steps_left = 20;
      Collect(kept, 1 + random() % 100, [&](auto, auto, auto) {
        if (busy && random() % 30 == 0 && steps_left-- > 0) step();
        return OkStatus();
      });
    }
    if (!busy) {
      ASSERT_EQ(FilledSlots(), live.size());
    }
    if (random() % 3 == 0) Reopen();
    for (const std::string& page : live) ASSERT_TRUE(Reads(page));
    ASSERT_EQ(parts_->totals.Get().pages(), live.size());
  }
  Collect({}, 7);
  EXPECT_EQ(FilledSlots(), 0);
  EXPECT_EQ(parts_->totals.Get().page_bytes(), 0);
}

TEST(FormatOne, IsReadAsItIsAndCollectedBesideRuns) {
  const TempDirectory directory;
  const std::vector<std::string> pages = {NoisePages(1), NoisePages(2),
                                          std::string(kPageBytes, 'a')};
  {
    RawStore raw(directory.path(), {"default", "objects"});
    for (const std::string& page : pages)
      raw.Put("objects", PageId(page).bytes(), EncodeObject(page));
  }
  std::ofstream(directory.path() + "/FORMAT") << "snapvm store format 1\n";
  // As a kill in the middle of the upgrade would leave it.
  std::ofstream(directory.path() + "/FORMAT.new") << "snapvm st";
  ASSERT_OK_AND_ASSIGN(const auto store, Store::Open({directory.path(), 32 * kMiB}));
  EXPECT_EQ(ReadFile(directory.path() + "/FORMAT", kKiB).value_or(""), "snapvm store format 2\n");

  const std::string next = EditedPage(pages[1], 1);
  const std::vector<Object> objects = {{PageId(pages[0]), pages[0]},
                                       {PageId(next), next, PageId(pages[1])}};
  EXPECT_NEAR(store->Put(objects)->added_bytes, kPageBytes, 100);
  Marks marks(10, kMiB);
  for (const std::string& page : {pages[0], pages[2], next}) marks.Add(PageId(page));
  const Guard marking = store->upkeep().MarkWrites(marks);
  EXPECT_EQ(store->upkeep().Sweep(marks, /*dry_run=*/false, Quiet)->objects, 1);
  ASSERT_OK(store->upkeep().Shrink(/*thorough=*/true, Quiet));

  std::string read(3 * kPageBytes, '\0');
  ASSERT_OK(store->GetPages({{PageId(pages[0]), PageId(next), PageId(pages[2])}}, read,
                            Check::kChecksum));
  EXPECT_EQ(read, pages[0] + next + pages[2]);
  for (const auto& entry : std::filesystem::directory_iterator(directory.path())) {
    EXPECT_EQ(ReadFile(entry.path(), kGiB)->find(pages[1].substr(24, 24)), std::string::npos);
  }
}

}  // namespace
}  // namespace snapvm::storage
