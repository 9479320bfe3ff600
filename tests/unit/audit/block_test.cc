// A bundle's blocks and deltas, as written and as crafted.

#include "audit/block.h"

#include <algorithm>

#include "storage/compression.h"
#include "storage/delta.h"
#include "tests/support/pages.h"
#include "tests/unit/audit/crafted.h"

namespace snapvm::server {
namespace {

using audit::BlockBuilder;
using audit::FrameType;

class BlockTest : public ::testing::Test {
 protected:
  static constexpr size_t kPages = 40;

  // Each edits every page a little.
  void TakeSmallSteps(uint64_t count) {
    for (uint64_t step = 0; step < count; ++step) {
      for (size_t at = 0; at < pages_.size(); at += kPageBytes) {
        pages_.replace(at, kPageBytes, EditedPage(pages_.substr(at, kPageBytes), step));
      }
      there_.Exec(id_, "", WritesMemory(there_, memory_, pages_));
    }
  }

  std::string Export() { return there_.Export(id_).value(); }

  // A signed bundle with one more block.
  std::string With(const std::string& block) {
    Frames frames = Split(Export());
    frames.emplace_back(FrameType::kBlock, block);
    return Join(frames, there_);
  }

  // A signed bundle in which the first page of memory has these bytes.
  std::string WithFirstPageAs(std::string_view bytes, const audit::Hash& base = {}) {
    std::vector<std::string> objects = ObjectsIn(Export());
    SNAPVM_CHECK(std::erase(objects, Page(0)) == 1);
    Frames frames = WithObjects(Split(Export()), objects);
    BlockBuilder block;
    block.Add(audit::Hash::Of(Page(0)), bytes, base, /*delta=*/true);
    frames.emplace_back(FrameType::kBlock, block.Finish());
    return Join(frames, there_);
  }

  std::string Page(size_t number) const { return pages_.substr(number * kPageBytes, kPageBytes); }

