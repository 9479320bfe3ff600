#include "storage/delta.h"

#include <random>

#include "storage/object.h"
#include "tests/support/pages.h"
#include "tests/support/testing.h"

namespace snapvm::storage {
namespace {

// Each child is one of three ids, or absent.
std::string RandomNode(std::mt19937_64& random) {
  std::string node(2, '\0');
  for (int i = 0; i < 16; ++i) {
    const auto child = static_cast<char>(random() % 4);
    if (child == 0) continue;
    node[i / 8] = static_cast<char>(node[i / 8] | 1 << i % 8);
    node.append(ObjectId::kBytes, child);
  }
  return node;
}

TEST(Delta, RebuildsAnyPageAndAnyNode) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    const std::string base = NoisePages(round);
    std::string page = base;
    for (uint64_t edits = random() % (1 << round % 13); edits > 0; --edits) {
      page[(kPageBytes - 8 + random() % (round % 2 == 0 ? 16 : kPageBytes)) % kPageBytes] ^= 1;
    }
    ASSERT_EQ(ApplyDelta(base, MakeDelta(base, page, 2 * kPageBytes).value_or("?")), page);
    const std::string before = RandomNode(random);
    const std::string after = RandomNode(random);
    ASSERT_EQ(ApplyDelta(before, MakeDelta(before, after, kPageBytes).value_or("?")), after);
  }
}

TEST(Delta, CostsWhatChangedAndHoldsNothingOfItsBase) {
  const std::string page = NoisePages(1);
  const std::string base = EditedPage(page, 5);
  const std::string delta = MakeDelta(base, page, kPageBytes).value_or("");
  EXPECT_NEAR(delta.size(), 24 + 8, 6);
  EXPECT_NE(delta.find(page.substr(5 * 24 + 1, 22)), std::string::npos);
  EXPECT_EQ(MakeDelta(base, page, delta.size() - 1), std::nullopt);
  EXPECT_EQ(MakeDelta(NoisePages(2), page, MaxUsefulDeltaBytes(page)), std::nullopt);
}

TEST(Delta, APageAndANodeHaveNone) {
  std::mt19937_64 random(1);
  EXPECT_EQ(MakeDelta(NoisePages(1), RandomNode(random), kPageBytes), std::nullopt);
  EXPECT_EQ(MakeDelta(RandomNode(random), NoisePages(1), 2 * kPageBytes), std::nullopt);
}

TEST(Delta, AMalformedOneIsRefused) {
  using namespace std::string_literals;
  // Cut short twice, past the page's end, far past it, and an empty piece.
  for (const std::string& delta :
       {"\x01"s, "\x01\x02x"s, "\xff\x1f\x02xx"s, "\xff\xff\xff\xff\x0f\x02xx"s, "\x01\x00"s}) {
    EXPECT_EQ(ApplyDelta(NoisePages(1), delta), std::nullopt);
  }
  std::mt19937_64 random(1);
  EXPECT_EQ(ApplyDelta(RandomNode(random), "\x00\x00\x01\x00short"s), std::nullopt);
}

}  // namespace
}  // namespace snapvm::storage
