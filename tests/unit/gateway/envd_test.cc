// The parsers behind E2B's file calls.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <tuple>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "clients/gateway/e2b/guest/accounts.h"
#include "clients/gateway/e2b/guest/byte_range.h"
#include "clients/gateway/e2b/guest/gzip.h"
#include "clients/gateway/e2b/guest/multipart.h"

namespace snapvm::gateway::envd {
namespace {

using ::testing::HasSubstr;
using Parts = std::vector<std::tuple<std::string, std::string, std::string>>;

ByteSource InPiecesOf(size_t size, const std::string& bytes) {
  return [=, at = std::make_shared<size_t>(0)]() -> StatusOr<std::string> {
    return bytes.substr(std::exchange(*at, std::min(*at + size, bytes.size())), size);
  };
}

StatusOr<std::string> Drain(const ByteSource& source) {
  for (std::string all;;) {
    ASSIGN_OR_RETURN(const std::string piece, source());
    if (piece.empty()) return all;
    EXPECT_LE(piece.size(), 128 * kKiB);
    all += piece;
  }
}

StatusOr<Parts> ReadForm(const std::string& form, size_t piece_bytes = 1000) {
  ASSIGN_OR_RETURN(auto reader, MultipartReader::Create(InPiecesOf(piece_bytes, form), "B"));
  for (Parts parts;;) {
    ASSIGN_OR_RETURN(const std::optional<FormPart> part, reader.NextPart());
    if (!part) return parts;
    ASSIGN_OR_RETURN(const std::string content, Drain([&] { return reader.Read(); }));
    parts.emplace_back(part->name, part->filename, content);
  }
}

TEST(MultipartTest, GivesTheSamePartsHoweverTheyArrive) {
  const std::string form =
      "preamble\r\n--B \r\ncontent-disposition: form-data; NAME=file; "
      R"(filename="a/b; \"c\" \\ \d")"
      "\r\nContent-Type: text/plain\r\n\r\n--B\r\n--Bx\r\n\r\n--B-\r\n"
      "\r\n--B\r\n\r\n"
      "\r\n--B--";
  const Parts wanted = {{"file", R"(a/b; "c" \ \d)", "--B\r\n--Bx\r\n\r\n--B-\r\n"}, {"", "", ""}};
  for (size_t size = 1; size <= form.size(); ++size)
    EXPECT_EQ(ReadForm(form, size).value(), wanted);
  for (size_t size = 0; size < form.size(); ++size)
    EXPECT_FALSE(ReadForm(form.substr(0, size)).ok());
}

TEST(MultipartTest, RefusesWhatItCouldMisread) {
  const auto refusal = [](const std::string& headers) {
    return std::string(ReadForm(Cat("--B\r\n", headers, "\r\n\r\n\r\n--B--")).status().message());
  };
  EXPECT_THAT(refusal("no colon"), HasSubstr("has no colon"));
  EXPECT_THAT(refusal("Content-Disposition: x; name=\"open"), HasSubstr("is malformed"));
  EXPECT_THAT(refusal("Content-Disposition: x; name=a; name=b"), HasSubstr("is malformed"));
  EXPECT_THAT(refusal("Content-Transfer-Encoding: base64"), HasSubstr("'base64'"));
  EXPECT_THAT(refusal("A: " + std::string(20'000, 'x')), HasSubstr("limit of 16384"));
  EXPECT_FALSE(MultipartReader::Create(InPiecesOf(1, ""), "").ok());
}

TEST(GzipTest, ExpandsInSmallPiecesAndJoinsMembers) {
  const std::string zeros(4 * kMiB, '\0');
  const std::string packed = Drain(Gzip(InPiecesOf(70'000, zeros))).value();
  const std::string empty = Drain(Gzip(InPiecesOf(1, ""))).value();
  EXPECT_LT(packed.size(), 64 * kKiB);
  EXPECT_TRUE(Drain(Gunzip(InPiecesOf(kMiB, packed + empty + packed))).value() == zeros + zeros);
}

TEST(GzipTest, RefusesAStreamThatIsCutShortOrDamaged) {
  std::string packed = Drain(Gzip(InPiecesOf(3, "some text"))).value();
  EXPECT_EQ(Drain(Gunzip(InPiecesOf(1, packed))).value(), "some text");
  for (size_t size = 0; size < packed.size(); ++size) {
    EXPECT_FALSE(Drain(Gunzip(InPiecesOf(5, packed.substr(0, size)))).ok()) << size;
  }
  EXPECT_FALSE(Drain(Gunzip(InPiecesOf(5, packed + "more"))).ok());
  packed[packed.size() - 5] ^= 1;
  EXPECT_FALSE(Drain(Gunzip(InPiecesOf(5, packed))).ok());
}

TEST(ByteRangeTest, StaysInTheFile) {
  const auto range = [](const char* header) {
    const std::optional<ByteRange> found = ParseByteRange(header, 10);
    return found ? Cat(found->offset, "+", found->size_bytes) : "all";
  };
  EXPECT_EQ(range("bytes=2-4"), "2+3");
  EXPECT_EQ(range("bytes=2-"), "2+8");
  EXPECT_EQ(range("bytes=0-18446744073709551615"), "0+10");
  EXPECT_EQ(range("bytes=-3"), "7+3");
  EXPECT_EQ(range("bytes=-30"), "0+10");
  EXPECT_EQ(range("bytes=10-"), "0+0");
  for (const char* other : {"bytes=4-2", "bytes=-", "bytes=0-1,3-4", "lines=1-2", "bytes=1"}) {
    EXPECT_EQ(range(other), "all") << other;
  }
}

TEST(AccountsTest, TakesTheFirstWellFormedLine) {
  constexpr char kPasswd[] = "#a:x:1:1\nbad\na:x:y:1\na:x:7:8::/srv/a/:sh\na:x:9:9\nb:x:7:7\n";
  const Account found = FindAccount(kPasswd, "a").value();
  EXPECT_EQ(Cat(found.uid, " ", found.gid, " ", found.home), "7 8 /srv/a");
  EXPECT_EQ(FindAccount(kPasswd, "9").value().home, "/");
  EXPECT_EQ(FindAccount(kPasswd, "root").value().uid, 0u);
  EXPECT_FALSE(FindAccount(kPasswd, "c"));
  EXPECT_EQ(NamesById(kPasswd), (std::map<uint32_t, std::string>{{7, "a"}, {9, "a"}}));
}

TEST(AccountsTest, PathsBeginAtHome) {
  const auto resolve = [](const char* path) { return JoinLexically("/h", FromHome(path).value()); };
  EXPECT_EQ(resolve(""), "/h");
  EXPECT_EQ(resolve("~"), "/h");
  EXPECT_EQ(resolve("~//a/./b/"), "/h/a/b");
  EXPECT_EQ(resolve("a/~"), "/h/a/~");
  EXPECT_EQ(resolve("../../../a"), "/a");
  EXPECT_FALSE(FromHome("~root").ok());
}

}  // namespace
}  // namespace snapvm::gateway::envd
