#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "tests/support/model_kernel.h"
#include "tests/support/testing.h"
#include "vmm/free_pages/tracker.h"

namespace snapvm::vmm {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Kernel = ModelKernel;
using LayoutMessage = guest::v1::PageLayout;

Extent FrameExtent(uint64_t first, uint64_t count = 1) {
  return {first * kPageBytes, count * kPageBytes};
}

class FreePagesTest : public ::testing::Test {
 protected:
  FreePagesTest() {
    tracker_.SetLayout(layout_.SerializeAsString());
    tracker_.NoteWritten({0, Kernel::kMemoryBytes});
    kernel_.on_store = [this](uint64_t offset) { NoteStore(offset); };
  }

  void NoteStore(uint64_t offset) { tracker_.NoteWritten(FrameExtent(offset / kPageBytes)); }

  StatusOr<std::vector<Extent>> Find() {
    return tracker_.Find([this](uint64_t offset, std::span<char> page) {
      ++reads_;
      kernel_.memory.copy(page.data(), page.size(), offset);
      return OkStatus();
    });
  }

  std::vector<Extent> Snapshot() {
    tracker_.Seal();
    std::vector<Extent> found = Find().value();
    tracker_.Advance();
    return found;
  }

  // Leaves no frame free, so that a test sees only what it frees itself.
  void AllocateAll() {
    while (kernel_.Allocate(0) != 0) continue;
    ASSERT_THAT(Snapshot(), IsEmpty());
  }