  Rig there_;
  Rig here_;
  records::Volume memory_;
  std::string pages_ = NoisePages(1, kPages);
  const std::string id_ =
      there_.Create("work", snapshot::NewId(), WritesMemory(there_, memory_, pages_));
};

TEST_F(BlockTest, SmallStepsStaySmallInTheBundleAndInTheImportersStore) {
  constexpr uint64_t kSteps = 2 * audit::kMaxDeltaChain + 5;
  TakeSmallSteps(kSteps);
  const std::string bundle = Export();
  const uint64_t whole_bytes = kSteps * pages_.size();
  EXPECT_LT(bundle.size(), whole_bytes / 5);
  ASSERT_OK(here_.Import(bundle));
  EXPECT_TRUE(IsIntact(here_.Verify(id_, {}, true)));
  EXPECT_LT(here_.store().Stats().page_bytes, whole_bytes / 10);
}

TEST_F(BlockTest, AFormat1BundleImportsAsDeltasToo) {
  TakeSmallSteps(20);
  const std::string bundle =
      Join(WithObjects(Split(Export()), ObjectsIn(Export()), /*format=*/1), there_, /*format=*/1);
  EXPECT_TRUE(IsIntact(VerifyFile(bundle).value()));
  ASSERT_OK_AND_ASSIGN(const v1::BundleImport done, here_.Import(bundle));
  EXPECT_EQ(done.verification().bundle().format(), 1);
  EXPECT_TRUE(IsIntact(here_.Verify(id_, {}, true)));
  EXPECT_LT(here_.store().Stats().page_bytes, bundle.size() / 5);
}

TEST_F(BlockTest, EachFormatHasOnlyItsOwnFrames) {
  const Frames frames = Split(Export());
  EXPECT_TRUE(RefusedBy(here_, Join(frames, there_, /*format=*/1), "out of place"));
  EXPECT_TRUE(RefusedBy(here_, Join(WithObjects(frames, ObjectsIn(Export()), /*format=*/1), there_),
                        "out of place"));
}

TEST_F(BlockTest, ABundleHasNothingOfThePagesThatItsOwnAreStoredWith) {
  // The store keeps the new page as a delta against one that a removed snapshot had, and that one
  // in a run with another session's.
  const std::string secret = NoisePages(2);
  const std::string former = NoisePages(3);
  const std::string page = former.substr(0, kPageBytes - 64) + std::string(64, 'x');
  const storage::Object run[] = {{audit::Hash::Of(secret), secret},
                                 {audit::Hash::Of(former), former}};
  ASSERT_OK(there_.store().Put(run));
  const storage::Object delta[] = {{audit::Hash::Of(page), page, run[1].id}};
  ASSERT_LT(there_.store().Put(delta).value().added_bytes, kKiB);
  there_.Exec(id_, "", WritesMemory(there_, memory_, page));

  std::string unpacked;
  for (const auto& [type, payload] : Split(Export())) {
    unpacked += payload;
    if (type == FrameType::kBlock) unpacked += audit::ParseBlock(payload)->UnpackBody().value();
  }
  EXPECT_NE(unpacked.find(page), std::string::npos);
  EXPECT_EQ(unpacked.find(secret.substr(0, 16)), std::string::npos);
  EXPECT_EQ(unpacked.find(former.substr(kPageBytes - 16)), std::string::npos);
  EXPECT_EQ(unpacked.find(run[1].id.bytes()), std::string::npos);
}

TEST_F(BlockTest, PagesThatAreMissingStrayOrRepeatedAreRefused) {
  for (const uint32_t format : {1, 2}) {
    const auto with = [&](const std::vector<std::string>& objects) {
      return Join(WithObjects(Split(Export()), objects, format), there_, format);
    };
    std::vector<std::string> objects = ObjectsIn(Export());
    objects.push_back(NoisePages(9));
    EXPECT_TRUE(RefusedBy(here_, with(objects), "no entry stands on"));
    objects.back() = Page(0);
    EXPECT_TRUE(RefusedBy(here_, with(objects), "comes twice"));
    std::erase(objects, Page(0));
    EXPECT_TRUE(RefusedBy(here_, with(objects), "lacks its page"));
  }
}

TEST_F(BlockTest, AWrongPageUnderTheRightIdIsNeverStored) {
  const std::string bundle = WithFirstPageAs(NoisePages(9));
  EXPECT_TRUE(Finds(VerifyFile(bundle).value(), v1::Finding::DAMAGED, 0, "match its hash"));
  EXPECT_TRUE(FailsWith(here_.Import(bundle), "does not match its hash"));
  EXPECT_FALSE(here_.store().Read("session/" + id_).value());
  EXPECT_TRUE(FailsWith(here_.store().Get(audit::Hash::Of(Page(0))), "is missing"));
  // Nor does it pass where there is nothing to store.
  EXPECT_TRUE(RefusedBy(there_, bundle, "does not match its hash"));
}

TEST_F(BlockTest, ABlockUnpacksToNoMoreThanItsTableSays) {
  BlockBuilder builder;
  builder.Add(audit::Hash::Of(Page(0)), Page(0));
  const std::string block = builder.Finish();
  const std::string table = block.substr(0, block.size() - 1 - kPageBytes);
  for (const size_t size : {kPageBytes - 1, kPageBytes + 1, 64 * kMiB}) {
    Frames frames = Split(WithFirstPageAs(Page(0)));
    frames.back().second = table + storage::Compress(std::string(size, 's'));
    EXPECT_TRUE(Finds(VerifyFile(Join(frames, there_)).value(), v1::Finding::DAMAGED, 0, "unpack"));
    EXPECT_TRUE(FailsWith(here_.Import(Join(frames, there_)), "do not unpack")) << size;
  }
}

TEST_F(BlockTest, ATableIsWithinItsLimits) {
  const auto table = [](size_t count, uint16_t size, char kind = 0) {
    std::string bytes = {static_cast<char>(count), static_cast<char>(count >> 8)};
    for (size_t i = 0; i < count; ++i) {
      bytes += audit::Hash::Of(Cat(i)).bytes();
      bytes += {static_cast<char>(size), static_cast<char>(size >> 8), kind};
      if (kind != 0) bytes += audit::Hash::Of("previous").bytes();
    }
    return bytes;
  };
  const std::string fullest = table(audit::kMaxBlockObjects, 512, 2);
  EXPECT_TRUE(audit::ParseBlock(fullest));
  for (const std::string& bad :
       {table(0, 1), table(audit::kMaxBlockObjects + 1, 1), table(1, 0), table(1, kPageBytes + 1),
        table(33, kPageBytes), table(1, 1, 3), fullest.substr(0, fullest.size() - 1)}) {
    EXPECT_FALSE(audit::ParseBlock(bad));
  }
  EXPECT_TRUE(RefusedBy(here_, With(table(1, 0)), "a list of pages there is malformed"));
}

TEST_F(BlockTest, ADeltaNeedsAnEarlierBaseAndMustFitIt) {
  const std::string beyond_the_page("\xff\x1f\x02xy", 5);
  const auto finds = [](const std::string& bundle, std::string_view why) {
    return Finds(VerifyFile(bundle).value(), v1::Finding::DAMAGED, 0, why);
  };
  EXPECT_TRUE(finds(WithFirstPageAs("\x01\x01x", audit::Hash::Of(Page(0))), "no base before it"));
  EXPECT_TRUE(finds(WithFirstPageAs("\x01\x01x", audit::Hash::Of(Page(1))), "match its hash"));
  const std::string bad = WithFirstPageAs(beyond_the_page, audit::Hash::Of(Page(1)));
  EXPECT_TRUE(finds(bad, "a delta there is malformed"));
  EXPECT_TRUE(FailsWith(here_.Import(bad), "a delta there is malformed"));

  // A page that only the importer's store has is no base.
  const std::string theirs = EditedPage(Page(0), 1);
  const storage::Object stored[] = {{audit::Hash::Of(theirs), theirs}};
  ASSERT_OK(here_.store().Put(stored));
  const std::string delta = storage::MakeDelta(theirs, Page(0), kPageBytes).value();
  EXPECT_TRUE(RefusedBy(here_, WithFirstPageAs(delta, stored[0].id), "no base before it"));
}

TEST_F(BlockTest, AChainOfDeltasIsBounded) {
  BlockBuilder block;
  std::string base = Page(0);
  for (uint64_t i = 0; i <= audit::kMaxDeltaChain; ++i) {
    const std::string next = EditedPage(base, i);
    block.Add(audit::Hash::Of(next), storage::MakeDelta(base, next, kPageBytes).value(),
              audit::Hash::Of(base), /*delta=*/true);
    base = next;
  }
  EXPECT_TRUE(RefusedBy(here_, With(block.Finish()), "a chain has more than"));
}

}  // namespace
}  // namespace snapvm::server
