#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <atomic>
#include <set>

#include "absl/strings/escaping.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "tests/support/pages.h"
#include "tests/support/testing.h"
#include "vmm/memory_files.h"
#include "vmm/nbd_server.h"
#include "vmm/qemu/qmp.h"
#include "vmm/written_pages.h"

namespace snapvm::vmm {
namespace {

using namespace std::chrono_literals;
using Pages = std::set<uint64_t>;

// This process stands in for a VMM: half of its mapping is a file's, and half is fresh zeros.
class WrittenPagesTest : public ::testing::Test {
 protected:
  static constexpr size_t kPages = 4096;

  WrittenPagesTest() {
    constexpr int kProtection = PROT_READ | PROT_WRITE;
    const Fd file = MakeMemoryFile("base", NoisePages(1, kPages / 2)).value();
    memory_ = static_cast<char*>(
        mmap(nullptr, kPages * kPageBytes, kProtection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    SNAPVM_CHECK(mmap(memory_, kPages / 2 * kPageBytes, kProtection, MAP_PRIVATE | MAP_FIXED,
                      file.get(), 0) == memory_);
    madvise(memory_, kPages * kPageBytes, MADV_NOHUGEPAGE);
  }
  ~WrittenPagesTest() override { munmap(memory_, kPages * kPageBytes); }

  StatusOr<WrittenPages> Track(WriteTracking tracking) {
    Fd userfaultfd;
    if (tracking == WriteTracking::kProtect) {
      RETURN_IF_ERROR(Annotate(ProbeWriteProtection(), "this test needs Linux 6.7"));
      userfaultfd.Reset(static_cast<int>(syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY)));
    }
    return WrittenPages::Track(getpid(),
                               {reinterpret_cast<uintptr_t>(memory_), kPages * kPageBytes},
                               std::move(userfaultfd));
  }

  volatile char& At(uint64_t page) { return memory_[page * kPageBytes]; }
  void Write(const Pages& pages) {
    for (const uint64_t page : pages) At(page) = static_cast<char>(At(page) + 1);
  }

  Pages Copy(WrittenPages& written) {
    Pages pages;
    EXPECT_OK(written.Copy([&](uint64_t offset, std::string_view data) {
      EXPECT_TRUE(data == std::string_view(memory_ + offset, data.size()));
      for (size_t at = 0; at < data.size(); at += kPageBytes) {
        EXPECT_TRUE(pages.insert((offset + at) / kPageBytes).second);
      }
      return OkStatus();
    }));
    return pages;
  }

  char* memory_;
};

TEST_F(WrittenPagesTest, ProtectionFindsEachWriteOnceAndNoRead) {
  ASSERT_OK_AND_ASSIGN(WrittenPages written, Track(WriteTracking::kProtect));
  EXPECT_EQ(At(9), NoisePages(1, 10)[9 * kPageBytes]);
  EXPECT_EQ(At(4000), 0);
  Pages scattered;  // More runs than one scan returns.
  for (uint64_t page = 10; page < 3900; page += 3) scattered.insert(page);
  Write(scattered);
  EXPECT_EQ(Copy(written), scattered);
  EXPECT_EQ(Copy(written), Pages());
  Write({9, 10, 4000});
  EXPECT_EQ(Copy(written), (Pages{9, 10, 4000}));
}

TEST_F(WrittenPagesTest, ComparisonFindsEveryPageEverWritten) {
  ASSERT_OK_AND_ASSIGN(WrittenPages written, Track(WriteTracking::kCompare));
  EXPECT_EQ(At(0), NoisePages(1)[0]);
  Write({1, 3000});
  EXPECT_EQ(Copy(written), (Pages{1, 3000}));
  Write({2});
  EXPECT_EQ(Copy(written), (Pages{1, 2, 3000}));
}

TEST_F(WrittenPagesTest, PagesThatCouldNotBeTakenComeAgain) {
  ASSERT_OK_AND_ASSIGN(WrittenPages written, Track(WriteTracking::kProtect));
  Write({5, 6, 3000});
  EXPECT_FALSE(written.Copy([](auto, auto) { return absl::InternalError("full"); }).ok());
  Write({1, 6, 7});
  EXPECT_EQ(Copy(written), (Pages{1, 5, 6, 7, 3000}));
}

class TextImage final : public MemoryImage {
 public:
  std::string key() const override { return "text"; }
  std::string family() const override { return "text"; }
  uint64_t size_bytes() const override { return 2 * kPageBytes; }
  StatusOr<std::vector<Extent>> DataExtents() const override { return std::vector<Extent>(); }
  Status Read(uint64_t offset, std::span<char> buffer) const override {
    std::fill(buffer.begin(), buffer.end(), 'a');
    return offset + buffer.size() <= kPageBytes ? OkStatus() : absl::DataLossError("damaged");
  }
};

TEST(MemoryFilesTest, AnotherProcessCanReadAFileButNotWriteListOrGetDamagedData) {
  ASSERT_OK_AND_ASSIGN(const auto files, MemoryFiles::Mount());
  const auto file = files->Publish(std::make_shared<TextImage>());
  EXPECT_EQ(files->Publish(std::make_shared<TextImage>())->name, file->name);
  const std::string directory = Cat("/proc/", getpid(), "/fd/", files->directory(), "/");
  const auto run = [](std::vector<std::string> argv) {
    return RunProgram({.argv = std::move(argv), .environment = {{"LC_ALL=C"}}}, After(30s));
  };
  const std::string path = directory + file->name;
  EXPECT_EQ(run({"dd", "if=" + path, "bs=4", "count=1"}).value_or(""), "aaaa");
  EXPECT_TRUE(FailsWith(run({"dd", "if=" + path, "bs=4096", "skip=1"}), "Input/output error"));
  EXPECT_TRUE(FailsWith(run({"dd", "if=/dev/null", "of=" + path, "conv=notrunc"}), "Read-only"));
  EXPECT_EQ(run({"ls", directory}).value_or("").find(file->name), std::string::npos);
}

// All its bytes are `letter`. It reports the offset of each read.
class LetterImage final : public MemoryImage {
 public:
  explicit LetterImage(char letter) : letter_(letter) {}
  std::string key() const override { return {letter_}; }
  std::string family() const override { return "letters"; }
  uint64_t size_bytes() const override { return kMiB; }
  StatusOr<std::vector<Extent>> DataExtents() const override { return std::vector<Extent>(); }
  Status Read(uint64_t offset, std::span<char> buffer) const override {
    std::fill(buffer.begin(), buffer.end(), letter_);
    return WriteAll(reads.write.get(), Cat(offset));
  }

