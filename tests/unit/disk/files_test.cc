// What is read from sound, journalled and hostile file systems.

#include <algorithm>
#include <map>
#include <random>

#include "proto/errors.h"
#include "tests/unit/disk/disks.h"

namespace snapvm::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string Block(char fill) { return std::string(kPageBytes, fill); }

TEST_F(DiskTest, ReadsFilesHoweverTheirBlocksAreMapped) {
  // Enough holes for a tree of extents, and enough blocks for indirect ones.
  std::string large;
  for (int i = 0; i < 40; ++i) large += Block(static_cast<char>('A' + i)) + Block('\0');
  large += "end";
  const std::string small(100, 's');
  for (const char* features : {"64bit,metadata_csum", "^extent,^64bit", "inline_data"}) {
    SCOPED_TRACE(features);
    Format(features);
    const Disk disk = Edit("mkdir d\n" + Write("/d/large", large) + Write("/d/small", small) +
                           "symlink far /d/" + std::string(100, '/') + "small");
    EXPECT_EQ(Read(disk, "/d/large").value(), large);
    EXPECT_EQ(Read(disk, "/d/large", 5000).value(), large.substr(5000));
    EXPECT_EQ(Read(disk, "/d/large", UINT64_MAX).value(), "");
    EXPECT_EQ(Read(disk, "/../far").value(), small);
  }
}

TEST_F(DiskTest, BlocksThatWereOnlyReservedReadAsZeros) {
  Edit(Write("/f", "") + "fallocate f 0 1\nsif f size 5000");
  Poke(BlockOf("/f"), 0, "stale");
  EXPECT_EQ(Read(Store(), "/f").value(), std::string(5000, '\0'));
}

TEST_F(DiskTest, FindsChangesThatLeaveTheInodeAlone) {
  const Disk first =
      Edit("mkdir a\nmkdir a/b\n" + Write("/a/b/file", Block('1') + Block('2')) +
           "ln a/b/file a/twin\n" + Write("/a/b/tagged", "") + "ea_set a/b/tagged security.x " +
           std::string(300, 'v') + "\nsymlink a/b/link " + std::string(80, 't'));
  Poke(BlockOf("/a/b/file", 1), 7, "x");
  const Disk data = Store();
  EXPECT_THAT(Changes(first, data), ElementsAre("M /a/b/file", "M /a/twin"));

  Poke(BlockOf("/a/b/link"), 0, "u");
  const Disk target = Store();
  EXPECT_THAT(Changes(data, target), ElementsAre("M /a/b/link"));

  const std::string stat = Run({"debugfs", "-R", "stat a/b/tagged", image_});
  Poke(std::stoull(stat.substr(stat.find("File ACL:") + 9)), kPageBytes - 1, "w");
  const Disk attribute = Store();
  EXPECT_THAT(Changes(target, attribute), ElementsAre(HasSubstr("M /a/b/tagged")));

  const uint64_t directory = BlockOf("/a/b");
  Poke(directory, Peek(directory).find("file"), "p");
  EXPECT_THAT(Changes(attribute, Store()), ElementsAre("D /a/b/file", "A /a/b/pile"));
}

TEST_F(DiskTest, ShowsAttributesAndFlags) {
  const Disk before = Edit(Write("/f", "") + Write("/g", ""));
  const Disk after = Edit("ea_set f user.b 2\nea_set f security.capability 1\nsif g flags 0x80010");
  const v1::DiffDisksResponse diff = Diff({before, after}).value();
  ASSERT_EQ(diff.changes_size(), 2);
  Lines attributes;
  for (const auto& attribute : diff.changes(0).after().attributes()) {
    attributes.push_back(Cat(attribute.name(), "=", attribute.value()));
  }
  EXPECT_THAT(attributes, ElementsAre("security.capability=1", "user.b=2"));
  EXPECT_TRUE(diff.changes(1).after().immutable());
}

TEST_F(DiskTest, TheSameBytesInOtherBlocksAreNoChange) {
  const Disk before = Edit(Write("/f", "same"));
  const uint64_t block = BlockOf("/f");
  const Disk after = Edit("rm f\n" + Write("/g", "taken") + Write("/f", "same") + "rm g");
  ASSERT_NE(BlockOf("/f"), block);
  EXPECT_THAT(Changes(before, after), IsEmpty());
}

