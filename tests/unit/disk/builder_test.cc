// What a real jailed builder copies of a guest's disk, and what the daemon lets one do.

#include "proto/errors.h"
#include "server/images/builder_files.h"
#include "server/images/image_builder.h"
#include "tests/unit/disk/disks.h"

namespace snapvm::server {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class LiveFilesTest : public DiskTest {
 protected:
  // Also leaves the copy in the file `copy_`, where e2fsck must find no fault.
  StatusOr<Disk> Copy(const Disk& disk) {
    const ImageBuilder builder(
        *launcher_, directory_.path(),
        {[](std::string_view, uint64_t, uint64_t) { return OkStatus(); }, [] { return false; }});
    ASSIGN_OR_RETURN(const BuiltDisk built,
                     builder.FromLiveFiles(volumes_, snapshot::FromRecord(disk).value()));
    Run({"cp", "--sparse=always", Cat("/proc/", getpid(), "/fd/", built.file.get()), copy_});
    EXPECT_THAT(Run({"e2fsck", "-fn", copy_}), Not(HasSubstr("? no")));
    return snapshot::ToRecord(builder.Store(volumes_, built).value());
  }

  std::string Refusal(const Disk& disk) {
    const Status status = Copy(disk).status();
    EXPECT_EQ(ReasonOf(status), v1::DISK_UNREADABLE) << status;
    return std::string(status.message());
  }

  // The numbers of inodes change.
  Lines Described(const Disk& disk) {
    std::vector<v1::DiskFile> files = ListAll(disk).value();
    Lines lines;
    for (v1::DiskFile& file : files) {
      file.clear_inode();
      lines.push_back(file.ShortDebugString());
    }
    return lines;
  }

  std::string Stat(const std::string& path) {
    return Run({"debugfs", "-R", "stat " + path, copy_});
  }

