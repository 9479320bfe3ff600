// The daemon's side: what a diff costs, sharing readers, and not trusting them.

#include <csignal>
#include <filesystem>
#include <sstream>
#include <thread>

#include "google/protobuf/text_format.h"
#include "proto/errors.h"
#include "snapshot/volume_diff.h"
#include "snapshot/volume_writer.h"
#include "tests/unit/disk/disks.h"

namespace snapvm::server {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

// The only children that last.
std::vector<pid_t> Readers() {
  std::vector<pid_t> pids;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::istringstream list(ReadFile(task.path() / "children", kMiB).value_or(""));
    for (pid_t pid = 0; list >> pid;) pids.push_back(pid);
  }
  return pids;
}

// Made by the one reader, which makes some for each block that it asks for.
uint64_t ReadCalls() {
  const std::string counts = ReadFile(Cat("/proc/", Readers().at(0), "/io"), kMiB).value();
  return std::stoull(counts.substr(counts.find("syscr:") + 6));
}

TEST_F(DiskTest, ChangedExtentsCoverEveryDifference) {
  const auto write = [&](const snapshot::Volume& base, std::initializer_list<uint64_t> pages) {
    snapshot::VolumeWriter writer(volumes_, base);
    for (const uint64_t page : pages) EXPECT_OK(writer.Write(page * kPageBytes, RandomBytes(8)));
    return writer.Finish().value().volume;
  };
  const auto pages = [](uint64_t first, uint64_t count) {
    return Extent{first * kPageBytes, count * kPageBytes};
  };
  const snapshot::Volume first = write({.size_bytes = 1000 * kPageBytes}, {1, 300, 700});
  const snapshot::Volume second = write(first, {1, 2, 701});
  EXPECT_THAT(ChangedExtents(volumes_, first, first).value(), IsEmpty());
  EXPECT_THAT(ChangedExtents(volumes_, first, second).value(),
              ElementsAre(pages(1, 2), pages(701, 1)));
  EXPECT_THAT(ChangedExtents(volumes_, first, second, 3).value(),
              ElementsAre(pages(1, 2), pages(512, 256)));
  const snapshot::Volume grown = volumes_.Grow(second, 5000 * kPageBytes).value();
  EXPECT_THAT(ChangedExtents(volumes_, grown, first).value(),
              ElementsAre(pages(1, 2), pages(701, 1), pages(1000, 4000)));
}

TEST_F(DiskTest, ALaterDiffReadsLittleOfTheDisk) {
  std::string script;
  for (int i = 0; i < 1500; ++i)
    script += Cat("mkdir /", i / 50, "\nmkdir /", i / 50, "/", i, "\n");
  const Disk first = Edit(script);
  const Disk second = Edit(Write("/7/350/f", "1\n"));
  const Disk third = Edit(Write("/9/450/f", "2\n"));
  EXPECT_EQ(Read(second, "/7/350/f").value(), "1\n");
  const uint64_t start = ReadCalls();
  EXPECT_THAT(Changes(first, second), ElementsAre("A /7/350/f"));
  const uint64_t middle = ReadCalls();
  EXPECT_THAT(Changes(second, third), ElementsAre("A /9/450/f"));
  EXPECT_LT((ReadCalls() - middle) * 5, middle - start);
}

TEST_F(DiskTest, AReaderIsKeptForItsOwnSessionAlone) {
  const Disk disk = Store();
  EXPECT_OK(ListAll(disk));
  EXPECT_OK(ListAll(disk));
  EXPECT_EQ(Readers().size(), 1);
  access_.session_id = "other";
  EXPECT_OK(ListAll(disk));
  EXPECT_EQ(Readers().size(), 2);
  readers_.reset();
  EXPECT_THAT(Readers(), IsEmpty());
}

TEST_F(DiskTest, AnIdleReaderEnds) {
  readers_ = Open({.idle_time = 50ms});
  EXPECT_OK(ListAll(Store()));
  for (const Deadline limit = After(30s); !Readers().empty() && Clock::now() < limit;) {
    std::this_thread::sleep_for(10ms);
  }
  EXPECT_THAT(Readers(), IsEmpty());
}

TEST_F(DiskTest, AReaderThatDiesOrHangsFailsOnlyItsOwnCall) {
  readers_ = Open({.work_time = 2s});
  const Disk disk = Edit(Write("/f", std::string(4 * kMiB, 'f')));
  v1::ReadDiskFileRequest request;
  request.set_path("/f");
  for (const auto& [number, cause] :
       {std::pair(SIGKILL, "was killed"), std::pair(SIGSTOP, "took")}) {
    const auto interrupt = [signal = number](const auto&) {
      kill(Readers().at(0), signal);
      return OkStatus();
    };
    EXPECT_TRUE(FailsWith(readers_->Read(access_, disk, request, interrupt), cause));
    EXPECT_THAT(Readers(), IsEmpty());
    EXPECT_OK(ListAll(disk));
  }
}

TEST_F(DiskTest, OneCallerCannotHoldEveryReader) {
  readers_ = Open({.busy = 2, .busy_for_caller = 1, .wait_time = 10ms});
  const Disk disk = Store();
  bool tried = false;
  v1::ReadDiskFileRequest request;
  request.set_path("/f");
  EXPECT_OK(readers_->Read(DiskAccess(access_), Edit(Write("/f", "f")), request, [&](const auto&) {
    EXPECT_EQ(ReasonOf(ListAll(disk).status()), v1::NO_CAPACITY);
    access_.caller = "other";
    tried = true;
    return ListAll(disk).status();
  }));
  EXPECT_TRUE(tried);
}

TEST_F(DiskTest, ACancelledCallEndsItsReader) {
  access_.cancelled = [] { return true; };
  EXPECT_TRUE(absl::IsCancelled(ListAll(Store()).status()));
  EXPECT_THAT(Readers(), IsEmpty());
}

TEST(CheckResultTest, RefusesWhatNoDiskCanHold) {
  reader::Job job;
  reader::Report report;
  const auto check = [&](const std::string& text, const std::string& payload = "") {
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &report));
    return CheckResult(job, report, payload);
  };
  job.mutable_list();
  EXPECT_TRUE(check(R"(file { info { name: "/a" } problem: "\033[2J" })"));
  EXPECT_EQ(report.file().problem(), "\\x1b[2J");
  for (const char* name : {"", "a", "/a/../b", "/a//b", "/a/", "/a\\0b"}) {
    EXPECT_FALSE(check(Cat("file { info { name: '", name, "' } }"))) << name;
  }
  EXPECT_FALSE(check("file { info { name: '/a' modify_time { nanos: -1 } } }"));
  EXPECT_FALSE(check("file { info { name: '/a' type: 99 } }"));
  EXPECT_FALSE(check("data: true", "bytes"));

  job.mutable_diff();
  const std::string added = "change { path: '/a' kind: ADDED after { info { name: '/a' } } ";
  EXPECT_TRUE(check(added + "content: TEXT }", "@@"));
  EXPECT_FALSE(check(added + "content: SAME }", "@@"));
  EXPECT_FALSE(check(added + "content: SAME hunks: '@@' }"));
  EXPECT_FALSE(check("change { path: '../a' kind: ADDED after { info { name: '/a' } } }"));
  EXPECT_FALSE(check("change { path: '/a' kind: DELETED }"));
}

}  // namespace
}  // namespace snapvm::server
