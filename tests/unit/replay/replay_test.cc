#include "clients/cli/replay/screen_filter.h"
#include "server/records/payload.h"
#include "server/replay/ignore_rules.h"
#include "server/replay/output_check.h"
#include "server/replay/scratch_store.h"
#include "tests/support/test_store.h"

namespace snapvm::server {
namespace {

using Strings = std::vector<std::string>;

// The same however the bytes are split, but for where colours are switched on and off.
std::string Filtered(std::string_view bytes, bool color = false) {
  cli::ScreenFilter whole(color);
  std::string text = whole.Take(bytes);
  text += whole.Finish();
  if (color) return text;
  cli::ScreenFilter split(color);
  std::string bytewise;
  for (const char& byte : bytes) bytewise += split.Take({&byte, 1});
  EXPECT_EQ(bytewise + split.Finish(), text);
  return text;
}

TEST(ScreenFilterTest, NothingActsAndNoTextIsHidden) {
  EXPECT_EQ(Filtered("a\x1b[2J\x1b[?1049h\x1b[6n\x1b[31mb\r\n"), "ab\n");
  EXPECT_EQ(Filtered("\x1b]52;c;eA==\a\x1b"
                     "c"),
            "\\x1b]52;c;eA==\\x07\\x1bc");
  EXPECT_EQ(Filtered("\rrm -rf\rls\b\t\n"), "rm -rf\nls\\x08\t\n");
  EXPECT_EQ(Filtered("\xc2\x9b"
                     "2J\xff🚀\xf0\x9f"),
            "\\xc2\\x9b2J\\xff🚀\\xf0\\x9f");
  EXPECT_EQ(Filtered("\x1b[1\n\x1b["), "\\x1b[1\n\\x1b[");
  const std::string endless(100, '1');
  EXPECT_EQ(Filtered("\x1b[" + endless + "m"), "\\x1b[" + endless + "m");
}

TEST(ScreenFilterTest, ColoursPassAndEndWithTheLine) {
  EXPECT_EQ(Filtered("\x1b[31ma\nb\x1b[mc", true), "\x1b[31ma\x1b[0m\n\x1b[31mb\x1b[0mc");
  EXPECT_EQ(Filtered("\x1b[1ma\x1b(B\x1b[mb\x1b(0", true), "\x1b[1ma\x1b[0mb\\x1b(0");
  EXPECT_EQ(Filtered("\x1b[8;38;5;8;5ma", true), "\x1b[38;5;8ma\x1b[0m");
  EXPECT_EQ(Filtered("\x1b[>4;2m\x1b[38;2;1m\x1b[38;9;8ma", true), "a");
}

IgnoreRules NoiseOf(const Strings& paths, const Strings& expressions) {
  v1::ReplayRequest request;
  for (const std::string& path : paths) request.add_ignore_paths(path);
  for (const std::string& expression : expressions) request.add_ignore_output(expression);
  return IgnoreRules::Of(request).value();
}

TEST(NoiseTest, APathPatternCoversWhatIsUnderItAndFloatsUnlessAnchored) {
  const IgnoreRules ignore_rules = NoiseOf({"/var/log/", "*.pyc", ".git/index", "./out"}, {});
  for (const char* path : {"/var/log", "/var/log/a/b", "/a.pyc", "/x/.git/index", "/src/out/a"}) {
    EXPECT_TRUE(ignore_rules.CoversPath(path)) << path;
  }
  for (const char* path : {"/", "/var", "/var/logs", "/x/var/log", "/a.pyc2", "/x.git/index"}) {
    EXPECT_FALSE(ignore_rules.CoversPath(path)) << path;
  }
  EXPECT_TRUE(NoiseOf({"/"}, {}).CoversPath("/etc"));
}

TEST(NoiseTest, CostlyOrTooManyExpressionsAreRefused) {
  v1::ReplayRequest request;
  request.add_ignore_output("((\\pL{100}){10})");
  EXPECT_TRUE(FailsWith(IgnoreRules::Of(request), "too large"));
  for (int i = 0; i < 64; ++i) request.add_ignore_output("a");
  EXPECT_TRUE(FailsWith(IgnoreRules::Of(request), "the limit is 64"));
}

class OutputCheckTest : public WithStore {
 protected:
  // A piece that begins with '!' is of standard error.
  static v1::Output Piece(std::string text, uint64_t offset) {
    v1::Output piece;
    piece.set_stream(text.starts_with('!') ? v1::Output::STDERR : v1::Output::STDOUT);
    piece.set_offset(offset);
    piece.set_data(std::move(text));
    return piece;
  }

