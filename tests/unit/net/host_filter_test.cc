#include "server/net/host_filter.h"

#include <random>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "server/net/address.h"
#include "server/net/bytes.h"
#include "server/net/dns.h"
#include "server/net/packet.h"
#include "tests/support/testing.h"

namespace snapvm::server::net {
namespace {

using namespace std::string_literals;

constexpr uint16_t kAnyPort = 8000;
constexpr char kGet[] = "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n";
constexpr char kWrongGet[] = "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n";

// A connection to a.test, whose bytes arrive in pieces of one size.
class Talk {
 public:
  explicit Talk(size_t piece_bytes, uint16_t port = kAnyPort)
      : piece_bytes_(piece_bytes), filter_(MakeHostFilter(port, [](std::string_view host) {
          return CanonicalName(host) == "a.test" ? OkStatus() : absl::PermissionDeniedError("name");
        })) {}

  Status Guest(std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += piece_bytes_) {
      RETURN_IF_ERROR(filter_->FromGuest(bytes.substr(at, piece_bytes_), passed_));
    }
    return OkStatus();
  }

  void Server(std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += piece_bytes_) {
      filter_->FromServer(bytes.substr(at, piece_bytes_));
    }
  }

  const std::string& passed() const { return passed_; }

 private:
  const size_t piece_bytes_;
  const std::unique_ptr<HostFilter> filter_;
  std::string passed_;
};

std::string Counted(size_t width, const std::string& content) {
  std::string bytes;
  PutNumber(bytes, width, content.size());
  return bytes + content;
}

std::string NameExtension(const std::string& name) {
  return "\0\0"s + Counted(2, Counted(2, '\0' + Counted(2, name)));
}

std::string Hello(const std::string& extensions, size_t record_bytes = 16384) {
  const std::string message =
      '\1' + Counted(3, "\3\3" + std::string(32, 'r') + Counted(1, "") + Counted(2, "\x13\1") +
                            Counted(1, "\0"s) + Counted(2, "\0\x17\0\0"s + extensions));
  std::string records;
  for (size_t at = 0; at < message.size(); at += record_bytes) {
    records += "\x16\3\1" + Counted(2, message.substr(at, record_bytes));
  }
  return records;
}

std::string ServerHello(const std::string& random) {
  return "\x16\3\3" + Counted(2, '\2' + Counted(3, "\3\3" + random + "rest"));
}

class ScreenTest : public ::testing::TestWithParam<size_t> {};
INSTANTIATE_TEST_SUITE_P(InPieces, ScreenTest, ::testing::Values(1, 7, 1 << 20));

TEST_P(ScreenTest, PassesRequestsForItsNameUnchanged) {
  const std::string requests =
      Cat("\r\n", kGet, "PROPFIND http://A.test.:8000/x HTTP/1.0\r\nhOST:\tA.TEST:8000 \r\n\r\n",
          "POST / HTTP/1.1\r\nHost: a.test\r\nContent-Length: 32\r\n\r\n", kWrongGet,
          "PUT / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: Chunked\r\n\r\n20;x=y\r\n",
          kWrongGet, "\r\n0\r\nSum: 1\r\n\r\n", kGet);
  for (const uint16_t port : {uint16_t{80}, kAnyPort}) {
    Talk talk(GetParam(), port);
    EXPECT_OK(talk.Guest(requests));
    EXPECT_EQ(talk.passed(), requests);
    EXPECT_TRUE(absl::IsPermissionDenied(talk.Guest(kWrongGet)));
    EXPECT_EQ(talk.passed(), requests);
  }
}

TEST_P(ScreenTest, GivesBareLineFeedsTheirReturns) {
  Talk talk(GetParam());
  EXPECT_OK(talk.Guest("GET / HTTP/1.1\nHost: a.test\n\n"));
  EXPECT_EQ(talk.passed(), kGet);
}

