// The parts of a gateway that real guests seldom exercise. e2e/test_network.py has the whole.

#include <sys/socket.h>

#include <random>
#include <vector>

#include "base/text.h"
#include "server/net/connection_log.h"
#include "server/net/name_table.h"
#include "server/net/options.h"
#include "server/net/tcp.h"
#include "tests/support/testing.h"

namespace snapvm::server::net {
namespace {

using namespace std::chrono_literals;

// Plays a guest whose sequence numbers are about to wrap around.
class TcpTest : public ::testing::Test {
 protected:
  static constexpr uint32_t kFirstByte = UINT32_MAX - 2;
  static constexpr size_t kBufferBytes = 4096;

  struct Seen {
    uint32_t offset;
    uint32_t acknowledged;
    uint8_t flags;
    uint16_t window;
    std::string data;
  };

  void SetUp() override {
    stream_.Accept();
    first_byte_ = Drain().at(0).offset + 1;
    Give(0, "");
  }

  // Offsets count from the first byte of each direction.
  void Give(uint32_t offset, std::string_view data, uint32_t acknowledged = 0,
            uint16_t window = 60000, uint8_t flags = 0) {
    stream_.Receive({.sequence = kFirstByte + offset,
                     .acknowledged = first_byte_ + acknowledged,
                     .flags = static_cast<uint8_t>(flags | Segment::kAck),
                     .window = window,
                     .data = data});
  }

  std::vector<Seen> Drain() {
    stream_.Flush(now_);
    std::vector<Seen> seen;
    std::string frame(1 << 16, '\0');
    while (const size_t size = ReadSome(sockets_.theirs.get(), frame, Clock::now()).value_or(0)) {
      frame.replace(26, 4, frame.substr(30, 4));  // So that it reads as the guest's.
      const auto segment = std::get<Segment>(ParseFrame({frame.data(), size}));
      seen.push_back({segment.sequence - first_byte_, segment.acknowledged - kFirstByte,
                      segment.flags, segment.window, std::string(segment.data)});
    }
    return seen;
  }

  std::vector<Seen> TimeOut() {
    now_ = stream_.deadline();
    return Drain();
  }

