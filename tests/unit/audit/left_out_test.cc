// Bundles that leave out the image that their session began from.

#include <algorithm>

#include "server/records/request.h"
#include "snapshot/blob.h"
#include "tests/support/pages.h"
#include "tests/unit/audit/crafted.h"

namespace snapvm::server {
namespace {

class LeftOutTest : public ::testing::Test {
 protected:
  LeftOutTest() { step_ = there_.Exec(second_, "done", WritesMemory(there_, memory_, work_)); }

  std::string Partial(const std::string& id) {
    return there_.Export(id, /*without_forks=*/false, /*without_image=*/true).value();
  }

  records::Snapshot SnapshotOf(const std::string& id) {
    return there_.db().catalog().Get(snapshot::kSnapshots, id).value();
  }

  static void EditHeader(Frames& frames, const std::function<void(records::BundleHeader&)>& edit) {
    records::BundleHeader header = audit::ParseHeader(frames[0].second).value();
    edit(header);
    frames[0].second = header.SerializeAsString();
  }

  Rig there_;
  Rig here_;
  records::Volume memory_;
  const std::string image_ = NoisePages(1, 100);
  const std::string work_ = NoisePages(2) + EditedPage(image_.substr(kPageBytes, kPageBytes), 1);
  const std::string first_ =
      there_.Create("first", snapshot::NewId(), WritesMemory(there_, memory_, image_));
  const std::string booted_ = there_.Record(first_).info().head_snapshot();
  const std::string second_ = there_.CreateFrom(booted_, "second");
  std::string step_;
};

TEST_F(LeftOutTest, ItIsSmallNamesTheGapAndImportsWhereTheImageCameEarlier) {
  const std::string bundle = Partial(second_);
  EXPECT_LT(bundle.size(), image_.size() / 10);
  ASSERT_OK_AND_ASSIGN(const v1::Verification offline,
                       VerifyFile(bundle, Trusting(there_.key(), there_.Head(second_))));
  EXPECT_TRUE(IsIntact(offline));
  EXPECT_EQ(offline.bundle().left_out().snapshot(), booted_);
  EXPECT_EQ(offline.checked_pages() + offline.bundle().left_out().pages(),
            VerifyFile(there_.Export(second_).value())->checked_pages());
  ASSERT_EQ(offline.caveats_size(), 1);
  EXPECT_NE(offline.caveats(0).find("which were not read"), std::string::npos);

  EXPECT_TRUE(RefusedBy(here_, bundle, "first import a complete bundle"));
  ASSERT_OK(here_.Import(there_.Export(first_).value()));
  const uint64_t bytes_before = here_.store().Stats().page_bytes;
  ASSERT_OK(here_.Import(bundle));
  // The edited page is a delta against the image's.
  EXPECT_LT(here_.store().Stats().page_bytes - bytes_before, 3 * kPageBytes / 2);

  ASSERT_OK(here_.daemon().purger.PurgeSession(first_, "", Request()));
  EXPECT_EQ(here_.Verify(second_, {}, true).records(0).absent_snapshots(), 0);
  EXPECT_EQ(ObjectsIn(here_.Export(second_).value()), ObjectsIn(there_.Export(second_).value()));
}

TEST_F(LeftOutTest, AForkLeavesOutItsFirstAncestorsImageAndNotThatOnesWork) {
  const std::string fork = there_.Fork(second_, "fork");
  EXPECT_EQ(VerifyFile(Partial(fork))->bundle().left_out().snapshot(), booted_);
  EXPECT_EQ(std::ranges::count(ObjectsIn(Partial(fork)), work_.substr(0, kPageBytes)), 1);

  there_.Remove(second_);
  ASSERT_OK(there_.daemon().purger.PurgeSession(second_, "", Request()));
  EXPECT_FALSE(VerifyFile(Partial(fork))->bundle().has_left_out());
  EXPECT_OK(here_.Import(Partial(fork)));
}

TEST_F(LeftOutTest, PagesInTheStoreThatNoReadableSnapshotHasDoNotCount) {
  const std::string bundle = Partial(second_);
  const Status lacking = here_.Import(bundle).status();
  EXPECT_EQ(ReasonOf(lacking), v1::SNAPSHOT_NOT_FOUND);
  ASSERT_OK(here_.Import(there_.Export(first_).value()));

  v1::Token agent;
  agent.set_role(v1::ROLE_AGENT);
  agent.set_name("agent");
  EXPECT_EQ(here_.Import(bundle, {}, Caller(agent, Need::kRead)).status(), lacking);

  here_.Write({{"snapshot/" + booted_, std::nullopt}});  // Its pages await a collection.
  EXPECT_EQ(here_.Import(bundle).status(), lacking);
}

TEST_F(LeftOutTest, AnotherSnapshotUnderTheImagesIdDoesNotCount) {
  here_.Create("mine", snapshot::NewId(), [&](auto& it) { it.mutable_info()->set_id(booted_); });
  EXPECT_TRUE(RefusedBy(here_, Partial(second_), "differs from the one of that id"));
}

TEST_F(LeftOutTest, TheSessionsOwnWorkCannotPassForItsImage) {
  std::vector<std::string> objects = ObjectsIn(Partial(second_));
  std::erase(objects, work_.substr(0, kPageBytes));
  Frames frames = WithObjects(Split(Partial(second_)), objects);
  const auto finds = [&](v1::Finding::Kind kind, uint64_t sequence, std::string_view why) {
    return Finds(VerifyFile(Join(frames, there_)).value(), kind, sequence, why);
  };
  EXPECT_TRUE(finds(v1::Finding::DAMAGED, 3, "lacks its page"));

  const auto leave_out = [&](const records::BundleHeader::Image& image) {
    EditHeader(frames, [&](auto& header) { *header.mutable_left_out() = image; });
  };
  records::BundleHeader::Image own = audit::NameImage(SnapshotOf(step_));
  leave_out(own);
  EXPECT_TRUE(finds(v1::Finding::DROPPED, 0, "is not the image"));
  own.set_snapshot_id(booted_);
  leave_out(own);
  EXPECT_TRUE(finds(v1::Finding::DROPPED, 0, "is not the image"));

  // Nor by way of another session, which did begin from a copy of that work.
  const std::string decoy =
      there_.Create("decoy", snapshot::NewId(), [&](auto& it) { *it.mutable_memory() = memory_; });
  const std::string copy = there_.Record(decoy).info().head_snapshot();
  frames.insert(frames.begin() + 1, Split(there_.Export(decoy).value())[1]);
  frames.emplace_back(audit::FrameType::kSnapshot, copy);
  leave_out(audit::NameImage(SnapshotOf(copy)));
  EditHeader(frames, [&](records::BundleHeader& header) {
    header.add_records()->set_session_id(decoy);
    header.mutable_records(1)->set_entries(1);
    header.mutable_records()->SwapElements(0, 1);
  });
  EXPECT_TRUE(finds(v1::Finding::DROPPED, 0, "is not the image"));
}

TEST_F(LeftOutTest, OutputIsThereEvenIfTheImageHasTheSamePage) {
  const std::string page(kPageBytes, 'y');
  const std::string id =
      there_.Create("third", snapshot::NewId(), WritesMemory(there_, memory_, page));
  there_.Exec(id, page + page + page);
  EXPECT_EQ(std::ranges::count(ObjectsIn(Partial(id)), page), 1);
  EXPECT_OK(there_.Import(Partial(id)));
}

}  // namespace
}  // namespace snapvm::server
