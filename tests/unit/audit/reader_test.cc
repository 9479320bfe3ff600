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
  EXPECT_TRUE(FailsWith(Received(), "lacks the right signature"));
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
  size_t end = 0;
  for (const uint32_t size : objects.message.objects().sizes()) {
    end += size;
    objects.payload[end - 1] ^= 1;
    EXPECT_TRUE(FailsWith(Received(), "lacks a page"));
    objects.payload[end - 1] ^= 1;
  }
  EXPECT_GT(end, 0U);
}

TEST_F(LyingReaderTest, CannotAddAnObject) {
  audit::ReceivedReport& objects = First(BundleReport::kObjects);
  objects.message.mutable_objects()->add_sizes(kPageBytes);
  EXPECT_TRUE(FailsWith(Received(), "neither a page nor a node"));
  objects.payload.append(kPageBytes, 's');
  EXPECT_TRUE(FailsWith(Received(), "no entry stands on"));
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