  const std::string copy_ = directory_.path() + "/copy";
};

TEST_F(LiveFilesTest, LeavesBehindAllThatIsNoPartOfALiveFile) {
  const auto page = [](const std::string& text) {
    return text + std::string(kPageBytes - text.size(), '.');
  };
  Edit(Write("/deleted", "secret-deleted") + Write("/secret-name", "") +
       Write("/cut", page("kept secret-slack") + page("secret-past-end")) +
       Write("/unlinked", "secret-unlinked") + Write("/unwritten", page("secret-unwritten")) +
       "symlink link target/secret-link\nssv last_mounted secret-mount");
  const Disk disk = Edit(
      "rm deleted\nrm secret-name\nsif cut size 4\nunlink unlinked\nsif link size 6\n"
      // The high bit of an extent's length marks it as unwritten.
      "sif unwritten block[4] 0x8001\n" +
      Cat("jo\njw -b 8000 ", Host(page("secret-journal")), "\njc"));
  const Disk copy = Copy(disk).value();

  const std::string before = ReadFile(image_, kGiB).value();
  for (const char* place : {"deleted", "name", "slack", "past-end", "unlinked", "unwritten", "link",
                            "mount", "journal"}) {
    EXPECT_NE(before.find(Cat("secret-", place)), std::string::npos) << place;
  }
  EXPECT_EQ(ReadFile(copy_, kGiB).value().find("secret-"), std::string::npos);
  EXPECT_EQ(Read(copy, "/cut").value(), "kept");
  EXPECT_EQ(Read(copy, "/unwritten").value(), std::string(kPageBytes, '\0'));
}

TEST_F(LiveFilesTest, KeepsEveryPropertyOfALiveFile) {
  std::string sparse;
  for (int i = 0; i < 40; ++i) sparse += RandomBytes(kPageBytes) + std::string(kPageBytes, '\0');
  sparse += "end";
  const std::string large = RandomBytes(700'001);
  // user::rw-, user:7:r--, group::---, mask::r--, other::---
  const uint32_t rules[] = {2, 0x60001, 0, 0x40002, 7, 0x4, 0, 0x40010, 0, 0x20, 0};
  const std::string acl(reinterpret_cast<const char*>(rules), sizeof rules);
  std::string many = "mkdir many\ncd many\n";
  for (int i = 0; i < 300; ++i) many += Cat("mknod a-rather-long-name-", i, " p\n");

  for (const char* features : {"64bit,metadata_csum", "^extent,^64bit", "inline_data"}) {
    SCOPED_TRACE(features);
    Format(features);
    const Disk disk = Edit(
        Write("/sparse", sparse) + Write("/large", large) + Write("/small", "in its inode") +
        Write("/empty", "") + many + "cd /\nmkdir d\nln small d/same\nsif small links_count 2\n" +
        Cat("symlink short small\nsymlink long ", std::string(300, 'x'), "\n") +
        "mknod null c 1 3\nmknod disk b 259 60000\nmknod socket p\nsif socket mode 0140755\n"
        "sif large mode 0104751\nsif large uid 3000000000\nsif large gid 70000\n"
        "sif large flags " +
        (features[0] == '^' ? "0x50" : "0x80050") + "\n" +
        "sif large atime @1000\nsif large mtime @2000\nsif large ctime @3000\n"
        "sif large crtime @4000\nsif large mtime_extra 0x101\nsif large atime_extra 0x20\n"
        "sif / mode 040711\nsif / uid 5\nea_set small user.note hello\n" +
        Cat("ea_set -f ", Host(std::string(3000, 'v')), " d trusted.big\n") +
        Cat("ea_set -f ", Host(acl), " empty system.posix_acl_access\n"));
    const Disk copy = Copy(disk).value();

    EXPECT_EQ(Described(copy), Described(disk));
    EXPECT_THAT(Described(copy), ::testing::Contains(HasSubstr("posix_acl_access")));
    EXPECT_TRUE(Read(copy, "/sparse").value() == sparse);
    EXPECT_TRUE(Read(copy, "/large").value() == large);
    EXPECT_EQ(Read(copy, "/d/same").value(), "in its inode");
    EXPECT_EQ(Stat("small"), Stat("d/same"));
    // 41 blocks and one of extents, in sectors.
    EXPECT_THAT(Stat("sparse"), HasSubstr("Blockcount: 336"));
    EXPECT_THAT(Stat("/"), HasSubstr("Mode:  0711"));
    for (const char* field :
         {"Flags: 0x80050", "atime: 0x000003e8:00000020", "mtime: 0x000007d0:00000101",
          " ctime: 0x00000bb8", "crtime: 0x00000fa0"}) {
      EXPECT_THAT(Stat("large"), HasSubstr(field));
    }
  }
}

TEST_F(LiveFilesTest, TakesWhatOnlyTheJournalHas) {
  Edit(Write("/file", "old"));
  const std::string newer = "new" + std::string(kPageBytes - 3, '\0');
  const Disk dirty = Edit(Cat("jo\njw -b ", BlockOf("/file"), " ", Host(newer), "\njc"));
  EXPECT_EQ(Read(Copy(dirty).value(), "/file").value(), "new");
}

TEST_F(LiveFilesTest, DropsSavedSeedsAndEmptiesSwapFiles) {
  const std::string header = std::string(kPageBytes - 10, '\0') + "SWAPSPACE2";
  const std::string swapped(15 * kPageBytes, 's');
  const Disk copy =
      Copy(Edit("mkdir var\nmkdir var/lib\nmkdir var/lib/systemd\nmkdir home\nmkdir home/u\n" +
                Write("/var/lib/systemd/random-seed", "seed") + Write("/home/u/.rnd", "seed") +
                Write("/home/u/random-seed", "mine") + Write("/swap", header + swapped)))
          .value();
  EXPECT_EQ(ReasonOf(Read(copy, "/var/lib/systemd/random-seed").status()), v1::FILE_NOT_FOUND);
  EXPECT_EQ(ReasonOf(Read(copy, "/home/u/.rnd").status()), v1::FILE_NOT_FOUND);
  EXPECT_EQ(Read(copy, "/home/u/random-seed").value(), "mine");
  EXPECT_TRUE(Read(copy, "/swap").value() == header + std::string(swapped.size(), '\0'));
  EXPECT_THAT(Stat("swap"), HasSubstr("Blockcount: 128"));
}

TEST_F(LiveFilesTest, RefusesADamagedDiskAndNamesTheFile) {
  const auto refusal = [&](const std::string& script) {
    Format("^metadata_csum,^64bit");
    return Refusal(Edit("mkdir a\nmkdir a/b\n" + Write("/a/f", "1") + script));
  };
  EXPECT_THAT(refusal("ln a a/b/loop"), HasSubstr("'/a/b': 'loop' in it is a directory with two"));
  EXPECT_THAT(refusal("ln a twin"), HasSubstr("'/a': it is a directory with two names"));
  EXPECT_THAT(refusal("sif a/f links_count 0"), HasSubstr("'/a/f': its inode is not in use"));
  EXPECT_THAT(refusal("sif a/f block[5] 999999"), HasSubstr("'/a/f': it has blocks that are not"));
  EXPECT_THAT(refusal("sif a/f flags 0x80800"), HasSubstr("'/a/f': it uses encryption"));
  // Each fits on the disk, and has the same blocks as the other.
  std::string twins = Write("/a/g", "1");
  for (const char* name : {"a/f", "a/g"}) {
    twins += Cat("sif ", name, " block[4] 5000\nsif ", name, " block[5] 1\nsif ", name,
                 " size 20480000\n");
  }
  EXPECT_THAT(refusal(twins), HasSubstr("'/a/g': with it, the files have more blocks than"));
  Poke(0, 1024, std::string(1024, 'x'));
  EXPECT_THAT(Refusal(Store()), HasSubstr("Bad magic number"));
}

class BuilderFilesTest : public ::testing::Test {
 protected:
  StatusOr<std::string> Read(builder::FileId file, uint64_t offset, uint32_t size) {
    builder::Report::Read request;
    request.set_file(file);
    request.set_offset(offset);
    request.set_size(size);
    return files_.Read(request);
  }

  Status Write(builder::FileId file, uint64_t offset, const std::string& bytes) {
    builder::Report::Write request;
    request.set_file(file);
    request.set_offset(offset);
    return files_.Write(request, bytes);
  }

  static bool IsNonsense(const Status& status) { return ReasonOf(status) == v1::IMAGE_INVALID; }

  static Status ReadInput(uint64_t /*offset*/, std::span<char> buffer) {
    std::ranges::fill(buffer, 'i');
    return OkStatus();
  }

  TempDirectory directory_;
  BuilderFiles files_ =
      BuilderFiles::Open({"", 0, "it", "", "its input", v1::IMAGE_INVALID, "less"},
                         {kGiB, ReadInput, 3 * kPageBytes}, directory_.path())
          .value();
};

TEST_F(BuilderFilesTest, ABuilderReadsOnlyInsideItsFiles) {
  EXPECT_OK(Write(builder::SPOOL, 0, "abc"));
  EXPECT_EQ(Read(builder::SPOOL, 1, 2).value(), "bc");
  EXPECT_EQ(Read(builder::INPUT, kGiB - 2, 2).value(), "ii");
  EXPECT_TRUE(IsNonsense(Read(builder::SPOOL, 1, 3).status()));
  EXPECT_TRUE(IsNonsense(Read(builder::INPUT, kGiB - 2, 3).status()));
  EXPECT_TRUE(IsNonsense(Read(builder::INPUT, UINT64_MAX, 2).status()));
  EXPECT_TRUE(IsNonsense(Read(builder::INPUT, 0, 3 * kMiB).status()));
  EXPECT_TRUE(IsNonsense(Read(builder::OUTPUT, 0, 1).status()));
  EXPECT_TRUE(IsNonsense(Read(static_cast<builder::FileId>(9), 0, 1).status()));
}

TEST_F(BuilderFilesTest, ABuilderCopiesOnlyInsideItsFiles) {
  const auto copy = [&](const std::vector<uint64_t>& pieces) {
    builder::Report::Copy request;
    request.mutable_pieces()->Assign(pieces.begin(), pieces.end());
    return files_.Copy(request);
  };
  EXPECT_OK(Write(builder::SPOOL, 0, "abc"));
  EXPECT_OK(files_.SizeOutput(kMiB));
  EXPECT_OK(copy({1, 2, kPageBytes}));
  EXPECT_EQ(Read(builder::OUTPUT, kPageBytes, 2).value(), "bc");
  EXPECT_TRUE(IsNonsense(copy({1, 2})));
  EXPECT_TRUE(IsNonsense(copy({1, 3, 0})));
  EXPECT_TRUE(IsNonsense(copy({1, UINT64_MAX, 0})));
  EXPECT_TRUE(IsNonsense(copy({1, 2, kMiB})));
  EXPECT_TRUE(IsNonsense(copy(std::vector<uint64_t>(3000))));
}

TEST_F(BuilderFilesTest, ABuilderWritesOnlyWhereAndAsMuchAsItMay) {
  EXPECT_TRUE(IsNonsense(Write(builder::INPUT, 0, "x")));
  EXPECT_TRUE(IsNonsense(Write(builder::SPOOL, kTiB, "x")));
  EXPECT_TRUE(IsNonsense(Write(builder::OUTPUT, 0, "x")));
  EXPECT_TRUE(IsNonsense(files_.SizeOutput(kMiB + 1)));
  EXPECT_EQ(ReasonOf(files_.SizeOutput(kTiB + kMiB)), v1::LIMIT_EXCEEDED);
  EXPECT_OK(files_.SizeOutput(kMiB));
  EXPECT_TRUE(IsNonsense(files_.SizeOutput(2 * kMiB)));
  EXPECT_TRUE(IsNonsense(Write(builder::OUTPUT, kMiB, "x")));
  EXPECT_TRUE(IsNonsense(Write(builder::OUTPUT, kPageBytes - 1, "xx")));
  // One byte takes a page of the host's volume.
  for (uint64_t page = 0; page < 3; ++page)
    EXPECT_OK(Write(builder::OUTPUT, page * kPageBytes, "x"));
  EXPECT_EQ(ReasonOf(Write(builder::OUTPUT, 3 * kPageBytes, "x")), v1::LIMIT_EXCEEDED);
}

}  // namespace
}  // namespace snapvm::server
