// What a preview lets through, and how long it waits for a guest.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <condition_variable>
#include <deque>
#include <thread>

#include "base/text.h"
#include "clients/gateway/errors.h"
#include "clients/gateway/preview/answer_reader.h"
#include "clients/gateway/preview/browser.h"
#include "clients/gateway/preview/cookies.h"
#include "clients/gateway/preview/fields.h"
#include "clients/gateway/preview/relay.h"
#include "snapvm/v1/port.pb.h"

namespace snapvm::gateway::preview {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;
using testing::StartsWith;

const Visit kVisit{{"id", 3000}, true, "https://3000-id.example.net"};

// A guest that says its lines, each after `delay`, and then nothing.
class ScriptedGuest final : public sdk::Call {
 public:
  explicit ScriptedGuest(std::deque<std::string> lines, Duration delay = {}, bool reads = true)
      : lines_(std::move(lines)), delay_(delay), reads_(reads) {}

  bool Write(const sdk::Message& message, bool, Deadline deadline) override {
    if (!reads_) {
      WaitForCancel(deadline);
      Cancel();
    }
    received += static_cast<const v1::ConnectRequest&>(message).data();
    return reads_;
  }
  bool CloseWrite(Deadline) override { return true; }

  // An empty line ends its direction.
  StatusOr<bool> Read(sdk::Message& message, Deadline deadline) override {
    if (WaitForCancel(lines_.empty() ? deadline : After(delay_)) || lines_.empty()) {
      return absl::CancelledError("cancelled");
    }
    auto& response = static_cast<v1::ConnectResponse&>(message);
    lines_.front().empty() ? response.set_end(true) : response.set_data(lines_.front());
    lines_.pop_front();
    return true;
  }

  void Cancel() override {
    const MutexLock lock(mutex_);
    cancelled_ = true;
    changed_.notify_all();
  }

  std::string received;

 private:
  bool WaitForCancel(Deadline deadline) {
    MutexLock lock(mutex_);
    return changed_.wait_until(
        lock, deadline, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return cancelled_; });
  }

  std::deque<std::string> lines_;
  const Duration delay_;
  const bool reads_;
  Mutex mutex_;
  std::condition_variable changed_;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
};

struct Relayed {
  Status status;
  std::string answer;
};

constexpr char kGet[] = "GET / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n";
constexpr RelayLimits kShortLimits{.answer = 200ms, .silence = 200ms, .closing = 10ms};

Relayed RelayOnce(const std::string& request, ScriptedGuest& guest,
                  const RelayLimits& limits = {.closing = 10ms}) {
  int ends[2];
  SNAPVM_CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
  Fd visitor(ends[0]);
  SNAPVM_CHECK(WriteAll(visitor.get(), request).ok());
  Relayed relayed;
  std::jthread server([&] {
    Connection connection(Socket::Create(Fd(ends[1]), std::nullopt).value());
    Exchange::ServeAll(
        connection, [&](Exchange& http) { relayed.status = Relay(kVisit, http, guest, limits); });
  });
  std::string buffer(4096, '\0');
  while (const size_t got = ReadSome(visitor.get(), buffer, After(30s)).value_or(0)) {
    relayed.answer.append(buffer, 0, got);
  }
  visitor = Fd();
  server.join();
  return relayed;
}

Relayed RelayAnswer(const std::string& answer, const std::string& request = kGet) {
  ScriptedGuest guest({answer, ""});
  return RelayOnce(request, guest);
}