TEST_F(DiskTest, AgreesWithAModelOverRandomHistoriesInAnyOrder) {
  std::mt19937 random(7);
  using Model = std::map<std::string, std::string>;
  Model model;
  std::string script;
  const Lines directories = {"/a", "/a/b", "/a/b/c", "/d", "/d/e"};
  for (const std::string& directory : directories) script += Cat("mkdir ", directory, "\n");
  std::vector<std::pair<Disk, Model>> versions;
  for (int version = 0; version < 16; ++version) {
    for (int edits = version == 0 ? 200 : 4; edits > 0; --edits) {
      const std::string path = Cat(directories[random() % directories.size()], "/", random() % 40);
      if (model.erase(path) > 0) script += Cat("rm ", path, "\n");
      if (random() % 4 != 0) script += Write(path, model[path] = Cat(random() % 5, "\n"));
    }
    Edit(std::exchange(script, ""));
    auto& [path, content] = *std::next(model.begin(), static_cast<int>(random() % model.size()));
    content[0] = 'x';
    Poke(BlockOf(path), 0, content);
    versions.emplace_back(Store(), model);
  }
  for (int round = 0; round < 100; ++round) {
    const auto& [before, old_files] = versions[random() % versions.size()];
    const auto& [after, new_files] = versions[random() % versions.size()];
    const std::string under = random() % 2 == 0 ? "" : directories[random() % directories.size()];
    Lines expected;
    for (const auto& [path, content] : old_files) {
      if (!path.starts_with(under)) continue;
      if (!new_files.contains(path)) {
        expected.push_back("D " + path);
      } else if (new_files.at(path) != content) {
        expected.push_back("M " + path);
      }
    }
    for (const auto& [path, content] : new_files) {
      if (path.starts_with(under) && !old_files.contains(path)) expected.push_back("A " + path);
    }
    ASSERT_THAT(Changes(before, after, under), ::testing::UnorderedElementsAreArray(expected));
  }
}

TEST_F(DiskTest, ReplaysCommittedTransactionsAndNoOthers) {
  const std::string magic = "\xc0\x3b\x39\x98" + std::string(kPageBytes - 4, 'm');
  for (const auto& [features, open] :
       {std::pair("^64bit,^metadata_csum", "jo\n"), std::pair("64bit,^metadata_csum", "jo\n"),
        std::pair("64bit,metadata_csum", "jo -c -v 3\n")}) {
    SCOPED_TRACE(features);
    Format(features);
    const Disk clean = Edit(Write("/twice", Block('0')) + Write("/escaped", Block('0')) +
                            Write("/revoked", Block('0')) + Write("/open", Block('0')));
    const uint64_t twice = BlockOf("/twice");
    const uint64_t revoked = BlockOf("/revoked");
    const Disk dirty =
        Edit(Cat(open, "jw -b ", twice, ",", BlockOf("/escaped"), ",", revoked, " ",
                 Host(Block('1') + magic + Block('1')), "\njw -r ", revoked, "\njw -b ", twice, " ",
                 Host(Block('2')), "\njw -c -b ", BlockOf("/open"), " ", Host(Block('3')), "\njc"));
    EXPECT_EQ(Read(dirty, "/twice").value(), Block('2'));
    EXPECT_EQ(Read(dirty, "/escaped").value(), magic);
    EXPECT_THAT(Changes(clean, dirty), ElementsAre("M /escaped", "M /twice"));
    EXPECT_THAT(Changes(dirty, clean), ElementsAre("M /escaped", "M /twice"));
    Run({"e2fsck", "-p", "-E", "journal_only", image_});
    EXPECT_THAT(Changes(dirty, Store()), IsEmpty());
  }
}

TEST_F(DiskTest, FollowsADirectoryThatOnlyTheJournalHasChanged) {
  const Disk clean = Edit("mkdir d\n" + Write("/d/name", "1\n"));
  const uint64_t directory = BlockOf("/d");
  std::string entries = Peek(directory);
  entries.replace(entries.find("name"), 4, "hide");
  const Disk dirty = Edit(Cat("jo\njw -b ", directory, " ", Host(entries), "\njc"));
  EXPECT_THAT(Changes(clean, dirty), ElementsAre("A /d/hide", "D /d/name"));
  Poke(BlockOf("/d/name"), 0, "2");
  EXPECT_THAT(Changes(dirty, Store()), ElementsAre("M /d/hide"));
}

TEST_F(DiskTest, ALoopOfDirectoriesIsNamedAndNotFollowed) {
  const Disk before = Edit("mkdir a\nmkdir a/b");
  const Disk after = Edit("ln a a/b/loop\n" + Write("/z", "z\n"));
  EXPECT_THAT(Changes(before, after),
              ElementsAre(HasSubstr("A /a/b/loop: it is a second name"), "A /z"));
  EXPECT_EQ(ListAll(after).value().size(), 5);
  EXPECT_EQ(Read(after, "/a/b/loop/b/loop/../../../../../z").value(), "z\n");
}