  const Pipe reads = MakePipe().value();

 private:
  const char letter_;
};

TEST(MemoryFilesTest, WhatOneGuestMissedIsFetchedAheadForARelativeFromItsOwnImage) {
  ASSERT_OK_AND_ASSIGN(const auto files, MemoryFiles::Mount());
  const auto read_page_7 = [&](const std::shared_ptr<LetterImage>& image, const char* count) {
    const std::string path =
        Cat("/proc/", getpid(), "/fd/", files->directory(), "/", files->Publish(image)->name);
    return RunProgram({.argv = {"dd", "if=" + path, "bs=4", "skip=7168", count}}, After(30s))
        .value_or("failed");
  };
  EXPECT_EQ(read_page_7(std::make_shared<LetterImage>('a'), "count=1"), "aaaa");
  const auto relative = std::make_shared<LetterImage>('b');
  EXPECT_EQ(read_page_7(relative, "count=0"), "");
  const auto fetching = files->FetchAhead(*files->Publish(relative));
  std::string offset(5, ' ');
  ASSERT_OK(ReadExactly(relative->reads.read.get(), offset, After(30s)));
  EXPECT_EQ(offset, Cat(7 * kPageBytes));
  EXPECT_EQ(read_page_7(relative, "count=1"), "bbbb");
}

class StringDisk final : public Disk {
 public:
  Status Read(uint64_t offset, std::span<char> buffer) override {
    content.copy(buffer.data(), buffer.size(), offset);
    return OkStatus();
  }
  Status Write(uint64_t offset, std::string_view data) override {
    if (data == "no") return absl::ResourceExhaustedError("full");
    content.replace(offset, data.size(), data);
    return OkStatus();
  }
  void Discard(Extent extent) override {
    content.replace(extent.offset, extent.size, extent.size, '-');
  }
  std::string content = std::string(kMiB, '.');
};

TEST(NbdServerTest, BadRequestsFailAndAFailedWriteEndsTheVm) {
  ASSERT_OK_AND_ASSIGN(SocketPair sockets, MakeSocketPair(SOCK_STREAM));
  std::atomic<int> ends = 0;
  NbdServer server(std::move(sockets.theirs), kMiB, [&](const Status&) { ++ends; });
  ASSERT_OK(server.Start());
  server.Attach(std::make_shared<StringDisk>());
  const auto exchange = [&](const std::string& hex, size_t reply_bytes) {
    EXPECT_OK(WriteAll(sockets.ours.get(), absl::HexStringToBytes(hex)));
    std::string reply(reply_bytes, '\0');
    return ReadExactly(sockets.ours.get(), reply, After(30s)).ok() ? Hex(reply) : "closed";
  };
  const auto request = [](int command, uint64_t offset, uint32_t length) {
    return Cat("25609513", absl::Hex(command, absl::kZeroPad8), "00000000000000aa",
               absl::Hex(offset, absl::kZeroPad16), absl::Hex(length, absl::kZeroPad8));
  };
  const std::string ok = "674466980000000000000000000000aa";
  const std::string invalid = "674466980000001600000000000000aa";
  ASSERT_NE(exchange("0000000149484156454f50540000000700000006000000000000", 104), "closed");
  EXPECT_EQ(exchange(request(1, 7, 2) + Hex("hi"), 16), ok);
  EXPECT_EQ(exchange(request(0, 6, 4), 20), ok + Hex(".hi."));
  EXPECT_EQ(exchange(request(4, 8, 1), 16), ok);
  EXPECT_EQ(exchange(request(4, 0, 0xffffffff), 16), invalid);
  EXPECT_EQ(exchange(request(0, 6, 4), 20), ok + Hex(".h-."));
  EXPECT_EQ(exchange(request(0, kMiB - 1, 2), 16), invalid);
  EXPECT_EQ(exchange(request(1, ~uint64_t{0}, 2) + Hex("hi"), 16), invalid);
  EXPECT_EQ(ends, 0);
  EXPECT_NE(exchange(request(1, 0, 2) + Hex("no"), 16), ok);
  EXPECT_EQ(ends, 1);
  EXPECT_EQ(exchange(request(0, 0, 0x7fffffff), 16), "closed");
}

class QmpTest : public ::testing::Test {
 protected:
  void Say(std::string_view text) { ASSERT_OK(WriteAll(sockets_.theirs.get(), text)); }