  Kernel kernel_;
  LayoutMessage layout_ = Kernel::Layout();
  FreePageTracker tracker_{Kernel::kMemoryBytes};
  int reads_ = 0;
};

TEST_F(FreePagesTest, AStopAfterAnyStoreDropsNoPageInUseAndLaterSnapshotsDropAllTheRest) {
  std::mt19937 random(1);  // NOLINT: the same choices on each run.
  std::map<uint64_t, uint32_t> blocks;
  std::vector<bool> in_use(Kernel::kFrames);
  std::fill_n(in_use.begin(), Kernel::kFirstFrame, true);
  std::vector<bool> stored = in_use;
  const auto snapshot = [&] {
    for (const Extent& extent : Snapshot()) {
      for (uint64_t frame = extent.offset / kPageBytes; frame < extent.end() / kPageBytes;) {
        if (in_use[frame]) FAIL() << "frame " << frame;
        stored[frame++] = false;
      }
    }
  };
  kernel_.on_store = [&](uint64_t offset) {
    NoteStore(offset);
    if (random() % 8 == 0) snapshot();
  };
  for (int round = 0; round < 3000 && !HasFailure(); ++round) {
    const uint32_t order = random() % 2 == 0 ? 0 : random() % (Kernel::kMaxOrder + 1);
    if (const auto block = blocks.lower_bound(random() % Kernel::kFrames);
        block != blocks.end() && random() % 2 == 0) {
      std::fill_n(in_use.begin() + block->first, 1 << block->second, false);
      kernel_.Free(block->first, block->second);
      blocks.erase(block);
    } else if (random() % 3 == 0) {
      kernel_.Drain(order % Kernel::kListOrders);
    } else if (const uint64_t frame = kernel_.Allocate(order); frame != 0) {
      blocks[frame] = order;
      std::fill_n(in_use.begin() + frame, 1 << order, true);
      std::fill_n(stored.begin() + frame, 1 << order, true);
    }
    if (round % 10 != 0) continue;
    snapshot();
    ASSERT_TRUE(stored == in_use) << "round " << round;
  }
}

TEST_F(FreePagesTest, ReadsOnlyTheDescriptorsThatWereWritten) {
  AllocateAll();
  for (uint64_t frame = Kernel::kFirstFrame; frame < Kernel::kFrames; frame += 2) {
    kernel_.Free(frame, 0);
  }
  EXPECT_EQ(Snapshot().size(), (Kernel::kFrames - Kernel::kFirstFrame) / 2);
  kernel_.Free(301, 0);
  reads_ = 0;
  EXPECT_EQ(Snapshot().front(), FrameExtent(301));
  EXPECT_LE(reads_, 6);
}

TEST_F(FreePagesTest, WhatASnapshotDidNotSearchOrCommitIsFoundByTheNext) {
  AllocateAll();
  kernel_.Free(300, 0);
  tracker_.Seal();
  ASSERT_OK(Find());  // Not committed.
  kernel_.Free(400, 0);
  tracker_.Seal();
  tracker_.Advance();  // Not searched.
  kernel_.Free(500, 0);
  tracker_.Seal();
  EXPECT_FALSE(
      tracker_.Find([](uint64_t, std::span<char>) { return absl::DataLossError(""); }).ok());
  tracker_.Advance();
  kernel_.Free(600, 0);
  EXPECT_THAT(Snapshot(),
              ElementsAre(FrameExtent(300), FrameExtent(400), FrameExtent(500), FrameExtent(600)));
  EXPECT_THAT(Snapshot(), IsEmpty());
}

TEST_F(FreePagesTest, WritesDuringASnapshotCountForTheNext) {
  AllocateAll();
  tracker_.Seal();
  ASSERT_OK(Find());
  kernel_.Free(300, 0);
  tracker_.Advance();
  EXPECT_THAT(Snapshot(), ElementsAre(FrameExtent(300)));
}

TEST_F(FreePagesTest, ABlockIsKeptIfAnyDescriptorShowsAnOwner) {
  // The order is a stale one, say, and the last frame is another's, whose count may be frozen.
  const std::pair<int, uint32_t> owners[] = {{Kernel::kReferences, 1},
                                             {Kernel::kFlags, 1},
                                             {Kernel::kMapping, 8},
                                             {Kernel::kNext, 1},
                                             {Kernel::kType, 0xf5000000}};
  AllocateAll();
  for (const uint32_t order : {2, 7}) {
    const uint64_t last = Kernel::At(512 + (1 << order) - 1);
    for (uint64_t frame = 513; frame < 512 + (uint64_t{1} << order); ++frame) {
      kernel_.Set<uint32_t>(Kernel::At(frame) + Kernel::kReferences, 0);
    }
    for (const auto& [field, value] : owners) {
      kernel_.Free(512, order);
      const auto blank = kernel_.Get<uint32_t>(last + field);
      kernel_.Set(last + field, value);
      EXPECT_THAT(Snapshot(), IsEmpty()) << order << " " << field;
      kernel_.Set(last + field, blank);
      NoteStore(Kernel::At(512));
      EXPECT_THAT(Snapshot(), ElementsAre(FrameExtent(512, 1 << order)));
      ASSERT_EQ(kernel_.Allocate(order), 512);
    }
  }
}

TEST_F(FreePagesTest, ABlockOfAnImpossibleOrderOrPlaceIsKept) {
  ASSERT_EQ(kernel_.Allocate(Kernel::kMaxOrder), 768);
  ASSERT_EQ(kernel_.Allocate(Kernel::kMaxOrder), 512);
  kernel_.Set<uint32_t>(Kernel::At(512) + Kernel::kReferences, 0);
  for (const uint64_t order : {uint64_t{9}, uint64_t{64}, UINT64_MAX}) {
    kernel_.Set(Kernel::At(256) + Kernel::kOrder, order);
    EXPECT_THAT(Snapshot(), IsEmpty());
  }
  kernel_.Free(513, 1);
  EXPECT_THAT(Snapshot(), IsEmpty());
}

TEST_F(FreePagesTest, AListThatLoopsOrStraysIsFollowedOnlyAsFarAsItHolds) {
  AllocateAll();
  for (const uint64_t frame : {700, 500, 300}) kernel_.Free(frame, 0);
  const auto links = [](uint64_t frame) {
    return Kernel::kAddress + Kernel::At(frame) + Kernel::kNext;
  };
  for (const uint64_t next : {links(300), links(500), links(700) + 16, links(701),
                              links(Kernel::kFrames), Kernel::kAddress + 16, uint64_t{0}}) {
    kernel_.Set(Kernel::At(500) + Kernel::kNext, next);
    EXPECT_THAT(Snapshot(), ElementsAre(FrameExtent(300), FrameExtent(500)));
  }
}

TEST(FreePagesAboveTheHoleTest, AreWhereTheMemoryVolumeHasThem) {
  // The model's memory stands at 4 GiB, which is offset 3 GiB.
  const Kernel kernel;
  LayoutMessage layout = Kernel::Layout();
  layout.clear_list_heads();
  layout.mutable_ranges(0)->set_first_frame(4 * kGiB / kPageBytes);
  layout.mutable_ranges(0)->set_physical_address(4 * kGiB + Kernel::At(0));
  FreePageTracker tracker(3 * kGiB + Kernel::kMemoryBytes);
  tracker.SetLayout(layout.SerializeAsString());
  tracker.NoteWritten({3 * kGiB, Kernel::kMemoryBytes});
  tracker.Seal();
  const auto found = tracker.Find([&](uint64_t offset, std::span<char> page) {
    kernel.memory.copy(page.data(), page.size(), offset - 3 * kGiB);
    return OkStatus();
  });
  EXPECT_THAT(found.value(), ElementsAre(Extent{3 * kGiB + kMiB, 3 * kMiB}));
}

TEST(PageLayoutTest, RefusesWhatIsOutOfBoundsAndSaysWhy) {
  const auto range = [](LayoutMessage& layout) { return layout.mutable_ranges(0); };
  const auto heads = [](LayoutMessage& layout) { return layout.mutable_list_heads(0); };
  const std::pair<const char*, std::function<void(LayoutMessage&)>> lies[] = {
      {"of 0 bytes", [](auto& lie) { lie.set_descriptor_bytes(0); }},
      {"of 80 bytes", [](auto& lie) { lie.set_descriptor_bytes(80); }},
      {"a field outside", [](auto& lie) { lie.set_links_offset(49); }},
      {"a field outside", [](auto& lie) { lie.set_type_offset(UINT32_MAX); }},
      {"too large", [](auto& lie) { lie.set_max_order(64); }},
      {"too large", [](auto& lie) { lie.add_list_orders(9); }},
      {"no type", [](auto& lie) { lie.set_buddy_type(UINT32_MAX); }},
      {"no frames", [](auto& lie) { lie.clear_ranges(); }},
      {"frames outside", [&](auto& lie) { range(lie)->set_frames(uint64_t{1} << 52); }},
      {"frames outside", [&](auto& lie) { range(lie)->set_first_frame(3 * kGiB / 4096 - 64); }},
      {"frames outside", [&](auto& lie) { range(lie)->set_first_frame(5 * kGiB / 4096); }},
      {"out of order", [&](auto& lie) { lie.add_ranges()->set_frames(64); }},
      {"whole pages", [&](auto& lie) { range(lie)->set_frames(65); }},
      {"descriptors outside", [&](auto& lie) { range(lie)->set_physical_address(3 * kGiB); }},
      {"descriptors outside", [&](auto& lie) { range(lie)->set_physical_address(-kPageBytes); }},
      {"heads outside", [&](auto& lie) { heads(lie)->set_physical_address(5 * kGiB - 8); }},
      {"heads outside", [&](auto& lie) { heads(lie)->set_physical_address(4095); }},
      {"overlap", [&](auto& lie) { heads(lie)->set_physical_address(kPageBytes); }},
      {"one address",
       [&](auto& lie) { *lie.add_list_heads() = LayoutMessage::ListHeads(*heads(lie)); }},
      {"too many lists", [](auto& lie) { lie.mutable_list_orders()->Resize(33, 0); }},
      {"too many bytes", [](auto& lie) { lie.set_problem(std::string(kMiB, 'x')); }},
      {"no kcore\\n", [](auto& lie) { lie.set_problem("no kcore\n"); }},
      {"earlier release", [](auto& lie) { lie.Clear(); }}};
  ASSERT_OK(PageLayout::Parse(Kernel::Layout().SerializeAsString(), 4 * kGiB));
  for (const auto& [cause, change] : lies) {
    LayoutMessage lie = Kernel::Layout();
    change(lie);
    const Status status = PageLayout::Parse(lie.SerializeAsString(), 4 * kGiB).status();
    EXPECT_THAT(std::string(status.message()), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace snapvm::vmm
