#include "filetree/filetree.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <vector>

#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "filetree/entry.h"
#include "tests/support/testing.h"

namespace snapvm::filetree {
namespace {

namespace fs = std::filesystem;
using Info = v1::FileInfo;
using Item = v1::TreeChunk::Item;

void Put(const std::string& path, const std::string& content) { std::ofstream(path) << content; }

std::string Get(const std::string& path) { return ReadFile(path, kGiB).value_or("<unreadable>"); }

struct stat StatOf(const std::string& path) {
  struct stat status = {};
  EXPECT_EQ(lstat(path.c_str(), &status), 0) << path;
  return status;
}

// All that a copy should keep, by name.
std::map<std::string, std::string> Survey(const std::string& root) {
  const auto describe = [](const std::string& path) {
    const struct stat status = StatOf(path);
    return Cat(status.st_mode, " ", status.st_nlink, " ", status.st_mtim.tv_sec, ".",
               status.st_mtim.tv_nsec, " ",
               S_ISREG(status.st_mode) ? std::hash<std::string>()(Get(path)) : 0, " ",
               S_ISLNK(status.st_mode) ? fs::read_symlink(path).string() : "");
  };
  std::map<std::string, std::string> survey = {{"", describe(root)}};
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    survey[entry.path().string().substr(root.size())] = describe(entry.path());
  }
  return survey;
}

Status Copy(const std::string& from, const std::string& to, WriteOptions options = {}) {
  const auto writer = Writer::Create(to, std::move(options));
  RETURN_IF_ERROR(ReadTree(from, [&](const v1::TreeChunk& chunk) {
    EXPECT_LE(chunk.ByteSizeLong(), kMiB);
    return writer->Add(chunk);
  }));
  return writer->Finish();
}

Item Entry(Info::Type type, const std::string& name, const std::string& target = "") {
  Item item;
  item.mutable_entry()->set_type(type);
  item.mutable_entry()->set_name(name);
  item.mutable_entry()->set_mode(0755);
  item.mutable_entry()->set_link_target(target);
  return item;
}

Item Directory(const std::string& name) { return Entry(Info::DIRECTORY, name); }

Item File(const std::string& name, uint64_t size_bytes = 0) {
  Item item = Entry(Info::REGULAR, name);
  item.mutable_entry()->set_size_bytes(size_bytes);
  return item;
}

Item Data(const std::string& data) {
  Item item;
  item.set_data(data);
  return item;
}

Status Write(const std::string& to, const std::vector<Item>& items, WriteOptions options = {}) {
  v1::TreeChunk chunk;
  for (const Item& item : items) *chunk.add_items() = item;
  const auto writer = Writer::Create(to, std::move(options));
  RETURN_IF_ERROR(writer->Add(chunk));
  return writer->Finish();
}

// Runs without root's privileges, which would hide every fault with permissions.
class FileTreeTest : public ::testing::Test {
 protected:
  FileTreeTest() {
    constexpr uid_t kNobody = 65534;
    chmod(temp_.path().c_str(), 0777);
    setfsuid(kNobody);
    fs::create_directory(from_);
    fs::create_directory(outside_);
    Put(outside_ + "/secret", "secret");
    outside_before_ = Survey(outside_);
  }

  ~FileTreeTest() override {
    EXPECT_EQ(Survey(outside_), outside_before_);
    setfsuid(geteuid());
  }