  std::string Difference(const Strings& recorded, const Strings& replayed,
                         const Strings& expressions = {}, std::optional<uint64_t> limit = {}) {
    OutputLog log(kMiB, {});
    for (const std::string& text : recorded) log.Append(Piece(text, log.end()));
    const IgnoreRules ignore_rules = NoiseOf({}, expressions);
    OutputCheck check(volumes_, OutputLog(kMiB, log.Record(volumes_).value()), limit, ignore_rules);
    for (const std::string& text : replayed) check.Take(Piece(text, 0));
    v1::StepReplay replay;
    EXPECT_OK(check.Finish(replay));
    if (replay.outputs().empty()) return "";
    const v1::StepReplay::OutputDifference& first = replay.outputs(0);
    return Cat(first.line(), ":", first.recorded(), "|", first.replayed());
  }
};

TEST_F(OutputCheckTest, PiecesAndTheOrderAmongStreamsDoNotCount) {
  EXPECT_EQ(Difference({"a\nb", "!e\n", "c"}, {"!e\n", "a", "\nbc"}), "");
  EXPECT_EQ(Difference({"a\n", "!e\n"}, {"a\n"}), "1:!e\n|");
}

TEST_F(OutputCheckTest, TheFirstLineThatDiffersIsNamed) {
  EXPECT_EQ(Difference({"a\nb\nc\n"}, {"a\nx\ny\n"}), "2:b\n|x\n");
  EXPECT_EQ(Difference({"a\n"}, {"a\nb"}), "2:|b");
  EXPECT_EQ(Difference({"a\nb"}, {"a\n"}), "2:b|");
  EXPECT_EQ(Difference({"a\n"}, {"a"}), "1:a\n|a");
  const std::string start(40'000, 'x');
  EXPECT_TRUE(Difference({start + "a"}, {start + "b"}).ends_with("xxb"));
}

TEST_F(OutputCheckTest, IgnoredTextAndWholeIgnoredLinesDoNotCount) {
  const Strings ignore_rules = {"[0-9]+s$", "^wait.*"};
  EXPECT_EQ(Difference({"wait\nin 5s\r\n\n"}, {"wait\nwait 2\nin 12s\r\n\nwait"}, ignore_rules),
            "");
  EXPECT_EQ(Difference({"wait\nok in 5s\n"}, {"bad in 5s\n"}, ignore_rules),
            "2:ok in \n|bad in \n");
  EXPECT_EQ(Difference({"\n"}, {}, ignore_rules), "1:\n|");
}

TEST_F(OutputCheckTest, WithALimitTheCopyMustPrintAtLeastThat) {
  EXPECT_EQ(Difference({"a\nb", "c\n"}, {"a\nbx\nmore\n"}, {}, 3), "");
  EXPECT_EQ(Difference({"a\nb", "c\n"}, {"a\n"}, {}, 3), "2:b|");
}

class PayloadTest : public WithStore {
 protected:
  store::v1::StepInput Write(const std::string& content, uint64_t cap_bytes) {
    PayloadWriter writer(volumes_, cap_bytes);
    guest::v1::Input piece;
    for (size_t at = 0; at < content.size(); at += 999'983) {
      piece.set_data(content.substr(at, 999'983));
      writer.Add(piece);
    }
    return writer.Finish();
  }

  StatusOr<std::string> Read(const store::v1::Blob& blob, bool tree) {
    std::string content;
    RETURN_IF_ERROR(ReadPayload(volumes_, blob, tree, [&](const guest::v1::Input& piece) {
      content += tree ? piece.tree().SerializeAsString() : piece.data();
      return OkStatus();
    }));
    return content;
  }
};

TEST_F(PayloadTest, AFileComesBackUpToTheCap) {
  for (const size_t size : {size_t{0}, size_t{10}, 4 * kMiB, 4 * kMiB + 1, 9 * kMiB}) {
    const std::string content = RandomBytes(size);
    const store::v1::StepInput input = Write(content, 5 * kMiB);
    EXPECT_TRUE(Read(input.payload(), false).value() == content.substr(0, 5 * kMiB)) << size;
    EXPECT_EQ(input.dropped_bytes(), size - std::min(size, 5 * kMiB));
  }
}

TEST_F(PayloadTest, ATreeComesBackAndACutOneIsRefused) {
  guest::v1::Input piece;
  piece.mutable_tree()->add_items()->set_data(RandomBytes(5000));
  const auto write_twice = [&](uint64_t cap_bytes) {
    PayloadWriter writer(volumes_, cap_bytes);
    writer.Add(piece);
    writer.Add(piece);
    return writer.Finish().payload();
  };
  const std::string chunk = piece.tree().SerializeAsString();
  EXPECT_TRUE(Read(write_twice(kMiB), true).value() == chunk + chunk);
  EXPECT_TRUE(FailsWith(Read(write_twice(6000), true), "malformed"));
}

using ScratchStoreTest = WithStore;

TEST_F(ScratchStoreTest, ItReadsThroughAndWritesNothingThrough) {
  const std::string old_content = RandomBytes(10'000);
  const std::string new_content = RandomBytes(10'000);
  ASSERT_OK_AND_ASSIGN(const auto old_blob, snapshot::WriteBlob(volumes_, old_content));
  ASSERT_OK_AND_ASSIGN(const auto scratch, MakeScratchStore(*store_, directory_.path()));
  snapshot::Volumes layer(*scratch, 0);
  ASSERT_OK_AND_ASSIGN(const auto new_blob, snapshot::WriteBlob(layer, new_content));
  EXPECT_TRUE(snapshot::ReadBlob(layer, old_blob).value() == old_content);
  EXPECT_TRUE(snapshot::ReadBlob(layer, new_blob).value() == new_content);
  EXPECT_FALSE(snapshot::ReadBlob(volumes_, new_blob).ok());
}

}  // namespace
}  // namespace snapvm::server
