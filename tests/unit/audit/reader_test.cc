// What the daemon makes of a bundle's reader that has been taken over.

#include <algorithm>

#include "tests/support/bundle_reports.h"
#include "tests/unit/audit/rig.h"

namespace snapvm::server {
namespace {

using reader::BundleReport;

class LyingReaderTest : public ::testing::Test {
 protected:
  LyingReaderTest() {
    rig_.Exec(id_, std::string(5000, 'o'));
    bundle_ = rig_.Export(id_).value();
    reports_ = audit::ReportsOn(bundle_, trust_);
  }

  audit::ReceivedReport& First(BundleReport::PartCase part) {
    return *std::ranges::find(reports_, part, [](auto& each) { return each.message.part_case(); });
  }

  StatusOr<v1::Verification> Received() const { return audit::Receive(bundle_, trust_, reports_); }

  Rig rig_;
  const std::string id_ = rig_.Create("work");
  v1::Trust trust_ = Trusting(rig_.key());
  std::string bundle_;
  audit::Reports reports_;
};

TEST_F(LyingReaderTest, TheTruthGivesWhatVerifyingTheFileDoes) {
  EXPECT_EQ(audit::Canonical(Received().value()),
            audit::Canonical(VerifyFile(bundle_, trust_).value()));
}

TEST_F(LyingReaderTest, CannotPassAKeyOrAHeadThatIsNotTrusted) {
  trust_ = Trusting(Rig().key());
  EXPECT_TRUE(FailsWith(Received(), "not among those given"));
  trust_ = Trusting(rig_.key(), "2:" + std::string(64, 'a'));
  EXPECT_TRUE(FailsWith(Received(), "expected head"));
}

TEST_F(LyingReaderTest, CannotPassTrueEntriesForAFileThatTheirKeyDidNotSign) {
  bundle_[bundle_.size() / 2] ^= 1;
  EXPECT_TRUE(FailsWith(Received(), "its signature does not match"));
}

TEST_F(LyingReaderTest, CannotChangeAnEntry) {
  std::string& entry = First(BundleReport::kEntry).payload;
  entry.replace(entry.find("work"), 4, "fake");
  EXPECT_TRUE(FailsWith(Received(), "its signature does not match"));
}

TEST_F(LyingReaderTest, CannotLeaveOutOrInventASnapshot) {
  First(BundleReport::kSnapshots).payload.clear();
  EXPECT_TRUE(FailsWith(Received(), "is missing"));
  First(BundleReport::kSnapshots).payload = std::string(32, 'f');
  EXPECT_TRUE(FailsWith(Received(), "in no entry"));
}

TEST_F(LyingReaderTest, CannotChangeAnyObject) {
  audit::ReceivedReport& objects = First(BundleReport::kObjects);
  std::string& ids = *objects.message.mutable_objects()->mutable_ids();
  size_t end = 0;
  for (int i = 0; i < objects.message.objects().sizes_size(); ++i) {
    const uint32_t size = objects.message.objects().sizes(i);
    const auto name_truly = [&] {
      ids.replace(2 * audit::Hash::kBytes * i, audit::Hash::kBytes,
                  audit::Hash::Of(objects.payload.substr(end - size, size)).bytes());
    };
    end += size;
    objects.payload[end - 1] ^= 1;
    EXPECT_TRUE(FailsWith(Received(), "does not match its hash"));
    name_truly();
    EXPECT_TRUE(FailsWith(Received(), "lacks a page"));
    objects.payload[end - 1] ^= 1;
    name_truly();
  }
  EXPECT_GT(end, 0U);
}

TEST_F(LyingReaderTest, CannotAddAnObject) {
  audit::ReceivedReport& objects = First(BundleReport::kObjects);
  objects.message.mutable_objects()->add_sizes(kPageBytes);
  EXPECT_TRUE(FailsWith(Received(), "without their ids"));
  *objects.message.mutable_objects()->mutable_ids() +=
      Cat(audit::Hash::Of(std::string(kPageBytes, 's')).bytes(), audit::Hash().bytes());
  EXPECT_TRUE(FailsWith(Received(), "neither a page nor a node"));
  objects.payload.append(kPageBytes, 's');
  EXPECT_TRUE(FailsWith(Received(), "no entry stands on"));
}

TEST_F(LyingReaderTest, CannotHaveAnObjectComparedWithOneThatIsNotTheBundles) {
  std::string& ids = *First(BundleReport::kObjects).message.mutable_objects()->mutable_ids();
  const audit::Hash foreign = audit::Hash::Of("another session's page");
  ids.replace(ids.size() - audit::Hash::kBytes, audit::Hash::kBytes, foreign.bytes());
  EXPECT_OK(audit::Receive(bundle_, trust_, reports_,
                           [&](const storage::Object& put) { EXPECT_NE(put.previous, foreign); }));
}

TEST_F(LyingReaderTest, CannotLeaveOutAnImageThatTheStoreLacks) {
  bundle_ = rig_.Export(id_, /*without_forks=*/false, /*without_image=*/true).value();
  reports_ = audit::ReportsOn(bundle_, trust_);
  EXPECT_TRUE(FailsWith(Received(), "lacks a page"));
}

TEST_F(LyingReaderTest, CannotMiscountThePagesLeftOut) {
  First(BundleReport::kIntactPages).message.set_left_out_pages(1);
  EXPECT_TRUE(FailsWith(Received(), "a wrong count"));
}

TEST_F(LyingReaderTest, CannotSendMoreThanTheFileHolds) {
  First(BundleReport::kEntry).payload.resize(bundle_.size() + 1);
  EXPECT_TRUE(FailsWith(Received(), "more entries than there can be"));
}

TEST_F(LyingReaderTest, CannotChooseAnErrorsReasonOrActOnATerminal) {
  BundleReport::Refusal& refusal = *reports_[0].message.mutable_refusal();
  refusal.set_reason(v1::STORE_DAMAGED);
  refusal.set_message("\x1b[2J");
  EXPECT_EQ(Received().status(), absl::InternalError("the bundle's reader failed: \\x1b[2J"));
}

}  // namespace
}  // namespace snapvm::server