  SocketPair sockets_ = MakeSocketPair(SOCK_STREAM).value();
  Qmp qmp_{std::move(sockets_.ours)};
};

TEST_F(QmpTest, MessagesMayComeSplitOrSeveralAtOnce) {
  Say("{\"QMP\": {}}\r\n{\"event\": \"STOP\"}\r\n{\"retu");
  EXPECT_TRUE(absl::IsDeadlineExceeded(qmp_.AwaitReply(Clock::now()).status()));
  Say("rn\": \"one\"}\r\n{\"error\": {\"desc\": \"no\\u001b\"}}\r\n{\"event\": \"RESUME\"}\r\n");
  EXPECT_EQ(qmp_.AwaitReply(Clock::now()).value_or(""), "one");
  EXPECT_TRUE(FailsWith(qmp_.AwaitReply(Clock::now()), "QEMU: no\\x1b"));
  EXPECT_OK(qmp_.AwaitEvent("RESUME", Clock::now()));
}

TEST_F(QmpTest, NonsenseAndEndlessLinesAreErrors) {
  Say("{\"error\": 5}\n[1]\n");
  EXPECT_TRUE(absl::IsAborted(qmp_.AwaitReply(Clock::now()).status()));
  EXPECT_TRUE(FailsWith(qmp_.AwaitReply(Clock::now()), "sent '[1]'"));
  Say(std::string(80 * kKiB, '['));
  EXPECT_TRUE(FailsWith(qmp_.AwaitReply(After(30s)), "floods"));
}

}  // namespace
}  // namespace snapvm::vmm
