#include "server/access/stored_bytes.h"
#include "server/core/lease.h"
#include "server/core/validation.h"
#include "server/daemon/daemon.h"
#include "server/daemon/options.h"
#include "server/disk/gaps.h"
#include "server/machine/capacity.h"
#include "server/machine/output_log.h"
#include "server/net/own_addresses.h"
#include "server/records/paging.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/records/snapshots.h"
#include "tests/support/test_daemon.h"
#include "tests/support/test_store.h"

namespace snapvm::server {
namespace {

StatusOr<Options> Parse(std::vector<const char*> words) {
  words.insert(words.begin(), "snapvmd");
  words.push_back(nullptr);
  return ParseOptions(static_cast<int>(words.size()) - 1, const_cast<char**>(words.data()));
}

TEST(OptionsTest, ValuesAreReadAndWrongOnesNameTheirFlag) {
  ASSERT_OK_AND_ASSIGN(const Options options, Parse({"--store-memory=1g", "--accel", "KVM"}));
  EXPECT_EQ(options.store_memory_bytes, kGiB);
  EXPECT_EQ(options.accelerator, v1::ACCELERATOR_KVM);
  EXPECT_TRUE(FailsWith(Parse({"--store-memory", "1M"}), "--store-memory: '1M' is not between"));
  EXPECT_TRUE(FailsWith(Parse({"--home"}), "'--home' needs a value"));
  EXPECT_TRUE(FailsWith(Parse({"--allow"}), "unknown flag '--allow'"));
  EXPECT_TRUE(FailsWith(Parse({"--accel", "emulation"}), "needs --allow-emulation"));
}

TEST(ChecksTest, ANameCannotPassForAKeyARefOrAnId) {
  EXPECT_OK(CheckName("session", "Try-2.b_c"));
  for (const std::string& name : std::vector<std::string>{
           "", "a/b", "a@1", "-x", "a b", "é", std::string(64, 'x'), std::string(32, 'a')}) {
    EXPECT_EQ(ReasonOf(CheckName("session", name)), v1::INVALID_REQUEST) << name;
  }
}

TEST(OwnAddressesTest, HasThoseOfTheHostsInterfaces) {
  ASSERT_OK_AND_ASSIGN(const auto own, OwnAddresses());
  EXPECT_TRUE(own.contains(*policy::Range::Parse("127.0.0.1")));
  EXPECT_FALSE(own.contains(*policy::Range::Parse("203.0.113.5")));
}

TEST(CapacityTest, RoomIsAllOrNothingAndComesBack) {
  Capacity capacity(3, kGiB);
  ASSERT_OK_AND_ASSIGN(std::vector<Lease> two, capacity.Reserve(2, 512 * kMiB));
  EXPECT_TRUE(FailsWith(capacity.Reserve(2, kMiB), "--max-running is 3"));
  EXPECT_TRUE(FailsWith(capacity.Reserve(1, kMiB), "--guest-memory is 1 GiB"));
  EXPECT_OK(capacity.ReserveOne(512 * kMiB, /*replaced_bytes=*/512 * kMiB));
  two.pop_back();
  EXPECT_OK(capacity.Reserve(2, 256 * kMiB));
}

class OutputLogTest : public WithStore {
 protected:
  void Print(OutputLog& log, uint64_t bytes) {
    for (uint64_t done = 0; done < bytes; done += 64 * kKiB) {
      if (const OutputLog::Segment* oldest = log.NextToRetire()) {
        log.Retire(log.UnderCap() ? std::optional(oldest->Store(volumes_).value()) : std::nullopt);
      }
      v1::Output piece;
      piece.set_offset(log.end());
      piece.set_data(std::string(64 * kKiB, 'x'));
      log.Append(piece);
    }
  }
};

TEST_F(OutputLogTest, TheStartAndTheEndAreKeptAndTheRestIsCountedAcrossRestores) {
  OutputLog log(2 * kMiB, {});
  for (uint64_t round = 1; round <= 3; ++round) {
    Print(log, 10 * kMiB);
    log = OutputLog(2 * kMiB, log.Record(volumes_).value());
    EXPECT_EQ(log.end(), round * 10 * kMiB);
    const uint64_t tail = log.Find(2 * kMiB).stored->offset();
    EXPECT_EQ(log.Find(2 * kMiB - 1).stored->offset(), 2 * kMiB - 256 * kKiB);
    EXPECT_EQ(log.dropped_bytes(), tail - 2 * kMiB);
    EXPECT_GE(log.end() - tail, kMiB);
    EXPECT_LE(log.end() - tail, 2 * kMiB);
  }
}

class RecordsTest : public ::testing::Test {
 protected:
  TempDirectory home_;
  const std::unique_ptr<Daemon> daemon_ = OpenTestDaemon(home_.path()).value();
  snapshot::Catalog& catalog_ = daemon_->db.catalog();
};

TEST_F(RecordsTest, ACountKeepsTheChargeOfAnOpenTransactionAndDropsThatOfAnAbandonedOne) {
  records::Token token;
  token.mutable_info()->set_role(v1::ROLE_AGENT);
  token.mutable_info()->mutable_quota()->set_stored_bytes(20 * kMiB);
  snapshot::Transaction making;
  making.Put(kTokens, "ci", token);
  ASSERT_OK(catalog_.Commit(making));
  StoredBytes& accounts = daemon_->stored_bytes;
  const Lease counting = accounts.StartCounting();
  {
    snapshot::Transaction transaction;
    accounts.Charge("ci", 30 * kMiB, &transaction);
    EXPECT_EQ(accounts.UsageOf("ci", After(std::chrono::seconds(1)))->used_bytes, 30 * kMiB);
  }
  EXPECT_EQ(accounts.UsageOf("ci", After(std::chrono::seconds(30)))->used_bytes, 0);
}

TEST_F(RecordsTest, OverlappingStepsNameEachOther) {
  snapshot::Transaction transaction;
  SessionChange change(daemon_->db, {}, transaction);
  const Labels labels;
  const Request request;
  const StepIntent intent{v1::Step::EXEC, "", labels, request};
  v1::Step first = change.BeginStep(intent);
  v1::Step second = change.BeginStep(intent);
  change.EndStep(second, OkStatus());
  v1::Step third = change.BeginStep(intent);
  change.EndStep(first, OkStatus());
  change.EndStep(third, Error(v1::FILE_NOT_FOUND, "gone"));
  const auto overlaps = [](const v1::Step& step) {
    return std::vector<uint64_t>(step.overlapping_steps().begin(), step.overlapping_steps().end());
  };
  EXPECT_EQ(overlaps(first), (std::vector<uint64_t>{2, 3}));
  EXPECT_EQ(overlaps(second), (std::vector<uint64_t>{1}));
  EXPECT_EQ(overlaps(third), (std::vector<uint64_t>{1}));
  EXPECT_EQ(overlaps(change.AddWholeStep(intent, "")), std::vector<uint64_t>());
  EXPECT_EQ(OutcomeOf(third), Error(v1::FILE_NOT_FOUND, "gone"));
}

TEST_F(RecordsTest, AStepStoredWithoutTheMarkGetsItFromItsUnsyncedSnapshot) {
  snapshot::Transaction transaction;
  records::Snapshot record;
  transaction.Put(snapshot::kSnapshots, "unsynced", record);
  record.mutable_info()->set_disk_synced(true);
  transaction.Put(snapshot::kSnapshots, "synced", record);
  ASSERT_OK(catalog_.Commit(transaction));
  for (const std::string id : {"unsynced", "synced", "expired", ""}) {
    v1::Step step;
    step.set_snapshot(id);
    ASSERT_OK(MarkIfUnsynced(catalog_, step));
    EXPECT_EQ(step.disk_unsynced(), id == "unsynced") << id;
  }
}

TEST(GapListTest, RunsOfStepsAreJoinedAndACutIsNamed) {
  GapList list;
  for (uint64_t step = 1; step < 1000; ++step) {
    v1::EvidenceGap gap;
    gap.set_cause(v1::EvidenceGap::NO_SNAPSHOT);
    gap.set_first_step(step);
    gap.set_last_step(step);
    if (step % 4 != 0) list.Add(gap, "work");
  }
  const Gaps gaps = list.Take();
  ASSERT_EQ(gaps.size(), 100);
  EXPECT_TRUE(gaps[1].message().starts_with("steps 5 to 7 of 'work' are not captured"));
  EXPECT_TRUE(gaps[99].message().starts_with("more is not captured"));
}

TEST_F(RecordsTest, PagesOfLargeItemsFitAMessageAndMissNone) {
  snapshot::Transaction transaction;
  v1::Step step;
  (*step.mutable_labels())["prompt"] = std::string(250 * kKiB, 'x');
  for (int i = 0; i < 30; ++i) {
    step.set_number(i);
    transaction.Put(snapshot::kSteps, snapshot::Key("s", i), step);
  }
  ASSERT_OK(catalog_.Commit(transaction));
  v1::ListStepsRequest request;
  uint64_t next = 0;
  do {
    v1::ListStepsResponse response;
    ASSERT_OK(ListPage(catalog_, snapshot::kSteps, "s/", PageRequest::Of(request).value(), response,
                       *response.mutable_steps(), std::identity()));
    EXPECT_LT(response.ByteSizeLong(), 4 * kMiB);
    for (const v1::Step& listed : response.steps()) EXPECT_EQ(listed.number(), next++);
    request.set_page_token(response.next_page_token());
  } while (!request.page_token().empty());
  EXPECT_EQ(next, 30);
}

}  // namespace
}  // namespace snapvm::server
