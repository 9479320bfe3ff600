// Expiry, and holds.

#include <thread>

#include "server/core/caller.h"
#include "server/evidence/audit.h"
#include "server/evidence/holds.h"
#include "server/upkeep/expiry.h"
#include "tests/unit/upkeep/fixture.h"

namespace snapvm::server {
namespace {

using namespace std::chrono_literals;

TEST_F(Upkeep, SnapshotsExpireByAgeAndTheRecordSaysSo) {
  const std::string old = Step({{0, 7}});
  const std::string named = Step({{0, 8}});
  ASSERT_OK(home_->Keep(named));
  v1::CollectGarbageRequest request;
  request.mutable_retention()->mutable_expire_after()->set_seconds(3600);
  const std::string head = Step({{0, 10}});
  EXPECT_EQ(home_->Collect(request)->expired_snapshots(), 0);
  *request.mutable_retention()->mutable_expire_after() = ToProto(1ns);
  EXPECT_EQ(home_->Collect(request)->expired_snapshots(), 1);
  EXPECT_TRUE(!Has(old) && Has(named) && Has(head));
  EXPECT_EQ(home_->ReadOutput(session_, old).value_or(""), Home::OutputOf(old));

  v1::VerifyRecordRequest verify;
  verify.set_session(session_);
  ASSERT_OK_AND_ASSIGN(const auto verified,
                       VerifyRecord(home_->db(), home_->sessions(), Caller(), verify, Silent));
  EXPECT_TRUE(verified.intact());
  EXPECT_EQ(verified.records(0).expired_snapshots(), 1);
  EXPECT_EQ(verified.records(0).absent_snapshots() + verified.records(0).removed_snapshots(), 0);
}

TEST_F(Upkeep, TheOldestOfAllSessionsExpireUntilTheStoreFits) {
  const std::string other = NewSession();
  std::vector<std::string> ids;
  for (uint64_t run = 0; run < 10; ++run) {
    ids.push_back(Step(Distinct(run, 256), run % 2 == 0 ? session_ : other));
  }
  v1::CollectGarbageRequest request;
  request.mutable_retention()->set_max_store_bytes(11 * kMiB / 2);
  EXPECT_FALSE(home_->Collect(request)->over_limit());
  for (size_t i = 0; i < ids.size(); ++i) EXPECT_EQ(Has(ids[i]), i >= 5) << i;
  EXPECT_LE(ObjectBytes(home_->store()), 11 * kMiB / 2);

  request.mutable_retention()->set_max_store_bytes(kMiB);
  EXPECT_TRUE(home_->Collect(request)->over_limit());
  for (size_t i = 0; i < ids.size(); ++i) EXPECT_EQ(Has(ids[i]), i >= 8) << i;
}

TEST_F(Upkeep, AHoldStopsExpiryRemovalAndPurge) {
  const std::string first = Step({{0, 7}});
  Step({{0, 8}});
  v1::PlaceHoldRequest hold;
  hold.set_session(session_);
  const auto auditor = [](const char* name) {
    v1::Token token;
    token.set_name(name);
    token.set_role(v1::ROLE_AUDITOR);
    return Caller(token, Need::kRead);
  };
  // It counts even if it comes after the snapshots were found due.
  const auto place = [&](std::string_view stage, uint64_t, uint64_t) {
    if (stage != "Expiring") return OkStatus();
    return PlaceHold(home_->db(), home_->sessions(), auditor("first"), hold).status();
  };
  EXPECT_EQ(home_->Collect(KeepingOnly(1), place)->expired_snapshots(), 0);
  EXPECT_EQ(ReasonOf(home_->RemoveSnapshot(first)), v1::SESSION_HELD);
  EXPECT_EQ(ReasonOf(home_->RemoveAndPurge(session_)), v1::SESSION_HELD);
  EXPECT_OK(Compare(first, {{0, 7}}));

  const Caller second = auditor("second");
  ASSERT_OK(PlaceHold(home_->db(), home_->sessions(), second, hold));
  v1::ReleaseHoldRequest release;
  release.set_session(session_);
  release.set_holder("first");
  EXPECT_EQ(ReasonOf(ReleaseHold(home_->db(), home_->sessions(), second, release).status()),
            v1::NOT_PERMITTED);
  EXPECT_TRUE(ReleaseHold(home_->db(), home_->sessions(), Caller(), release).value());
  EXPECT_EQ(home_->Collect(KeepingOnly(1))->expired_snapshots(), 0);
  release.clear_holder();
  EXPECT_TRUE(ReleaseHold(home_->db(), home_->sessions(), second, release).value());
  EXPECT_EQ(home_->Collect(KeepingOnly(1))->expired_snapshots(), 1);
  EXPECT_TRUE(home_->Check().whole());
}

TEST(Retention, WhatIsGivenReplacesTheDaemonsLimit) {
  v1::Retention usual;
  *usual.mutable_expire_after() = ToProto(90min);
  usual.set_max_snapshots(5);
  usual.set_max_store_bytes(kGiB);
  v1::Retention given;
  given.mutable_expire_after();
  given.set_max_snapshots(0);
  EXPECT_EQ(CompleteRetention(given, usual)->ShortDebugString(),
            "expire_after { } max_snapshots: 0 max_store_bytes: 1073741824");
  given.mutable_expire_after()->set_seconds(-1);
  EXPECT_TRUE(FailsWith(CompleteRetention(given, usual), "from 0 to 10 years"));
}

}  // namespace
}  // namespace snapvm::server