TEST_F(DiskTest, DamageToOneFileIsNamedAndHidesNoOther) {
  const Disk before = Edit("mkdir slash\nmkdir twins\n" + Write("/slash/a-b", "") +
                           Write("/twins/name1", "") + Write("/twins/name2", "") +
                           Write("/freed", "1") + Write("/outside", "1") + Write("/tree", "1"));
  const uint64_t slash = BlockOf("/slash");
  Poke(slash, Peek(slash).find("a-b"), "../");
  const uint64_t twins = BlockOf("/twins");
  Poke(twins, Peek(twins).find("name2"), "name1");
  const Disk after = Edit(Write("/z", "z\n") +
                          "sif freed links_count 0\nsif outside block[5] 99999999\n"
                          "sif tree block[0] 1234");
  EXPECT_THAT(Changes(before, after),
              ElementsAre("M /freed: its inode is not in use",
                          "M /outside: it has blocks that are not on the disk",
                          "M /slash: it has an entry with the impossible name '../'",
                          "D /slash/a-b", HasSubstr("M /tree: Corrupt extent"),
                          "M /twins: it has two entries named 'name1'", "D /twins/name2", "A /z"));
  EXPECT_EQ(ReasonOf(Read(after, "/outside").status()), v1::DISK_UNREADABLE);
  EXPECT_EQ(ReasonOf(Read(after, "/slash/a-b").status()), v1::DISK_UNREADABLE);
}

TEST_F(DiskTest, ADirectoryThatIsTooDeepIsNamed) {
  const Disk before = Store();
  const std::string name(250, 'n');
  std::string script;
  for (int depth = 0; depth < 20; ++depth) script += Cat("mkdir ", name, "\ncd ", name, "\n");
  const Lines changes = Changes(before, Edit(script));
  ASSERT_EQ(changes.size(), 16);
  EXPECT_THAT(changes.back(), HasSubstr("paths are over 4,095 bytes"));
}

TEST_F(DiskTest, HolesCostNothingToCompare) {
  const Disk before = Edit(Write("/sparse", "x") + "sif sparse size 0xf0000000000");
  const Disk after = Edit("sif sparse mode 0100600");
  const v1::DiffDisksResponse diff = Diff({before, after}).value();
  ASSERT_EQ(diff.changes_size(), 1);
  EXPECT_EQ(diff.changes(0).content(), v1::DiskChange::SAME);
  EXPECT_EQ(ReasonOf(Read(after, "/sparse").status()), v1::LIMIT_EXCEEDED);
  EXPECT_EQ(Read(after, "/sparse", 0xf0000000000 - 2).value(), std::string(2, '\0'));
}

TEST_F(DiskTest, ADiskWithNoFileSystemIsRefusedByName) {
  const Disk sound = Store();
  Poke(0, 0, Block('\xff'));
  const Disk spoiled = Store();
  EXPECT_TRUE(
      FailsWith(Diff({sound, spoiled}), "the second snapshot's file system cannot be read"));
  EXPECT_EQ(ReasonOf(ListAll(Disk()).status()), v1::DISK_UNREADABLE);
}

TEST_F(DiskTest, AReaderThatRemembersAgreesWithANewOneOnSpoiledDisks) {
  std::string script = "mkdir d\nsymlink link d\n";
  for (int i = 0; i < 12; ++i) script += Write(Cat("/d/", i), Cat(i, "\n"));
  const Disk sound = Edit(script);
  const std::string where = Run({"debugfs", "-R", "imap d", image_});
  const uint64_t inodes = std::stoull(where.substr(where.find("at block") + 8));
  const uint64_t blocks[] = {inodes, inodes + 1, BlockOf("/"), BlockOf("/d")};
  std::mt19937 random(3);
  int noticed = 0;
  Disk before = sound;
  for (int round = 0; round < 25; ++round) {
    const uint64_t block = blocks[random() % std::size(blocks)];
    const std::string saved = Peek(block);
    for (int i = 0; i < 12; ++i) {
      const uint64_t offset = random() % 64 + (block <= inodes + 1 ? random() % 16 * 256 : 0);
      Poke(block, offset, std::string(1, static_cast<char>(random())));
    }
    const Disk after = Store();
    access_.session_id = "session";
    const Lines changes = Changes(before, after);
    access_.session_id = "";
    EXPECT_EQ(changes, Changes(before, after));
    noticed += changes.empty() ? 0 : 1;
    before = after;
    Poke(block, 0, saved);
  }
  EXPECT_GT(noticed, 12);
}

TEST_F(DiskTest, KeepsToTheRequestsLimits) {
  const Disk before = Store();
  const Disk after = Edit(Write("/a", "short\n") + Write("/b", std::string(200, 'b')) +
                          Write("/c", std::string(3 * kMiB, 'c')));
  const auto contents = [](const v1::DiffDisksResponse& diff) {
    Lines names;
    for (const auto& change : diff.changes()) {
      names.push_back(v1::DiskChange::Content_Name(change.content()));
    }
    if (diff.truncated()) names.emplace_back("truncated");
    return names;
  };
  EXPECT_THAT(contents(Diff({before, after}).value()), ElementsAre("TEXT", "TEXT", "TOO_LARGE"));
  EXPECT_THAT(
      contents(Diff({.before = before, .after = after, .max_hunk_bytes = 100, .max_changes = 2})
                   .value()),
      ElementsAre("TEXT", "OMITTED", "truncated"));
  EXPECT_THAT(
      contents(
          Diff({.before = before, .after = after, .omit_hunks = true, .max_changes = 3}).value()),
      ElementsAre("OMITTED", "OMITTED", "OMITTED"));
}

}  // namespace
}  // namespace snapvm::server
