#include <fcntl.h>

#include <csignal>
#include <thread>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "tests/support/testing.h"

namespace snapvm {
namespace {

using namespace std::chrono_literals;

TEST(Units, SizesReadAsPeopleWriteThem) {
  for (const char* text : {"512M", "512MiB", "512 mb", " 512m\r\n", "0.5G", "524288k"}) {
    EXPECT_EQ(ParseSize(text).value_or(0), 512 * kMiB) << text;
  }
  EXPECT_EQ(ParseSize("4096").value_or(0), 4096);
}

TEST(Units, WhatIsNoSizeIsRefusedByName) {
  for (const char* text : {"", "M", "-1G", "1,5G", "1x", "1G2", "1e9", "1.2.3"}) {
    EXPECT_TRUE(FailsWith(ParseSize(text), Quoted(text) + " is not a size"));
  }
  EXPECT_TRUE(FailsWith(ParseSize("99999999999T"), "too large"));
}

TEST(Units, TimesReadAsPeopleWriteThem) {
  for (const char* text : {"1h30m", "90m", "5400", "1.5H", "1h 30min"}) {
    EXPECT_EQ(ParseDuration(text).value_or(0s), 90min) << text;
  }
  for (const char* text : {"", "h", "1h30", "-5s", "5 parsecs"}) {
    EXPECT_TRUE(FailsWith(ParseDuration(text), "is not a time")) << text;
  }
  EXPECT_TRUE(FailsWith(ParseDuration("99999d"), "ten years"));
}

TEST(Units, FormatsAreShort) {
  EXPECT_EQ(FormatSize(1536 * kMiB), "1.5 GiB");
  EXPECT_EQ(FormatSize(17), "17 B");
  EXPECT_EQ(FormatDuration(4200us), "4.2ms");
  EXPECT_EQ(FormatDuration(90min), "1h30m");
}

TEST(Text, PrintableKeepsTextAndEscapesWhatCouldAct) {
  EXPECT_EQ(Printable("naïve 😀"), "naïve 😀");
  EXPECT_EQ(Printable("a\nb\x1b[2J"), "a\\nb\\x1b[2J");
  EXPECT_EQ(Printable("\xc2\x9b"), "\\xc2\\x9b");           // A control sequence introducer.
  EXPECT_EQ(Printable("\xc0\xaf"), "\\xc0\\xaf");           // An overlong slash.
  EXPECT_EQ(Printable("\xed\xa0\x80"), "\\xed\\xa0\\x80");  // Half a surrogate pair.
  EXPECT_EQ(Printable("ab😀cd", 3), "ab😀...");
}

TEST(Process, AChildGetsOnlyTheDescriptorsThatItIsGiven) {
  const Fd inheritable(open("/dev/null", O_RDONLY));
  ASSERT_OK_AND_ASSIGN(const std::string listing,
                       RunProgram({.argv = {"sh", "-c", "ls /proc/$$/fd; :"}}, After(30s)));
  EXPECT_EQ(listing, "0\n1\n2\n");
}

TEST(Process, AFailureQuotesStandardError) {
  EXPECT_TRUE(FailsWith(RunProgram({.argv = {"sh", "-c", "echo oh no >&2; exit 3"}}, After(30s)),
                        "status 3: oh no"));
  EXPECT_TRUE(FailsWith(RunProgram({.argv = {"no-such-program"}}, After(30s)), "not installed"));
  EXPECT_TRUE(FailsWith(RunProgram({.argv = {"sleep", "60"}}, After(50ms)), "timed out"));
}

TEST(Process, AChildDiesWithTheThreadThatSpawnedIt) {
  std::optional<StatusOr<Child>> child;
  std::thread([&] { child.emplace(Child::Spawn({.argv = {"sleep", "60"}})); }).join();
  ASSERT_OK(*child);
  EXPECT_EQ((*child)->Wait(After(30s)).value_or(-1), 128 + SIGKILL);
}

}  // namespace
}  // namespace snapvm