TEST(PreviewRelay, FramesAnAnswerAnewAndDropsWhatFollowsIt) {
  EXPECT_EQ(RelayAnswer("HTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\n"
                        "HTTP/1.1 200 <b>\r\nTransfer-Encoding: chunked\r\nKeep-Alive: 5\r\n"
                        "Connection: X-Hop\r\nX-Hop: 1\r\nX-Kept: 1\r\n\r\n"
                        "1;ext\r\na\r\n1\r\nb\r\n0\r\nSet-Cookie: late=1\r\n\r\n"
                        "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
                .answer,
            "HTTP/1.1 200 OK\r\nX-Kept: 1\r\nTransfer-Encoding: chunked\r\n"
            "Connection: close\r\n\r\n2\r\nab\r\n0\r\n\r\n");
}

TEST(PreviewRelay, SendsNoBodyWhereHttpAllowsNone) {
  const std::string head = "HEAD / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n";
  EXPECT_EQ(RelayAnswer("HTTP/1.1 200 OK\r\n\r\nbody", head).answer,
            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n");
  for (const char* status : {"204", "304"}) {
    EXPECT_THAT(RelayAnswer(Cat("HTTP/1.1 ", status, " X\r\nContent-Length: 4\r\n\r\nbody")).answer,
                EndsWith("\r\nConnection: close\r\n\r\n"));
  }
}

TEST(PreviewRelay, RefusesAnAnswerThatCouldBeReadInTwoWays) {
  std::string hints;
  for (int i = 0; i <= kMaxInterimAnswers; ++i) hints += "HTTP/1.1 100 Continue\r\n\r\n";
  for (const std::string& answer : std::vector<std::string>{
           "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
           "HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
           "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
           "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n",
           "HTTP/1.1 200 OK\r\nContent-Length : 0\r\n\r\n",
           "HTTP/1.1 200 OK\r\nA: b\nSet-Cookie: snapvm_preview=x\r\n\r\n",
           "HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
           "HTTP/1.1 099 Low\r\n\r\n", "SSH-2.0-server\r\n", "",
           "HTTP/1.1 200 OK\r\nA: " + std::string(kMaxHeadBytes, 'a') + "\r\n\r\n",
           hints + "HTTP/1.1 200 OK\r\n\r\n"}) {
    const Relayed relayed = RelayAnswer(answer);
    EXPECT_EQ(HttpStatusOf(relayed.status), 502) << Printable(answer, 100);
    EXPECT_EQ(relayed.answer, "");
  }
}

TEST(PreviewRelay, FramesAChunkedRequestAnew) {
  ScriptedGuest guest({"HTTP/1.1 204 Done\r\n\r\n", ""});
  RelayOnce(
      "PUT / HTTP/1.1\r\nHost: h\r\nConnection: close, Transfer-Encoding\r\n"
      "Transfer-Encoding: chunked\r\n\r\n02;x\r\nab\r\n0\r\nCookie: snapvm_preview=x\r\n\r\n",
      guest);
  EXPECT_THAT(guest.received, EndsWith("Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
                                       "2\r\nab\r\n0\r\n\r\n"));
}

TEST(PreviewRelay, DoesNotEndARequestThatIsMalformed) {
  ScriptedGuest guest({});
  const Relayed relayed = RelayOnce(
      "PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\nzz\r\n", guest);
  EXPECT_EQ(HttpStatusOf(relayed.status), 400);
  EXPECT_THAT(guest.received, EndsWith("1\r\na\r\n"));
}

TEST(PreviewRelay, GivesUpOnAGuestThatDoesNotReadOrAnswer) {
  ScriptedGuest deaf({}, {}, /*reads=*/false);
  EXPECT_THAT(RelayOnce(kGet, deaf, kShortLimits).status.ToString(), HasSubstr("read nothing"));
  ScriptedGuest trickling(std::deque<std::string>(10'000, "H"), 20ms);
  const Status status = RelayOnce(kGet, trickling, kShortLimits).status;
  EXPECT_THAT(status.ToString(), HasSubstr("gave no answer"));
  EXPECT_EQ(HttpStatusOf(status), 504);
}

TEST(PreviewRelay, BreaksOffABodyOnlyOnceItIsSilent) {
  std::deque<std::string> lines(40, "a");
  lines.front() = "HTTP/1.1 200 OK\r\n\r\n";
  lines.back() = "z";
  ScriptedGuest guest(lines, 20ms);
  const Relayed relayed = RelayOnce(kGet, guest, {.answer = 500ms, .silence = 500ms});
  EXPECT_THAT(relayed.status.ToString(), HasSubstr("was silent"));
  EXPECT_THAT(relayed.answer, EndsWith("1\r\nz\r\n"));
}

TEST(PreviewRelay, ClosesASilentWebSocket) {
  ScriptedGuest guest({"HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\nfirst"});
  const Deadline soon = After(20s);
  const Relayed relayed = RelayOnce(
      "GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nearly", guest,
      {.silence = 200ms});
  EXPECT_LT(Clock::now(), soon);
  EXPECT_THAT(relayed.answer, AllOf(StartsWith("HTTP/1.1 101"), EndsWith("\r\n\r\nfirst")));
  EXPECT_THAT(guest.received, EndsWith("\r\n\r\nearly"));
}

TEST(PreviewFields, SwitchesToNoProtocolButWebSocket) {
  const RequestHead request{"GET", "/", {{"Connection", "Upgrade"}, {"Upgrade", "h2c"}}, 0, true};
  EXPECT_THAT(HeadForGuest(kVisit, request), Not(HasSubstr("pgrade")));
}

TEST(PreviewFields, DropsWhatReachesPastTheGuestsOrigin) {
  const Headers answer{
      {"Clear-Site-Data", "\"cookies\""}, {"NEL", "{}"},
      {"X-Accel-Redirect", "/private"},   {"X-Accel-Buffering", "no"},
      {"alt-svc", "h2=\":1\""},           {"Strict-Transport-Security", "max-age=0"}};
  EXPECT_THAT(FieldsForVisitor(kVisit, answer).fields(),
              ElementsAre(Pair("X-Accel-Buffering", "no")));
}

TEST(PreviewFields, PointsARedirectToTheGuestItselfAtThePreview) {
  const auto location = [](const char* given) {
    return FieldsForVisitor(kVisit, {{"Location", given}}).Get("Location");
  };
  EXPECT_EQ(location("http://localhost:3000/a?b"), "https://3000-id.example.net/a?b");
  EXPECT_EQ(location("http://3000-id.example.net"), "https://3000-id.example.net");
  for (const char* other : {"/a", "http://localhost:30001/", "http://localhost:3000@example.org"}) {
    EXPECT_EQ(location(other), other);
  }
}

TEST(PreviewCookies, AGuestsCookieHoldsForItsOwnHostAndIsNeverOurs) {
  EXPECT_EQ(ConfineCookie("domain=1;\tdOmAiN = .example.net;Domain=a; Secure"), "domain=1; Secure");
  for (const char* forged : {"snapvm_preview=x; Path=/a", "__HOST-SNAPVM_PREVIEW=x",
                             "=__Host-snapvm_preview=x", "a=b, snapvm_preview=x"}) {
    EXPECT_EQ(ConfineCookie(forged), std::nullopt) << forged;
  }
}

TEST(PreviewCookies, AScriptsCookieDoesNotShadowOurs) {
  const Headers request{{"Cookie", "snapvm_preview=theirs; snapvm_preview=ours; a=1"}};
  EXPECT_EQ(FindAccessCookie(/*secure=*/false, request), "ours");
}

TEST(PreviewBrowser, ACookieCountsOnlyForThePreviewsOwnRequests) {
  for (const Headers& own :
       std::vector<Headers>{{},
                            {{"Sec-Fetch-Site", "none"}},
                            {{"Sec-Fetch-Site", "same-origin"}, {"Origin", "null"}},
                            {{"Origin", kVisit.origin}},
                            {{"Referer", kVisit.origin + "/a"}}}) {
    EXPECT_TRUE(IsOwnRequest(kVisit, own)) << FormatHeaders(own);
  }
  for (const Headers& other :
       std::vector<Headers>{{{"Sec-Fetch-Site", "same-site"}},
                            {{"Sec-Fetch-Site", "none"}, {"Sec-Purpose", "prefetch"}},
                            {{"Origin", "null"}},
                            {{"Origin", kVisit.origin + ":8443"}},
                            {{"Referer", kVisit.origin + ".example.org/"}}}) {
    EXPECT_FALSE(IsOwnRequest(kVisit, other)) << FormatHeaders(other);
  }
  EXPECT_FALSE(SupportsCookie({kVisit.guest, true, "http://3000-id.example.net"}));
}

}  // namespace
}  // namespace snapvm::gateway::preview
