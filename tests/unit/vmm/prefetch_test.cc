#include "snapvm/store/v1/hints.pb.h"
#include "tests/support/testing.h"
#include "vmm/scan_detector.h"
#include "vmm/working_sets.h"

namespace snapvm::vmm {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kSweptBytes = 16 * kMiB;
constexpr uint64_t kSweptPages = kSweptBytes / kPageBytes;

struct Outcome {
  uint64_t misses = 0;
  uint64_t fetched_bytes = 0;
};

// A guest that touches every `stride`th page, with a prefetcher that takes no time.
Outcome Touch(uint64_t first, int64_t stride) {
  ScanDetector scans(kSweptBytes);
  std::vector<bool> cached(kSweptPages);
  Outcome outcome;
  for (uint64_t page = first; page < kSweptPages; page += stride) {
    if (cached[page]) continue;
    ++outcome.misses;
    for (const Extent& extent : scans.NoteMiss(page * kPageBytes)) {
      outcome.fetched_bytes += extent.size;
      for (uint64_t at = extent.offset; at < extent.end(); at += kPageBytes) {
        cached.at(at / kPageBytes) = true;
      }
    }
  }
  return outcome;
}

TEST(SweepsTest, AGuestThatReadsAllMissesLittleInEitherDirection) {
  for (const Outcome outcome : {Touch(0, 1), Touch(kSweptPages - 1, -1)}) {
    EXPECT_LT(outcome.misses, kSweptPages / 50);
    EXPECT_EQ(outcome.fetched_bytes, kSweptBytes);
  }
}

TEST(SweepsTest, ScatteredMissesFetchNothing) { EXPECT_EQ(Touch(3, 8).fetched_bytes, 0); }

TEST(WorkingSetsTest, PagesComeInTheOrderOfNeedAlsoAfterARestart) {
  WorkingSets sets;
  sets.NoteMiss("a", 1, 30ms);
  sets.NoteMiss("a", 2, 20ms);
  sets.NoteMiss("a", 3, 40ms);
  sets.NoteMiss("b", 4, 1ms);
  sets.NoteMiss("a", 3, 10ms);
  sets.NoteMiss("a", 2, 90ms);
  EXPECT_EQ(sets.Of("a"), (std::vector<uint64_t>{3, 2, 1}));

  store::v1::RestoreHints hints;
  sets.Save(hints);
  hints.add_working_sets()->add_pages(5);  // With no time.
  WorkingSets later;
  later.Load(hints);
  later.NoteMiss("a", 6, 25ms);
  EXPECT_EQ(later.Of("a"), (std::vector<uint64_t>{3, 2, 6, 1}));
  EXPECT_EQ(later.Of("b"), std::vector<uint64_t>{4});
  EXPECT_EQ(later.Of(""), std::vector<uint64_t>());
}

TEST(WorkingSetsTest, ThePageThatWasMissedLongestAgoMakesWay) {
  WorkingSets sets;
  for (uint64_t page = 0; page <= WorkingSets::kMaxPages; ++page) sets.NoteMiss("a", page, 1ms);
  EXPECT_EQ(sets.Of("a").size(), WorkingSets::kMaxPages);
  EXPECT_EQ(sets.Of("a").front(), 1);
}

}  // namespace
}  // namespace snapvm::vmm