  const TempDirectory temp_;
  const std::string from_ = temp_.path() + "/from";
  const std::string to_ = temp_.path() + "/to";
  const std::string outside_ = temp_.path() + "/outside";
  std::map<std::string, std::string> outside_before_;
};

TEST_F(FileTreeTest, KeepsContentModesLinksAndTimes) {
  fs::create_directories(from_ + "/a/b/empty");
  Put(from_ + "/a/large", RandomBytes(200) + std::string(3 * kMiB, 'x') + "end");
  Put(from_ + "/a/b/nothing", "");
  Put(from_ + "/\xff\n\x1b -name", "bytes");
  Put(from_ + "/" + std::string(255, 'n'), "longest");
  fs::create_hard_link(from_ + "/a/large", from_ + "/a/b/twin");
  fs::create_symlink("nowhere", from_ + "/dangling");
  fs::create_symlink(outside_, from_ + "/out");
  ASSERT_EQ(mkfifo((from_ + "/fifo").c_str(), 0640), 0);
  chmod((from_ + "/a/large").c_str(), 0751);
  chmod((from_ + "/a/b/empty").c_str(), 01777);
  const timespec times[2] = {{0, 0}, {-86400, 123456789}};
  ASSERT_EQ(utimensat(AT_FDCWD, (from_ + "/dangling").c_str(), times, AT_SYMLINK_NOFOLLOW), 0);

  ASSERT_OK(Copy(from_, to_ + "/new/parents"));
  EXPECT_EQ(Survey(to_ + "/new/parents"), Survey(from_));
  ASSERT_OK(Copy(from_, to_ + "/new/parents"));
  EXPECT_EQ(Survey(to_ + "/new/parents"), Survey(from_));
}

TEST_F(FileTreeTest, FillsAndRefillsReadOnlyDirectories) {
  fs::create_directories(from_ + "/a/b");
  Put(from_ + "/a/b/file", "content");
  for (const char* name : {"/a/b/file", "/a/b", "/a"}) chmod((from_ + name).c_str(), 0500);
  ASSERT_OK(Copy(from_, to_));
  ASSERT_OK(Copy(from_, to_));
  EXPECT_EQ(Survey(to_), Survey(from_));
  for (const std::string& root : {from_, to_}) {
    for (const char* name : {"/a", "/a/b"}) chmod((root + name).c_str(), 0700);
  }
}

TEST_F(FileTreeTest, BatchesSmallFiles) {
  for (int i = 0; i < 500; ++i) Put(Cat(from_, "/", i), "small");
  int chunks = 0;
  ASSERT_OK(ReadTree(from_, [&](const v1::TreeChunk& chunk) {
    ++chunks;
    EXPECT_EQ(chunk.items_size(), 1001);
    return OkStatus();
  }));
  EXPECT_EQ(chunks, 1);
}

TEST_F(FileTreeTest, PutsTheRootInsideADirectoryAsCpDoes) {
  Put(from_ + "/file", "content");
  ASSERT_OK(Copy(from_, to_, {.name_in_directory = "from"}));
  EXPECT_EQ(Get(to_ + "/file"), "content");
  ASSERT_OK(Copy(from_, to_, {.name_in_directory = "from"}));
  EXPECT_EQ(Get(to_ + "/from/file"), "content");
  ASSERT_OK(Copy(from_ + "/file", to_ + "/new/", {.name_in_directory = "file"}));
  EXPECT_EQ(Get(to_ + "/new/file"), "content");
  EXPECT_EQ(ErrnoOf(Copy(from_ + "/file", to_)), EISDIR);
  EXPECT_EQ(ErrnoOf(Copy(from_, to_ + "/file")), EEXIST);
  EXPECT_TRUE(FailsWith(Copy(from_, to_, {.name_in_directory = "../outside"}), "not a name"));
}

TEST_F(FileTreeTest, MergingLeavesTheDestinationItsModeAndOtherFiles) {
  ASSERT_EQ(mkdir(to_.c_str(), 0700), 0);
  Put(to_ + "/mine", "mine");
  ASSERT_OK(Write(to_, {Directory(""), File("new")}));
  EXPECT_EQ(StatOf(to_).st_mode & ALLPERMS, 0700);
  EXPECT_EQ(Get(to_ + "/mine"), "mine");
  EXPECT_EQ(Get(to_ + "/new"), "");
}

TEST_F(FileTreeTest, TakesEntriesInAnyOrderThatPutsDirectoriesFirst) {
  ASSERT_OK(Write(to_, {Directory(""), Directory("a"), Directory("b"), File("a/f", 2), Data("x"),
                        Data("y"), Entry(Info::HARD_LINK, "b/g", "a/f")}));
  EXPECT_EQ(Get(to_ + "/b/g"), "xy");
}

TEST_F(FileTreeTest, DropsSetIdBitsUnlessAsked) {
  Put(from_ + "/tool", "x");
  chmod((from_ + "/tool").c_str(), 04755);
  ASSERT_OK(Copy(from_ + "/tool", to_));
  EXPECT_EQ(StatOf(to_).st_mode & ALLPERMS, 0755);
  ASSERT_OK(Copy(from_ + "/tool", to_, {.keep_set_id_bits = true}));
  EXPECT_EQ(StatOf(to_).st_mode & ALLPERMS, 04755);
}

TEST_F(FileTreeTest, SkipsSocketsAndDevicesAndSaysSo) {
  std::string skipped;
  ASSERT_OK(Write(to_, {Directory(""), Entry(Info::SOCKET, "s"), Entry(Info::DEVICE, "d")},
                  {.on_skipped = [&](const Info& entry) { skipped += entry.name(); }}));
  EXPECT_EQ(skipped, "sd");
  EXPECT_TRUE(fs::is_empty(to_));
}

TEST_F(FileTreeTest, ReadsFilesThatMisstateTheirSize) {
  ASSERT_OK(Copy("/proc/version", to_));
  EXPECT_TRUE(Get(to_).starts_with("Linux version"));
  EXPECT_EQ(Get(to_), Get("/proc/version"));
}

TEST_F(FileTreeTest, CutsAFileThatGrowsAndFailsOnOneThatShrinks) {
  const std::string file = from_ + "/log";
  const auto copy_while_resizing = [&](uint64_t size_bytes) {
    Put(file, std::string(2 * kMiB, 'x'));
    const auto writer = Writer::Create(to_, {});
    RETURN_IF_ERROR(ReadTree(file, [&](const v1::TreeChunk& chunk) {
      fs::resize_file(file, size_bytes);
      return writer->Add(chunk);
    }));
    return writer->Finish();
  };
  EXPECT_TRUE(FailsWith(copy_while_resizing(kMiB), "shrank"));
  EXPECT_FALSE(fs::exists(to_));
  ASSERT_OK(copy_while_resizing(3 * kMiB));
  EXPECT_EQ(fs::file_size(to_), 2 * kMiB);
}

TEST_F(FileTreeTest, NamesThePathThatCannotBeRead) {
  EXPECT_EQ(ErrnoOf(Copy(from_ + "/missing", to_)), ENOENT);
  EXPECT_FALSE(fs::exists(to_));
  Put(from_ + "/closed", "x");
  chmod((from_ + "/closed").c_str(), 0);
  EXPECT_TRUE(FailsWith(Copy(from_, to_), "/from/closed': Permission denied"));
}

TEST_F(FileTreeTest, CopiesUpToTheDepthLimitAndNoFurther) {
  std::string below;
  for (size_t level = 0; level < kMaxDepth; ++level) below += "/d";
  fs::create_directories(from_ + below);
  ASSERT_OK(Copy(from_, to_));
  EXPECT_TRUE(fs::is_directory(to_ + below));
  fs::create_directory(from_ + below + "/d");
  EXPECT_TRUE(FailsWith(Copy(from_, to_), "256 levels"));
}

TEST_F(FileTreeTest, ABrokenCopyLeavesTheOldFileAndNoLitter) {
  fs::create_directory(to_);
  Put(to_ + "/file", "old");
  EXPECT_TRUE(FailsWith(Write(to_, {Directory(""), File("file", 5), Data("new")}), "ends early"));
  EXPECT_EQ(Get(to_ + "/file"), "old");
  EXPECT_EQ(Survey(to_).size(), 2);
}

TEST_F(FileTreeTest, RefusesMalformedTrees) {
  Item late = File("f");
  late.mutable_entry()->mutable_modify_time()->set_nanos(UTIME_NOW);
  const std::vector<std::vector<Item>> trees = {
      {},
      {Data("x")},
      {File("f")},
      {Directory(""), Directory("")},
      {Directory(""), Directory("d"), Directory("d")},
      {Directory(""), File("missing/f")},
      {Directory(""), File("f", 1), Data("xy")},
      {Directory(""), File("f", 2), Data("x"), File("g")},
      {Directory(""), Entry(Info::SYMLINK, "l", "")},
      {Directory(""), Entry(Info::HARD_LINK, "l", "missing")},
      {Directory(""), late},
  };
  for (size_t i = 0; i < trees.size(); ++i) {
    EXPECT_TRUE(absl::IsInvalidArgument(Write(Cat(to_, i), trees[i]))) << i;
  }
}

TEST_F(FileTreeTest, RefusesNamesThatLeadOutside) {
  for (const std::string& name : std::vector<std::string>{
           "..", "../outside/secret", "d/../../outside/new", outside_ + "/secret", ".", "d/",
           "d//f", "./f", std::string("..\0x", 4)}) {
    for (const Item& item : {File(name), Directory(name), Entry(Info::HARD_LINK, "l", name)}) {
      EXPECT_TRUE(absl::IsInvalidArgument(Write(to_, {Directory(""), Directory("d"), item})))
          << name;
    }
  }
}

TEST_F(FileTreeTest, NeverGoesThroughALinkThatItMade) {
  const Item link = Entry(Info::SYMLINK, "l", outside_);
  EXPECT_FALSE(Write(to_, {Entry(Info::SYMLINK, "", outside_), File("secret")}).ok());
  EXPECT_FALSE(Write(to_ + "1", {Directory(""), link, File("l/secret")}).ok());
  EXPECT_FALSE(Write(to_ + "2", {Directory(""), link, Directory("l"), File("l/secret")}).ok());
  EXPECT_FALSE(Write(to_ + "3", {Directory(""), Directory("l"), link, File("l/secret")}).ok());
  EXPECT_FALSE(
      Write(to_ + "4", {Directory(""), link, Entry(Info::HARD_LINK, "h", "l/secret")}).ok());
}

TEST_F(FileTreeTest, NeverGoesThroughALinkThatWasThere) {
  fs::create_directory(to_);
  fs::create_symlink(outside_, to_ + "/directory");
  fs::create_symlink(outside_ + "/secret", to_ + "/soft");
  EXPECT_FALSE(Write(to_, {Directory(""), Directory("directory"), File("directory/secret")}).ok());
  EXPECT_FALSE(
      Write(to_, {Directory(""), File("secret")}, {.name_in_directory = "directory"}).ok());
  ASSERT_OK(Write(to_, {Directory(""), File("soft", 3), Data("new")}));
  EXPECT_TRUE(S_ISREG(StatOf(to_ + "/soft").st_mode));
}

TEST_F(FileTreeTest, EntersALinkedDestinationOnlyWithASlash) {
  fs::create_symlink(from_, to_);
  EXPECT_TRUE(FailsWith(Write(to_, {File("")}, {.name_in_directory = "f"}), "add a slash"));
  EXPECT_TRUE(fs::is_empty(from_));
  ASSERT_OK(Write(to_ + "/", {File("")}, {.name_in_directory = "f"}));
  EXPECT_TRUE(fs::exists(from_ + "/f"));
}

TEST_F(FileTreeTest, HardLinksOnlyToFilesThatItMade) {
  fs::create_directory(to_);
  Put(to_ + "/old", "old");
  EXPECT_TRUE(FailsWith(Write(to_, {Directory(""), Entry(Info::HARD_LINK, "new", "old")}),
                        "no earlier file"));
  EXPECT_EQ(StatOf(to_ + "/old").st_nlink, 1);
}

}  // namespace
}  // namespace snapvm::filetree
