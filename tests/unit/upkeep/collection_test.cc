// Collecting garbage, beside other work.

#include <future>
#include <thread>

#include "server/records/snapshots.h"
#include "snapshot/collector.h"
#include "tests/unit/upkeep/fixture.h"

namespace snapvm::server {
namespace {

using namespace std::chrono_literals;

TEST_F(Upkeep, FilesShrinkEvenWhereDeadAndLivePagesShareThem) {
  const std::string other = NewSession();
  for (uint64_t run = 1; run <= 20; ++run) {
    Step(Distinct(run, 200));
    Step(Distinct(100 + run, 20), other);
  }
  ASSERT_OK(home_->Collect());
  const storage::StoreStats before = home_->store().Stats();
  ASSERT_OK(home_->RemoveAndPurge(session_));
  ASSERT_OK_AND_ASSIGN(const v1::Collection result, home_->Collect());
  EXPECT_GT(result.deleted_bytes(), 4000 * kPageBytes);
  EXPECT_LT(result.disk_bytes_after(), before.disk_bytes / 7);
  // Those of the other session's steps and output, and of its kernel.
  EXPECT_EQ(home_->store().Stats().pages, 400 + 20 + 2);
  EXPECT_TRUE(home_->Check().whole());
}

TEST_F(Upkeep, AThoroughCollectionLeavesNoTraceOfAPurgedPage) {
  Step(Distinct(1, 1000), NewSession());
  Step({{0, 7}, {1, 9}});
  Reopen();
  ASSERT_OK(home_->RemoveAndPurge(session_));
  const auto traces = [&] {
    return std::ranges::count_if(
        fs::directory_iterator(directory_.path() + "/store"), [](auto& entry) {
          const std::string content = ReadFile(entry.path(), kGiB).value_or("");
          return content.find(PageFor(7)) != std::string::npos ||
                 content.find(PageFor(9).substr(0, 64)) != std::string::npos;
        });
  };
  EXPECT_GT(home_->Collect()->waste_bytes(), kPageBytes);
  EXPECT_EQ(traces(), 1) << "one page in a thousand is not worth a rewrite";
  v1::CollectGarbageRequest request;
  request.set_thorough(true);
  ASSERT_OK(home_->Collect(request));
  EXPECT_EQ(traces(), 0);
}

TEST_F(Upkeep, APurgedPageLivesOnNeitherAsABaseNorInARun) {
  // What is edited away holds a secret, and so does its neighbour in the run.
  Step({{0, Edited(7, 1)}, {1, 8}, {2, 10}});
  const std::string origin = Step({{0, Edited(7, 2)}, {1, 0}});
  const std::string fork = snapshot::NewId();
  ASSERT_OK(home_->Fork(fork, origin));
  const std::string later = Step({{0, Edited(7, 3)}}, fork);
  const auto files_hold = [&](const std::string& text) {
    return std::ranges::any_of(
        fs::directory_iterator(directory_.path() + "/store"), [&](auto& entry) {
          return ReadFile(entry.path(), kGiB).value_or("").find(text) != std::string::npos;
        });
  };
  const std::string secret = PageFor(Edited(7, 1)).substr(24, 24);
  const std::string neighbour = PageFor(8).substr(0, 24);
  ASSERT_TRUE(files_hold(secret) && files_hold(neighbour));
  ASSERT_FALSE(files_hold(PageFor(Edited(7, 2)))) << "it should be a delta";

  ASSERT_OK(home_->RemoveAndPurge(session_));
  v1::CollectGarbageRequest request;
  request.set_thorough(true);
  ASSERT_OK(home_->Collect(request));
  EXPECT_FALSE(files_hold(secret));
  EXPECT_FALSE(files_hold(neighbour));
  Reopen();
  EXPECT_OK(Compare(origin, {{0, Edited(7, 2)}, {2, 10}}));
  EXPECT_OK(Compare(later, {{0, Edited(7, 3)}, {2, 10}}));
}

TEST_F(Upkeep, ADryRunChangesNothingAndSaysWhatARealOneDoes) {
  const std::string first = Step(Distinct(1, 30));
  Step(Distinct(2, 30));
  v1::CollectGarbageRequest request = KeepingOnly(1);
  request.set_dry_run(true);
  ASSERT_OK_AND_ASSIGN(const v1::Collection dry, home_->Collect(request));
  ASSERT_OK(Compare(first, Distinct(1, 30)));
  ASSERT_OK_AND_ASSIGN(const v1::Collection real, home_->Collect(KeepingOnly(1)));
  EXPECT_EQ(dry.expired_snapshots(), 1);
  EXPECT_GT(dry.deleted_objects(), 30);
  EXPECT_EQ(real.deleted_objects(), dry.deleted_objects());
  EXPECT_EQ(real.deleted_bytes(), dry.deleted_bytes());
  EXPECT_FALSE(Has(first));
}

TEST_F(Upkeep, APageThatIsWrittenAgainAfterItWasFoundDeadStays) {
  Loose({{0, 7}, {1, 8}});
  storage::Marks marks(100, kMiB);
  const storage::Guard marking = home_->store().upkeep().MarkWrites(marks);
  const std::string page = PageFor(7);
  const storage::Object again{storage::PageId(page), page};
  ASSERT_EQ(home_->store().Put({&again, 1})->added_bytes, 0) << "the store has it already";
  ASSERT_OK(home_->store().upkeep().Sweep(marks, /*dry_run=*/false, Silent));
  EXPECT_TRUE(HasPage(7));
  EXPECT_FALSE(HasPage(8));
}

TEST_F(Upkeep, ACollectionWaitsForAWriterThatBeganBeforeIt) {
  storage::Guard guard = home_->store().TakeGuard();
  const records::Volume volume = Loose({{0, 7}});
  snapshot::Pin pin;
  const auto finish_writing = [&](std::string_view stage, uint64_t, uint64_t) {
    if (stage.starts_with("Waiting") && guard != nullptr) {
      pin = home_->db().volumes().pins().Add(snapshot::RootsOf(volume));
      guard = nullptr;
    }
    return OkStatus();
  };
  ASSERT_OK(home_->Collect({}, finish_writing));
  EXPECT_TRUE(HasPage(7));
  pin = nullptr;
  ASSERT_OK(home_->Collect());
  EXPECT_FALSE(HasPage(7));
}

TEST_F(Upkeep, AViewKeepsThePagesOfASnapshotThatExpiresUnderIt) {
  const std::string first = Step({{0, 7}});
  Step({{0, 8}});
  std::unique_ptr<storage::RecordReader> view;
  bool read = false;
  const auto reader = [&](std::string_view stage, uint64_t, uint64_t) {
    if (stage == "Expiring") view = home_->store().View();
    if (stage.starts_with("Waiting") && view != nullptr) {
      read = !Has(first) && HasPage(7);
      view = nullptr;
    }
    return OkStatus();
  };
  ASSERT_OK(home_->Collect(KeepingOnly(1), reader));
  EXPECT_TRUE(read);
  EXPECT_FALSE(HasPage(7));
}

TEST_F(Upkeep, ASnapshotThatComesIntoUseAfterItWasFoundDueStaysWhole) {
  const std::string forked = Step({{0, 7}});
  const std::string pinned = Step({{0, 8}});
  const std::string unused = Step({{0, 10}});
  Step({{0, 11}});
  LockedSnapshot in_use;
  const auto come_in = [&](std::string_view stage, uint64_t, uint64_t) {
    if (stage != "Expiring") return OkStatus();
    in_use = LockSnapshot(home_->db(), pinned).value();
    return home_->Fork(snapshot::NewId(), forked);
  };
  ASSERT_OK_AND_ASSIGN(const v1::Collection result, home_->Collect(KeepingOnly(1), come_in));
  EXPECT_EQ(result.expired_snapshots(), 1);
  EXPECT_FALSE(Has(unused));
  EXPECT_OK(Compare(forked, {{0, 7}}));
  EXPECT_OK(Compare(pinned, {{0, 8}}));
}

TEST_F(Upkeep, WritersOfTheSameFewPagesRaceCollections) {
  std::vector<std::future<Status>> writers;
  for (uint64_t writer = 0; writer < 3; ++writer) {
    writers.push_back(std::async(std::launch::async, [this, writer, id = NewSession()]() -> Status {
      for (uint64_t step = 0; step < 60; ++step) {
        const Pages pages = Distinct((step + writer) % 7, 20);
        RETURN_IF_ERROR(Compare(Step(pages, id), pages));
      }
      return OkStatus();
    }));
  }
  for (auto& writer : writers) {
    do {
      ASSERT_OK(home_->Collect(KeepingOnly(1)));
    } while (writer.wait_for(0s) != std::future_status::ready);
    EXPECT_OK(writer.get());
  }
  EXPECT_TRUE(home_->Check().whole());
}

TEST_F(Upkeep, WithLittleMemoryItTakesSeveralPassesToTheSameEnd) {
  const records::Volume live = Loose(Distinct(1, 1500));
  Loose(Distinct(2, 1500));
  int passes = 0;
  const auto roots = [&](const snapshot::Records&, const snapshot::RootSink& sink) {
    ++passes;
    return sink(snapshot::RootsOf(live));
  };
  ASSERT_OK(snapshot::Collect(home_->db().volumes(),
                              {.roots = roots, .progress = Silent, .memory_bytes = 2 * kKiB}));
  EXPECT_GE(passes, 4);
  EXPECT_OK(home_->ComparePages(live, Distinct(1, 1500)));
  EXPECT_LT(home_->store().Stats().pages, 1500 + 15);
}

}  // namespace
}  // namespace snapvm::server
