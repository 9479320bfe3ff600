#include "snapvm/client.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <thread>

#include "clients/cpp/paths.h"
#include "clients/cpp/transport.h"
#include "tests/support/testing.h"

namespace snapvm::sdk {
namespace {

using std::chrono::milliseconds;

TEST(NameInDirectory, FollowsCp) {
  for (const char* named : {"dir", "/a/dir", "dir//"}) EXPECT_EQ(NameInDirectory(named), "dir");
  for (const char* nameless : {"dir/.", "dir/./", ".", "..", "/"}) {
    EXPECT_EQ(NameInDirectory(nameless), "") << nameless;
  }
}

TEST(IsWithin, GoesByWholeNames) {
  EXPECT_TRUE(IsWithin("/a/b", "/a/."));
  EXPECT_TRUE(IsWithin("/a/", "/a"));
  EXPECT_FALSE(IsWithin("/ab", "/a"));
  EXPECT_FALSE(IsWithin("/a/../b", "/a"));
  EXPECT_FALSE(IsWithin("/b", "."));
}

TEST(CheckRequest, StringsMustBeUtf8AndBytesNeedNot) {
  v1::ExecRequest request;
  request.mutable_spec()->add_argv("\xff");
  request.mutable_spec()->set_user("é€\xf4\x8f\xbf\xbf");
  EXPECT_OK(CheckRequest(request));
  for (const char* wrong : {"\x80", "\xc3", "\xc0\xaf", "\xe0\x9f\xbf", "\xed\xa0\x80",
                            "\xf4\x90\x80\x80", "\xe2\x82"}) {
    request.mutable_spec()->set_user(wrong);
    EXPECT_TRUE(FailsWith(CheckRequest(request), "user: '\\x"));
  }
  request.clear_spec();
  (*request.mutable_labels())["key"] = "caf\xe9";
  EXPECT_TRUE(FailsWith(CheckRequest(request), "labels: 'caf\\xe9' is not UTF-8"));
}

TEST(CheckRequest, RefusesMoreThanAMessageHolds) {
  v1::ExecRequest request;
  request.mutable_spec()->add_argv(std::string(4 * kMiB, 'x'));
  EXPECT_EQ(ReasonOf(CheckRequest(request)), v1::LIMIT_EXCEEDED);
}

TEST(Client, TakesASocketOrAHostAndPort) {
  for (const char* right : {"localhost:7000", "127.0.0.1:1", "[::1]:65535"}) {
    EXPECT_EQ(Client::Create({.address = right}).value().address(), right);
  }
  EXPECT_EQ(Client::Create({.address = "unix:///run/s"}).value().address(), "unix:/run/s");
  for (const char* wrong : {"localhost", "localhost:0", "a:65536", "a:+1", ":1", "::1:7000",
                            "[a]:1", "http://a:1", "a b:1", "unix:", "/run/s"}) {
    EXPECT_TRUE(FailsWith(Client::Create({.address = wrong}), "HOST:PORT or unix:PATH")) << wrong;
  }
}

TEST(Client, RefusesATokenThatNoHeaderCouldCarry) {
  EXPECT_OK(Client::Create({.address = "unix:s", .token = " secret\r\n"}).status());
  EXPECT_TRUE(FailsWith(Client::Create({.address = "unix:s", .token = "a\nb: c"}), "one word"));
  EXPECT_TRUE(FailsWith(Client::Create({.address = "unix:s", .token = " "}), "is empty"));
}

// A socket that takes connections and never answers.
class SilentDaemonTest : public ::testing::Test {
 protected:
  void SetUp() override {
    sockaddr_un address{.sun_family = AF_UNIX};
    path_.copy(address.sun_path, sizeof address.sun_path - 1);
    ASSERT_EQ(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    ASSERT_EQ(listen(listener_.get(), 1), 0);
  }

  Client Connect(ClientOptions options) {
    options.address = "unix:" + path_;
    options.on_retry = [this](const Status&) { ++retries_; };
    return Client::Create(options).value();
  }

  const TempDirectory directory_;
  const std::string path_ = directory_.path() + "/socket";
  Fd listener_{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  int retries_ = 0;
};

TEST_F(SilentDaemonTest, CallsAndStreamsTimeOut) {
  const Client client =
      Connect({.query_timeout = milliseconds(50), .work_timeout = milliseconds(50)});
  EXPECT_TRUE(FailsWith(client.GetDaemon(), "did not answer GetDaemon in time"));
  EXPECT_TRUE(FailsWith(client.Exec({}), "did not answer Exec in time"));
  EXPECT_TRUE(FailsWith(client.ReadFile({}), "did not answer ReadFile in time"));
}

TEST_F(SilentDaemonTest, ADaemonThatIsNotThereIsNotWaitedFor) {
  listener_.Reset();
  const Status status = Connect({}).GetDaemon().status();
  EXPECT_TRUE(FailsWith(status, "no daemon is listening at unix:" + path_));
  EXPECT_EQ(ReasonOf(status), v1::DAEMON_UNAVAILABLE);
  EXPECT_EQ(retries_, 0);
}

TEST_F(SilentDaemonTest, ADaemonThatGoesAwayIsWaitedForAWhile) {
  const std::jthread daemon([this] {
    const Fd connection(accept(listener_.get(), nullptr, nullptr));
    listener_.Reset();
    // Until the call itself has come.
    std::string received;
    while (received.find("GetDaemon") == std::string::npos) {
      char byte = 0;
      ASSERT_OK(ReadExactly(connection.get(), {&byte, 1}, After(std::chrono::seconds(30))));
      received += byte;
    }
  });
  const Status status = Connect({.retry_time = milliseconds(200)}).GetDaemon().status();
  EXPECT_TRUE(FailsWith(status, "was not back within 200ms"));
  EXPECT_EQ(ReasonOf(status), v1::DAEMON_UNAVAILABLE);
  EXPECT_EQ(retries_, 1);
}

// Cancels its first calls without hanging up, and gives the others an empty answer.
class CancellingDaemon : public grpc::CallbackGenericService {
 public:
  explicit CancellingDaemon(int cancellations) : cancellations_(cancellations) {
    server_ = grpc::ServerBuilder()
                  .AddListeningPort(address_, grpc::InsecureServerCredentials())
                  .RegisterCallbackGenericService(this)
                  .BuildAndStart();
  }

  Client Connect() const { return Client::Create({.address = address_}).value(); }

 private:
  struct Reactor : grpc::ServerGenericBidiReactor {
    void OnDone() override { delete this; }
    grpc::Slice nothing;
    grpc::ByteBuffer answer{&nothing, 1};
  };

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext*) override {
    auto* reactor = new Reactor;
    if (cancellations_-- > 0) {
      reactor->Finish(grpc::Status::CANCELLED);
    } else {
      reactor->StartWriteAndFinish(&reactor->answer, {}, grpc::Status::OK);
    }
    return reactor;
  }

  const TempDirectory directory_;
  const std::string address_ = "unix:" + directory_.path() + "/socket";
  std::atomic<int> cancellations_;
  std::unique_ptr<grpc::Server> server_;
};

TEST(CancelledCall, IsRepeatedIfTheDaemonCancelsEveryCall) {
  const CancellingDaemon stopping(4);
  EXPECT_OK(stopping.Connect().GetDaemon().status());
}

TEST(CancelledCall, FailsIfTheDaemonStillAnswersOthers) {
  const CancellingDaemon working(1);
  EXPECT_TRUE(absl::IsCancelled(working.Connect().GetDaemon().status()));
}

}  // namespace
}  // namespace snapvm::sdk