  SocketPair sockets_ = MakeSocketPair(SOCK_SEQPACKET).value();
  Link link_{std::move(sockets_.ours)};
  TcpStream stream_{link_,
                    {.sequence = kFirstByte - 1, .flags = Segment::kSyn, .max_segment_bytes = 1000},
                    kBufferBytes};
  uint32_t first_byte_ = 0;
  Deadline now_;
};

TEST_F(TcpTest, TakesEachByteOnceAndInOrder) {
  Give(0, "ab");
  Give(4, "ef", 0, 60000, Segment::kFin);
  EXPECT_EQ(Drain().at(0).acknowledged, 2);
  EXPECT_FALSE(stream_.guest_finished());
  Give(1, "bcd");
  Give(0, "ab");
  Give(4, "ef", 0, 60000, Segment::kFin);
  EXPECT_EQ(stream_.received().view(), "abcdef");
  EXPECT_EQ(Drain().at(0).acknowledged, 7);
  EXPECT_TRUE(stream_.guest_finished());
}

TEST_F(TcpTest, KeepsNoMoreThanItsBufferAndSaysWhenThereIsRoom) {
  Give(0, std::string(2 * kBufferBytes, 'x'), 0, 60000, Segment::kFin);
  EXPECT_EQ(stream_.received().size(), kBufferBytes);
  EXPECT_FALSE(stream_.guest_finished());
  EXPECT_EQ(Drain().at(0).window, 0);
  stream_.received().Drop(kBufferBytes);
  EXPECT_EQ(Drain().at(0).window, kBufferBytes);
}

TEST_F(TcpTest, SendsAgainWhatWasLost) {
  stream_.Send(std::string(1000, 'a') + "rest");
  stream_.Finish();
  EXPECT_EQ(Drain().size(), 2);
  Give(0, "", 5000);  // It cannot have that.
  Give(0, "", 1000);
  EXPECT_TRUE(Drain().empty());
  const Seen again = TimeOut().at(0);
  EXPECT_EQ(again.offset, 1000);
  EXPECT_EQ(again.data, "rest");
  EXPECT_NE(again.flags & Segment::kFin, 0);
  Give(0, "", 1005, 60000, Segment::kFin);
  EXPECT_TRUE(stream_.closed());
}

TEST_F(TcpTest, WaitsForEverOnAFullWindowButNotOnSilence) {
  Give(0, "", 0, 0);
  stream_.Send("data");
  EXPECT_TRUE(Drain().empty());
  for (int i = 0; i < 100; ++i) {
    ASSERT_EQ(TimeOut().at(0).data, "");
    Give(0, "", 0, 0);
  }
  Give(0, "", 0, 3);
  EXPECT_EQ(Drain().at(0).data, "dat");
  const Deadline silent_since = now_;
  while (!stream_.broken() && now_ < silent_since + 5min) TimeOut();
  EXPECT_TRUE(stream_.broken());
}

TEST_F(TcpTest, KeepsBothStreamsWholeAndBoundedUnderRandomSegments) {
  std::mt19937 random(1);
  std::string text(1 << 20, '\0');
  for (char& c : text) c = static_cast<char>(random());
  const auto near = [&](uint32_t offset) -> uint32_t {
    return offset - std::min<uint32_t>(offset, random() % 600) + random() % 300;
  };
  uint32_t taken = 0;
  uint32_t queued = 0;
  uint32_t seen = 0;
  for (int i = 0; i < 2000; ++i) {
    const uint32_t offset = near(taken + stream_.received().size());
    Give(offset, text.substr(offset, random() % 500), i % 9 == 0 ? random() : near(seen),
         random() % 3000);
    const std::string_view received = stream_.received().view();
    ASSERT_LE(received.size(), kBufferBytes);
    ASSERT_EQ(received, text.substr(taken, received.size()));
    const size_t dropped = std::min<size_t>(received.size(), random() % 100);
    stream_.received().Drop(dropped);
    taken += dropped;

    ASSERT_LE(stream_.room(), kBufferBytes);
    const size_t more = std::min<size_t>(stream_.room(), random() % 500);
    stream_.Send(text.substr(queued, more));
    queued += more;
    for (const Seen& segment :
         i % 7 == 0 && stream_.deadline() != kNoDeadline ? TimeOut() : Drain()) {
      if (segment.data.empty()) continue;
      ASSERT_EQ(segment.data, text.substr(segment.offset, segment.data.size()));
      seen = std::max<uint32_t>(seen, segment.offset + segment.data.size());
    }
  }
  EXPECT_GT(taken, 10 * kBufferBytes);
  EXPECT_GT(seen, 10 * kBufferBytes);
}

TEST(NameTableTest, KeepsTheNamesInUseAndDoesNotHandOnAnAddress) {
  NameTable names;
  const uint32_t used = names.AddressOf("used.test");
  const uint32_t unused = names.AddressOf("unused.test");
  for (size_t i = 0; i < 2 * NameTable::kMaxNames; ++i) {
    names.AddressOf(Cat("n", i, ".test"));
    names.NameAt(used);
  }
  store::v1::GuestNetwork saved;
  names.Save(saved);
  EXPECT_EQ(saved.names_size(), NameTable::kMaxNames);
  NameTable restored;
  restored.Load(saved);
  restored.AddressOf("new.test");
  EXPECT_EQ(restored.NameAt(used), "used.test");
  EXPECT_EQ(restored.NameAt(unused), std::nullopt);
}

TEST(NameTableTest, LoadsNothingThatItCouldNotHaveSaved) {
  NameTable names;
  const uint32_t address = names.AddressOf("a.test");
  store::v1::GuestNetwork saved;
  names.Save(saved);
  for (const char* name : {"127.0.0.1", "*", "A.test", ""}) {
    saved.mutable_names(0)->set_name(name);
    NameTable restored;
    restored.Load(saved);
    EXPECT_EQ(restored.NameAt(address), std::nullopt) << name;
  }
}

v1::Connection To(const std::string& host) {
  v1::Connection connection;
  connection.set_host(host);
  return connection;
}

TEST(LedgerTest, LosesNothingToAFailedCommitOrToOneUnderWay) {
  int calls = 0;
  ConnectionLog log([&] { ++calls; });
  log.Refused(To("a.test"));
  log.Refused(To("a.test"));
  log.OfferPending();
  EXPECT_EQ(log.OfferPending().at(0).connection.repeats(), 1);
  log.Refused(To("a.test"));
  log.DropOffered();
  EXPECT_FALSE(log.CaughtUp());
  EXPECT_EQ(log.OfferPending().at(0).connection.repeats(), 0);
  log.DropOffered();
  EXPECT_TRUE(log.CaughtUp());
  EXPECT_EQ(calls, 1);
}

TEST(LedgerTest, CountsAFloodWithoutListingIt) {
  ConnectionLog log;
  log.SetOpenSteps({1});
  for (int i = 0; i < 2000; ++i) log.Refused(To(Cat(i, ".test")));
  const std::vector<ConnectionLog::Entry> entries = log.OfferPending();
  uint64_t total = 0;
  for (const ConnectionLog::Entry& entry : entries) total += 1 + entry.connection.repeats();
  EXPECT_EQ(total, 2000);
  EXPECT_LT(entries.size(), 700);
  const v1::NetworkUse use = log.UseOf(1).value_or(v1::NetworkUse());
  EXPECT_EQ(use.refused(), 2000);
  EXPECT_EQ(use.refusals_size(), 16);
}

TEST(LedgerTest, AdmitsNoConnectionThatItCouldNotRecord) {
  ConnectionLog log;
  for (int i = 0; i < 8192; ++i) log.Closed(To("a.test"));
  EXPECT_FALSE(log.Admit());
  log.OfferPending();
  log.DropOffered();
  EXPECT_TRUE(log.Admit());
}

TEST(LedgerTest, CountsAConnectionInEachStepThatItOverlaps) {
  ConnectionLog log;
  v1::Connection connection = To("a.test");
  log.Opened(connection);
  log.SetOpenSteps({1});
  log.Closed(connection);
  log.SetOpenSteps({1, 2});
  EXPECT_EQ(log.UseOf(1).value_or(v1::NetworkUse()).connections(), 1);
  EXPECT_FALSE(log.UseOf(2).has_value());
}

TEST(AllowanceTest, GivesABurstAndThenARate) {
  RateLimiter allowance(3, 2);
  const Deadline now = Clock::now();
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(allowance.Take(now));
  EXPECT_FALSE(allowance.Take(now + 499ms));
  EXPECT_TRUE(allowance.Take(now + 500ms));
  EXPECT_FALSE(allowance.Take(now + 500ms));
}

TEST(EgressOptionsTest, ReadsAddressesAsPeopleWriteThem) {
  EgressOptions options;
  for (const char* text : {" 192.0.2.1 ", "192.0.2.1:5353", "2001:DB8::1", "[2001:db8::1]:54"}) {
    EXPECT_OK(AddResolver(text, options));
  }
  EXPECT_EQ(options.resolvers, (std::vector<std::string>{"192.0.2.1:53", "192.0.2.1:5353",
                                                         "[2001:db8::1]:53", "[2001:db8::1]:54"}));
  EXPECT_OK(AddHost("Git.Test. = ::ffff:192.0.2.7\r", options));
  EXPECT_EQ(options.hosts["git.test"], std::vector<std::string>{"192.0.2.7"});
  for (const char* text : {"", "dns.test", "192.0.2.1:0", "192.0.2.1:65536", "192.0.2"}) {
    EXPECT_TRUE(FailsWith(AddResolver(text, options), "is not an address"));
  }
  for (const char* text : {"a.test", "=192.0.2.1", "a.test=b.test", "*.test=192.0.2.1"}) {
    EXPECT_TRUE(FailsWith(AddHost(text, options), "is not NAME=ADDRESS"));
  }
}

}  // namespace
}  // namespace snapvm::server::net