TEST_P(ScreenTest, RefusesRequestsThatCouldReachAnotherName) {
  const std::string post = "POST / HTTP/1.1\r\nHost: a.test\r\n";
  const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";
  for (const std::string& request : std::vector<std::string>{
           kWrongGet,
           "\r\n\r\nget / HTTP/1.1\r\nHost: b.test\r\n\r\n",
           " GET / HTTP/1.1\r\nHost: a.test\r\n\r\n",
           "GET\t/\thttp/1.1\r\nHost: a.test\r\n\r\n",
           "GET / HTTP/1.0\r\n\r\n",
           "GET http://b.test/\r\n\r\n",
           "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
           "GET http://a.test:1@b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
           "GET @b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
           "CONNECT a.test:22 HTTP/1.1\r\nHost: a.test\r\n\r\n",
           "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
           post + "Host: b.test\r\n\r\n",
           post + "Host : b.test\r\n\r\n",
           post + "X: y\r\n Host: b.test\r\n\r\n",
           post + "X: y\rHost: b.test\r\n\r\n",
           post + "Content-Length: 1\r\nContent-Length: 40\r\n\r\n",
           post + "Content-Length: +40\r\n\r\n",
           post + "Content-Length: 18446744073709551615\r\n\r\n",
           post + "Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n",
           post + "Transfer-Encoding: xchunked\r\n\r\n",
           "POST / HTTP/1.0\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n",
           chunked + "0x5\r\n",
           chunked + "5;\nabcde\r\n",
           chunked + "1\r\nab\r\n",
           chunked + "0\r\nHost: b.test\r\n\r\n",
           post + "X: " + std::string(70'000, 'x'),
       }) {
    Talk talk(GetParam());
    EXPECT_FALSE(talk.Guest(request).ok()) << Quoted(request);
    EXPECT_EQ(talk.passed().find("Host: b"), std::string::npos) << Quoted(request);
  }
}

TEST_P(ScreenTest, StopsReadingOnlyWhenTheServerAcceptsAnUpgrade) {
  const std::string upgrade = "GET / HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\n\r\n";
  const std::string accepted = "HTTP/1.1 101 Switching Protocols\r\n\r\n";
  const std::string page =
      Cat("HTTP/1.1 200 OK\r\nContent-Length: ", accepted.size(), "\r\n\r\n", accepted);
  const std::pair<std::string, bool> cases[] = {
      {"", false}, {page, false}, {page + page, false}, {accepted, false}, {page + accepted, true}};
  for (const auto& [answers, upgraded] : cases) {
    Talk talk(GetParam());
    ASSERT_OK(talk.Guest(kGet + upgrade));
    talk.Server(answers);
    EXPECT_EQ(talk.Guest(kWrongGet).ok(), upgraded) << Quoted(answers);
  }
}

TEST_P(ScreenTest, DoesNotTakeAPageForTheAcceptanceOfAnUpgrade) {
  const std::string offer = " / HTTP/1.1\r\nHost: a.test\r\nUpgrade: websocket\r\n\r\n";
  const std::string page = "HTTP/1.1 204 No Content\r\n\r\nHTTP/1.1 101 Switching\r\n\r\n";
  const auto head = [](size_t length) {
    return Cat("HTTP/1.1 200 OK\r\nContent-Length: ", length, "\r\n\r\n");
  };
  for (const char* method : {"HEAD", "head"}) {
    Talk talk(GetParam());
    ASSERT_OK(talk.Guest(Cat(method, offer, kGet, "GET", offer)));
    // The first answer has no body, and states a length that would skip to the page.
    talk.Server(Cat(head(head(page.size()).size()), head(page.size()), page));
    EXPECT_FALSE(talk.Guest(kWrongGet).ok()) << method;
  }
}

TEST_P(ScreenTest, TakesOutAnOfferOfHttp2) {
  Talk talk(GetParam());
  ASSERT_OK(talk.Guest("GET / HTTP/1.1\r\nUpgrade: h2c\r\nHost: a.test\r\n\r\n"));
  EXPECT_EQ(talk.passed(), kGet);
  talk.Server("HTTP/1.1 101 Switching Protocols\r\n\r\n");
  EXPECT_FALSE(talk.Guest(kWrongGet).ok());
}

TEST_P(ScreenTest, ReadsTheServerNameOfAHelloInAnyNumberOfRecords) {
  for (const size_t record_bytes : {1, 50, 16384}) {
    const std::string hello = Hello(NameExtension("A.test"), record_bytes);
    Talk talk(GetParam());
    EXPECT_OK(talk.Guest(hello));
    EXPECT_EQ(talk.passed(), hello);

    Talk wrong(GetParam(), 443);
    EXPECT_TRUE(
        absl::IsPermissionDenied(wrong.Guest(Hello(NameExtension("b.test"), record_bytes))));
    EXPECT_EQ(wrong.passed(), "");
  }
}

TEST_P(ScreenTest, RefusesAHelloThatDoesNotClearlyGiveItsName) {
  const std::string right = NameExtension("a.test");
  const std::string wrong = NameExtension("b.test");
  for (const std::string& hello :
       {Hello(""), Hello(right + wrong), Hello(right + "\0"s), Hello(NameExtension("a.test\0b"s)),
        "\x15\3\1\0\2\1\0"s + Hello(wrong), "\x16\0"s + Hello(wrong).substr(2),
        Hello(right) + Hello(wrong)}) {
    EXPECT_FALSE(Talk(GetParam()).Guest(hello).ok()) << Quoted(hello);
  }
}

TEST_P(ScreenTest, ReadsASecondHelloIfTheServerAsksForOne) {
  const std::string retry = ServerHello(
      "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
      "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c");
  const std::string hello = Hello(NameExtension("a.test"));
  const std::string change_of_cipher = "\x14\3\3\0\1\1"s;
  const std::string encrypted = "\x16\3\3\0\2??"s;
  for (const std::string name : {"a.test", "b.test"}) {
    Talk talk(GetParam());
    ASSERT_OK(talk.Guest(hello));
    talk.Server(retry);
    EXPECT_EQ(talk.Guest(Cat(change_of_cipher, Hello(NameExtension(name)), encrypted)).ok(),
              name == "a.test");
  }
  Talk talk(GetParam());
  ASSERT_OK(talk.Guest(hello));
  talk.Server(ServerHello(std::string(32, 's')));
  EXPECT_OK(talk.Guest(encrypted));
  EXPECT_EQ(talk.passed(), hello + encrypted);
}

TEST_P(ScreenTest, HoldsBackNothingOfOtherProtocols) {
  for (const std::string& bytes :
       {"PING"s, "GET key\r\n"s, "say hello"s, "\0\0\0\x08\x04\xd2\x16\x2f"s, "\x16"s}) {
    Talk talk(GetParam());
    EXPECT_OK(talk.Guest(bytes));
    EXPECT_EQ(talk.passed(), bytes);
  }
  Talk greeted(GetParam());
  greeted.Server("220 ready\r\n");
  EXPECT_OK(greeted.Guest("GET /file\r\n"));
}

TEST_P(ScreenTest, LetsOnlySshJoinTlsAndHttpOnTheirPorts) {
  Talk ssh(GetParam(), 443);
  EXPECT_OK(ssh.Guest("SSH-2.0-OpenSSH_9.2 Debian\r\n\0\1"s));
  EXPECT_EQ(ssh.passed().size(), 30);
  EXPECT_TRUE(FailsWith(Talk(GetParam(), 443).Guest("\x80\x2e\1\3\1"), "only by TLS, HTTP or SSH"));
  EXPECT_FALSE(Talk(GetParam(), 80).Guest("SSH-( / HTTP/1.1\r\nHost: b.test\r\n\r\n").ok());
}

TEST_P(ScreenTest, ReadsOnAtThosePortsThoughTheServerSpeaksFirst) {
  Talk ssh(GetParam(), 443);
  ssh.Server("SSH-2.0-server\r\n");
  EXPECT_OK(ssh.Guest("SSH-2.0-client\r\n"));
  EXPECT_EQ(ssh.passed(), "SSH-2.0-client\r\n");

  Talk web(GetParam(), 80);
  web.Server("\0\0\0\4\0\0\0\0\0"s);
  EXPECT_TRUE(FailsWith(web.Guest("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"), "HTTP/2"));
}

TEST(ParsersTest, SurviveDamagedInput) {
  const std::string query = "id\1\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1"s;
  std::string syn = SegmentHeaders({.flags = Segment::kSyn, .max_segment_bytes = 1460});
  syn.replace(26, 4, syn.substr(30, 4));  // From the guest.
  ASSERT_TRUE(std::holds_alternative<Segment>(ParseFrame(syn)));
  std::mt19937 random(1);
  for (std::string bytes : {query, syn, ArpReply(), Hello(NameExtension("a.test")), Cat(kGet)}) {
    const std::string whole = bytes;
    for (int i = 0; i < 2000; ++i, bytes = whole) {
      for (int j = 0; j < 3; ++j) bytes[random() % bytes.size()] = static_cast<char>(random());
      if (i % 4 == 0) bytes.resize(random() % bytes.size());
      const Packet packet = ParseFrame(bytes);
      if (const auto* segment = std::get_if<Segment>(&packet)) {
        EXPECT_LE(segment->data.size() + 54, bytes.size());
      }
      if (const auto parsed = ParseQuery(bytes)) {
        EXPECT_LE(NoSuchName(*parsed).size(), bytes.size());
      }
      Talk talk(5, 80);
      talk.Guest(bytes).IgnoreError();
      talk.Server(bytes);
      if (!talk.passed().empty()) {
        EXPECT_NE(absl::AsciiStrToLower(talk.passed()).find("a.test"), std::string::npos);
      }
    }
  }
}

}  // namespace
}  // namespace snapvm::server::net
