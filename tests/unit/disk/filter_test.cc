// Comparisons with a filter, and reading many files at once.

#include "proto/errors.h"
#include "tests/unit/disk/disks.h"

namespace snapvm::server {
namespace {

class FilteredDiskTest : public DiskTest {
 protected:
  FilteredDiskTest() {
    filter_.set_root("/w/tree");
    filter_.add_ignore_files()->set_content("out/\n*.o\n");
    filter_.add_tracked("out/kept");
  }

  // The changes, and last how many were hidden.
  Lines Filtered(const Disk& before, const Disk& after, const std::string& path = "",
                 uint64_t max_changes = 0) {
    const v1::DiffDisksResponse diff = Diff({.before = before,
                                             .after = after,
                                             .path = path,
                                             .max_changes = max_changes,
                                             .filter = &filter_})
                                           .value();
    Lines lines;
    for (const v1::DiskChange& change : diff.changes()) {
      lines.push_back(Cat(std::string(1, "?AMD"[change.kind()]), " ", change.path()));
    }
    lines.push_back(Cat(diff.truncated() ? "cut, " : "", diff.hidden_paths(), " hidden"));
    return lines;
  }

  v1::PathFilter filter_;
};

TEST_F(FilteredDiskTest, HidesBeforeTheLimitAndCountsOnlyWhatChanged) {
  const Disk before = Edit(
      "mkdir w\nmkdir w/tree\nmkdir w/tree/.git\nmkdir w/tree/out\n"
      "mkdir w/tree/a\nmkdir w/tree/a/out\n" +
      Write("/w/tree/a/out/same", "1") + Write("/w/tree/same.o", "1"));
  const Disk after =
      Edit(Write("/w/tree/.git/1", "") + Write("/w/tree/.git/2", "") +
           Write("/w/tree/a/new.o", "") + Write("/w/tree/out/kept", "") +
           Write("/w/tree/out/new", "") + Write("/w/tree/z", "") + Write("/w/other", ""));
  EXPECT_EQ(Filtered(before, after, "", 2),
            Lines({"A /w/tree/out/kept", "A /w/tree/z", "3 hidden"}));
  EXPECT_EQ(Filtered(before, after, "/").back(), "4 hidden");
  EXPECT_EQ(Filtered(before, after, "/w/tree/.git/1"), Lines({"1 hidden"}));
  EXPECT_EQ(Filtered(before, after, "/w/tree/a/out"), Lines({"0 hidden"}));
}

TEST_F(FilteredDiskTest, AFileInPlaceOfAnIgnoredDirectoryIsNew) {
  const Disk before = Edit("mkdir w\nmkdir w/tree\nmkdir w/tree/a\nmkdir w/tree/a/out");
  const Disk after = Edit("rmdir w/tree/a/out\n" + Write("/w/tree/a/out", ""));
  EXPECT_EQ(Filtered(before, after), Lines({"A /w/tree/a/out", "1 hidden"}));
}

TEST_F(FilteredDiskTest, ARootThatALinkLeadsToIsGone) {
  const Disk empty = Store();
  const Disk before = Edit("mkdir w\nmkdir w/tree\n" + Write("/w/tree/f", ""));
  const Disk after = Edit("ln w moved\nunlink w\nsymlink w moved");
  EXPECT_EQ(Filtered(before, after), Lines({"D /w/tree/f", "1 hidden"}));
  EXPECT_EQ(Filtered(empty, after), Lines({"0 hidden"}));
}

TEST_F(DiskTest, ReadsManyFilesByTheirInodesAndChecksTheirSize) {
  const Disk disk = Edit(Write("/a", "one") + Write("/b", "two"));
  const std::vector<v1::DiskFile> files = ListAll(disk).value();
  const std::vector<uint32_t> inodes = {static_cast<uint32_t>(files[1].inode()),
                                        static_cast<uint32_t>(files[0].inode())};
  std::string bytes;
  const auto take = [&](std::string& piece) {
    bytes += piece;
    return OkStatus();
  };
  EXPECT_OK(readers_->ReadAll(access_, disk, inodes, 6, take));
  EXPECT_EQ(bytes, "twoone");
  EXPECT_FALSE(readers_->ReadAll(access_, disk, inodes, 5, take).ok());
  EXPECT_EQ(ReasonOf(readers_->ReadAll(access_, disk, inodes, 7, take)), v1::DISK_UNREADABLE);
}

}  // namespace
}  // namespace snapvm::server
