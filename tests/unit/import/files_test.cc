// What ends up on the disk: each kind of file, and layers on top of one another.
#include <sys/stat.h>

#include "base/text.h"
#include "tests/support/testing.h"
#include "tests/unit/import/archives.h"
#include "tests/unit/import/imported.h"

namespace snapvm::snapshot {
namespace {

using namespace std::string_literals;

Listing Merge(const std::vector<Members>& layers) {
  std::vector<std::string> tars;
  tars.reserve(layers.size());
  for (const Members& layer : layers) tars.push_back(Tar(layer));
  return ListingOf(OciArchive(tars));
}

TEST(ImportFiles, PathsMeanTheSameHoweverTheyAreSpelled) {
  EXPECT_EQ(ListingOf(Tar({Directory("./"), {"./a/b", "1"}, {"/a//c", "2"}, {"a/x/../d", ""}})),
            (Listing{{"a", "/"}, {"a/b", "1"}, {"a/c", "2"}, {"a/d", ""}}));
}

TEST(ImportFiles, NamesAreBytes) {
  const std::string decomposed = "cafe\xcc\x81";
  const std::string longest(255, '\xfe');
  EXPECT_EQ(
      ListingOf(Tar({{"caf\xe9\n", "1"},
                     {.path = "x", .data = "2", .pax = {{"path", decomposed}}},
                     {.path = "l", .data = "x", .type = '2', .pax = {{"linkpath", longest}}},
                     {longest, "3"}})),
      (Listing{{"caf\xe9\n", "1"}, {decomposed, "2"}, {"l", "-> " + longest}, {longest, "3"}}));
}

TEST(ImportFiles, LinkTargetsOfEveryLengthAreKept) {
  Members members;
  Listing expected;
  for (const size_t size : {1, 59, 60, 61, 4095}) {
    members.push_back(Symlink(Cat(size), std::string(size, 't')));
    expected[Cat(size)] = "-> " + std::string(size, 't');
  }
  EXPECT_EQ(ListingOf(Tar(members)), expected);
}

TEST(ImportFiles, OwnersModesAndTimesAreKept) {
  ASSERT_OK_AND_ASSIGN(
      const Imported image,
      Imported::From(Tar({{"f",
                           "",
                           '0',
                           06751,
                           {{"uid", "4000000000"}, {"gid", "70000"}, {"mtime", "4102444800.5"}}},
                          {"tmp/inside", ""},
                          {"tmp", "", '5', 01777, {{"mtime", "-86400"}}},
                          {".", "", '5', 0750}})));
  const ext2_inode_large file = image.Inode("f");
  EXPECT_EQ(file.i_mode, S_IFREG | 06751);
  EXPECT_EQ(static_cast<uint32_t>(inode_uid(file)), 4'000'000'000);
  EXPECT_EQ(inode_gid(file), 70'000);
  EXPECT_EQ(static_cast<int32_t>(file.i_mtime) + (int64_t{file.i_mtime_extra & 3} << 32),
            4'102'444'800);
  EXPECT_EQ(file.i_mtime_extra >> 2, 500'000'000);
  EXPECT_EQ(image.Inode("tmp").i_mode, S_IFDIR | 01777);
  EXPECT_EQ(static_cast<int32_t>(image.Inode("tmp").i_mtime), -86400);
  EXPECT_EQ(image.Inode("/").i_mode, S_IFDIR | 0750);
}

TEST(ImportFiles, DevicesAndFifosAreKept) {
  ASSERT_OK_AND_ASSIGN(const Imported image,
                       Imported::From(Tar({{"null", "", '3', 0666, {}, 1, 3},
                                           {"d", "", '4', 0600, {}, 259, 0x123},
                                           {"fifo", "", '6'}})));
  EXPECT_EQ(image.Inode("null").i_mode, S_IFCHR | 0666);
  EXPECT_EQ(image.Inode("null").i_block[0], 0x103);
  EXPECT_EQ(image.Inode("d").i_mode, S_IFBLK | 0600);
  EXPECT_EQ(image.Inode("d").i_block[1], 0x110323);
  EXPECT_EQ(image.Inode("fifo").i_mode, S_IFIFO | 0644);
}

TEST(ImportFiles, ExtendedAttributesAreKeptIfLinuxHasThem) {
  const std::map<std::string, std::string> xattrs = {
      {"security.capability", "\1\0\0\2\0\x20\0\0\0\0\0\0\0\0\0\0\0\0\0\0"s},
      {"user.empty", ""},
      {"user.large", std::string(3900, 'x')}};
  Member file{.path = "f", .data = "1", .pax = {{"SCHILY.xattr.com.apple.quarantine", "q"}}};
  for (const auto& [name, value] : xattrs) file.pax["SCHILY.xattr." + name] = value;
  ASSERT_OK_AND_ASSIGN(const Imported image, Imported::From(Tar({file})));
  EXPECT_EQ(image.Xattrs("f"), xattrs);
}

TEST(ImportFiles, AnAclIsTheSameFromTextAsFromAnAttribute) {
  const std::string binary =
      "\2\0\0\0\1\0\6\0\xff\xff\xff\xff\2\0\7\0\x09\0\0\0\4\0\4\0\xff\xff\xff\xff"
      "\x10\0\7\0\xff\xff\xff\xff\x20\0\0\0\xff\xff\xff\xff"s;
  const std::string text = "user::rw-,group::r--,other::---,user:9:rwx,mask::rwx";
  ASSERT_OK_AND_ASSIGN(
      const Imported image,
      Imported::From(Tar({{"a", "", '0', 0670, {{"SCHILY.xattr.system.posix_acl_access", binary}}},
                          {"b", "", '0', 0670, {{"SCHILY.acl.access", text}}}})));
  EXPECT_EQ(image.Xattrs("a").count("system.posix_acl_access"), 1);
  EXPECT_EQ(image.Xattrs("b"), image.Xattrs("a"));
  EXPECT_EQ(image.Inode("b").i_mode, S_IFREG | 0670);
}

TEST(ImportFiles, AHugeSparseFileTakesOnlyItsData) {
  const Member sparse{.path = "sparse",
                      .data = "headmidtail",
                      .pax = {{"GNU.sparse.size", Cat(kTiB)},
                              {"GNU.sparse.map", Cat("0,4,8191,3,", kTiB - 4, ",4")}}};
  ASSERT_OK_AND_ASSIGN(const Imported image, Imported::From(Tar({sparse})));
  EXPECT_EQ(image.Read("sparse", 0, 6), "head\0\0"s);
  EXPECT_EQ(image.Read("sparse", 8190, 5), "\0mid\0"s);
  EXPECT_EQ(image.Read("sparse", kTiB - 5, 100), "\0tail"s);
  EXPECT_LE(image.disk().size_bytes, 64 * kMiB);
}

TEST(ImportFiles, AFileOfThousandsOfExtentsReadsBack) {
  std::string data;
  for (int i = 0; i < 2000; ++i) data += Cat(i, std::string(12'000, '\0'));
  EXPECT_TRUE(ListingOf(Tar({{"f", data}})) == (Listing{{"f", data}}));
}

TEST(ImportFiles, AFileLongerThanOneBlockGroupReadsBack) {
  Members members = {{"f", std::string(140 * kMiB, 'x') + "end"}};
  ASSERT_OK_AND_ASSIGN(const Imported image, Imported::From(Tar(members)));
  EXPECT_TRUE(image.Read("f", 0, 141 * kMiB) == members[0].data);
  EXPECT_LE(image.disk().size_bytes, 200 * kMiB);
}

TEST(ImportFiles, ADirectoryOf100000EntriesIsIndexed) {
  Members members;
  // Most are directories, which is more of them than a link count can hold.
  for (int i = 0; i < 100'000; ++i) {
    members.push_back({Cat("big/an-entry-named-\xc3\xa9-", i), "", i < 66'000 ? '5' : '0'});
  }
  ASSERT_OK_AND_ASSIGN(const Imported image, Imported::From(Tar(members)));
  EXPECT_TRUE(image.Inode("big").i_flags & EXT2_INDEX_FL);
  EXPECT_EQ(image.List().size(), 100'001);
}

TEST(ImportFiles, TheDiskIsSmallSparseAndTheSameEachTime) {
  const std::string archive = Tar({{"f", "1"}});
  std::string bytes[2];
  for (std::string& copy : bytes) {
    ASSERT_OK_AND_ASSIGN(const Imported image, Imported::From(archive));
    struct stat info {};
    ASSERT_EQ(fstat(image.disk().file.get(), &info), 0);
    EXPECT_EQ(info.st_size, image.disk().size_bytes);
    EXPECT_EQ(info.st_size % kMiB, 0);
    EXPECT_LT(info.st_blocks * 512, 256 * kKiB);
    copy.resize(info.st_size);
    ASSERT_OK(ReadExactlyAt(image.disk().file.get(), copy, 0));
    sleep(&copy == bytes ? 1 : 0);
  }
  EXPECT_TRUE(bytes[0] == bytes[1]);
}

TEST(ImportFiles, ARootTarballHasNoWhiteouts) {
  EXPECT_EQ(ListingOf(Tar({{"a", "1"}, {".wh.a", ""}})), (Listing{{"a", "1"}, {".wh.a", ""}}));
}

TEST(ImportLayers, WhiteoutsRemoveFilesAndDirectories) {
  EXPECT_EQ(Merge({{{"a", "1"}, {"d/e/f", "2"}, {"d/kept", "3"}},
                   {{".wh.a", ""}, {"d/.wh.e", ""}, {"never/.wh.there", ""}}}),
            (Listing{{"d", "/"}, {"d/kept", "3"}}));
}

TEST(ImportLayers, WhiteoutsSpareTheirOwnLayerInAnyOrder) {
  const Members lower = {{"d/old", "1"}, {"d/sub/old", "1"}, {"f", "1"}};
  const Members upper = {{"d/.wh..wh..opq", ""}, {".wh.f", ""}, {"d/sub/new", "2"}, {"f", "2"}};
  std::vector<int> order = {0, 1, 2, 3};
  do {
    EXPECT_EQ(Merge({lower, {upper[order[0]], upper[order[1]], upper[order[2]], upper[order[3]]}}),
              (Listing{{"d", "/"}, {"d/sub", "/"}, {"d/sub/new", "2"}, {"f", "2"}}));
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST(ImportLayers, FilesAndDirectoriesReplaceOneAnother) {
  EXPECT_EQ(
      Merge({{{"a/x", "1"}, {"b", "1"}, {"c", "1"}}, {{"a", "2"}, Directory("b"), {"c/y", "2"}}}),
      (Listing{{"a", "2"}, {"b", "/"}, {"c", "/"}, {"c/y", "2"}}));
}

TEST(ImportLayers, WhiteoutsDoNotReachThroughALinkThatTheirLayerChanges) {
  EXPECT_EQ(
      Merge({{{"real/x", "1"}, Symlink("a", "real"), {"b/x", "1"}},
             {{"a/.wh..wh..opq", ""}, Directory("a"), Symlink("b", "real"), {"b/.wh.x", ""}}}),
      (Listing{{"a", "/"}, {"b", "-> real"}, {"real", "/"}, {"real/x", "1"}}));
}

TEST(ImportLayers, PathsThroughLinksResolveInsideTheImage) {
  EXPECT_EQ(Merge({{{"usr/old", "1"}, Symlink("d/abs", "/usr"), Symlink("up", "../../etc")},
                   {{"d/abs/new", "2"}, {"d/abs/.wh.old", ""}, {"up/passwd", "3"}}}),
            (Listing{{"d", "/"},
                     {"d/abs", "-> /usr"},
                     {"etc", "/"},
                     {"etc/passwd", "3"},
                     {"up", "-> ../../etc"},
                     {"usr", "/"},
                     {"usr/new", "2"}}));
}

TEST(ImportLayers, AFileReplacesALinkAndNotItsTarget) {
  EXPECT_EQ(Merge({{{"t", "1"}, Symlink("l", "t")}, {{"l", "2"}}}),
            (Listing{{"l", "2"}, {"t", "1"}}));
}

TEST(ImportLayers, HardLinksShareAnInodeAcrossLayers) {
  ASSERT_OK_AND_ASSIGN(
      const Imported image,
      Imported::From(OciArchive({Tar({{"a", "1"}, HardLink("d/b", "./a")}),
                                 Tar({HardLink("c", "/d/b"), HardLink("a", "a")})})));
  EXPECT_EQ(image.Number("a"), image.Number("d/b"));
  EXPECT_EQ(image.Number("a"), image.Number("c"));
  EXPECT_EQ(image.Inode("a").i_links_count, 3);
}

TEST(ImportLayers, AHardLinkOutlivesItsTarget) {
  EXPECT_EQ(Merge({{{"a", "1"}, HardLink("a2", "a"), {"b", "2"}, HardLink("b2", "b"), {"c", "3"}},
                   {{"a", "new"}, {".wh.b", ""}, HardLink("c2", "c"), {".wh.c", ""}}}),
            (Listing{{"a", "new"}, {"a2", "1"}, {"b2", "2"}, {"c2", "3"}}));
}

TEST(ImportLayers, ADirectoryKeepsItsAttributesUnlessALayerListsIt) {
  ASSERT_OK_AND_ASSIGN(const Imported image,
                       Imported::From(OciArchive({Tar({{"a", "", '5', 0700}, {"b", "", '5', 0700}}),
                                                  Tar({{"a/f", ""}, {"b", "", '5', 0711}})})));
  EXPECT_EQ(image.Inode("a").i_mode, S_IFDIR | 0700);
  EXPECT_EQ(image.Inode("b").i_mode, S_IFDIR | 0711);
}

TEST(ImportLayers, ALayerMayBeEmptyOrEndWithItsLastByte) {
  const std::string bare = Tar({{"f", "abc"}}).substr(0, 512 + 3);
  EXPECT_EQ(ListingOf(OciArchive({"", Tar({}), bare})), (Listing{{"f", "abc"}}));
}

TEST(ImportLayers, SettingsAreKeptAndTheWorkingDirectoryIsMade) {
  ASSERT_OK_AND_ASSIGN(
      const Imported image,
      Imported::From(OciArchive({Tar({{"f", ""}})},
                                R"("Env":["A=b=c","UNSET"],"WorkingDir":"srv/app","User":"1:2")")));
  ASSERT_EQ(image.disk().config.environment_size(), 1);
  EXPECT_EQ(image.disk().config.environment(0), "A=b=c");
  EXPECT_EQ(image.disk().config.directory(), "/srv/app");
  EXPECT_EQ(image.disk().config.user(), "1:2");
  EXPECT_EQ(image.Inode("srv/app").i_mode, S_IFDIR | 0755);
}

}  // namespace
}  // namespace snapvm::snapshot
