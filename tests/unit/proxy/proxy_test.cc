// The parts of inspection that do no I/O. e2e/test_requests.py has the whole.

#include <sys/stat.h>

#include <fstream>

#include "absl/strings/escaping.h"
#include "base/text.h"
#include "server/proxy/credentials.h"
#include "server/proxy/scrubber.h"
#include "server/proxy/tls.h"
#include "tests/support/testing.h"

namespace snapvm::server::proxy {
namespace {

constexpr char kValue[] = "s3cr3t/va+lue\"x";
constexpr char kHost[] = "Host: a.test\r\n";

StatusOr<Request> RequestOf(const std::string& text, std::string* body = nullptr) {
  const std::unique_ptr<MessageReader> reader = MessageReader::ForRequest();
  ByteQueue input;
  input.Append(text);
  ASSIGN_OR_RETURN(std::optional<Head> head, reader->ReadHead(input));
  if (!head) return absl::OutOfRangeError("unfinished");
  if (body != nullptr) RETURN_IF_ERROR(reader->ReadBody(input, /*last=*/true, *body));
  return CheckRequest(*std::move(head), {"a.test", 443}, /*secure=*/true);
}

std::vector<SecretOffer> OfferPending(bool granted = true) {
  Secret secret{.value = kValue, .spellings = SpellingsOf(kValue)};
  secret.info.set_name("K");
  secret.info.set_placeholder(PlaceholderOf("K"));
  return {{std::make_shared<const Secret>(secret), granted}};
}

TEST(RequestTest, IsWrittenAnewWithoutWhatConcernsItsConnection) {
  std::string body;
  ASSERT_OK_AND_ASSIGN(const Request request,
                       RequestOf(Cat("POST https://A.test:443/a/../b?c HTTP/1.1\r\n", kHost,
                                     "Connection: host, x-gone, Upgrade\r\nUpgrade: h2c\r\nX-Gone: "
                                     "1\r\nExpect: 100-continue\r\n"
                                     "transfer-encoding: Chunked\r\nX-Kept:  2 "
                                     "\r\n\r\n2;x=y\r\nab\r\n0\r\nHost: b\r\n\r\n"),
                                 &body));
  EXPECT_EQ(request.head.Text(), Cat("POST /b?c HTTP/1.1\r\nX-Kept: 2\r\n", kHost,
                                     "Transfer-Encoding: chunked\r\n\r\n"));
  EXPECT_EQ(body, "ab");
  EXPECT_TRUE(request.expects_invitation);
}

TEST(RequestTest, ABodyCannotPassForTheNextRequest) {
  ASSERT_OK_AND_ASSIGN(const Request request,
                       RequestOf(Cat("GET / HTTP/1.1\r\n", kHost,
                                     "Connection: content-length\r\nContent-Length: 5\r\n\r\n")));
  EXPECT_EQ(request.head.Text(),
            Cat("GET / HTTP/1.1\r\n", kHost, "Content-Length: 5\r\nConnection: close\r\n\r\n"));
}

TEST(RequestTest, RefusesWhatCouldBeReadTwoWays) {
  for (const std::string& fields : std::vector<std::string>{
           "Content-Length: 1\r\nContent-Length: 1\r\n", "Content-Length: 1, 1\r\n",
           "Content-Length: +1\r\n", "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
           "Transfer-Encoding: gzip, chunked\r\n", "Transfer-Encoding: identity\r\n",
           "Transfer_Encoding: chunked\r\n", "Transfer-Encoding : chunked\r\n", "A: b\r\n c\r\n",
           "A: b\n", "A: b\rC: d\r\n", kHost, "X_HTTP_Method_Override: PUT\r\n",
           Cat("A: ", std::string(64 << 10, 'a'), "\r\n")}) {
    EXPECT_TRUE(absl::IsInvalidArgument(
        RequestOf(Cat("POST / HTTP/1.1\r\n", kHost, fields, "\r\n")).status()))
        << fields.substr(0, 80);
  }
  for (const char* line : {"CONNECT a.test:443 HTTP/1.1", "PRI * HTTP/2.0", "OPTIONS * HTTP/1.1",
                           "GET /", "GET  / HTTP/1.1", "WEBSOCKET / HTTP/1.1",
                           "GET http://a.test/ HTTP/1.1", "GET /?a;%5Fmethod=PUT HTTP/1.1"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(RequestOf(Cat(line, "\r\n", kHost, "\r\n")).status()))
        << line;
  }
  for (const char* host : {"b.test", "a.test:80", "a.test:443@b.test", ""}) {
    EXPECT_TRUE(absl::IsPermissionDenied(
        RequestOf(Cat("GET / HTTP/1.1\r\nHost: ", host, "\r\n\r\n")).status()))
        << host;
  }
}

TEST(CredentialsTest, KnowsThemByTheirNames) {
  for (const char* name : {"Authorization", "X-Api-Key", "apiKey", "PRIVATE-TOKEN", "accesstoken",
                           "client_secret", "sig"}) {
    EXPECT_TRUE(IsCredentialName(name)) << name;
  }
  for (const char* name : {"author", "keywords", "max_tokens", "User-Agent", "design", ""}) {
    EXPECT_FALSE(IsCredentialName(name)) << name;
  }
}

TEST(CredentialsTest, HidesNothingButTheValuesOfSecrets) {
  const Redactor redactor({OfferPending()[0].secret});
  const auto shown = [&](const std::string& value) {
    const Request request =
        RequestOf(Cat("GET / HTTP/1.1\r\nAuthorization: ", value, "\r\n", kHost, "\r\n")).value();
    return OnRecord(request, redactor).headers(0).substr(sizeof "Authorization:");
  };
  EXPECT_EQ(shown("Bearer data"), "Bearer data");
  EXPECT_EQ(shown(Cat("x", kValue, "y", kValue)), "x<value of secret K>y<value of secret K>");
  EXPECT_EQ(shown("Basic " + absl::Base64Escape("me:" + PlaceholderOf("K"))),
            Cat("Basic base64(me:", PlaceholderOf("K"), ")"));
  EXPECT_EQ(shown("Basic " + absl::Base64Escape(Cat("me:", kValue))),
            "Basic base64(me:<value of secret K>)");
  // Each decodes to "a:bc" too.
  for (const char* odd : {"Basic YTp iYw==", "Basic YTpiYx==", "Basic YTpiYw"}) {
    EXPECT_EQ(shown(odd), odd);
  }
}

TEST(RedactorTest, LeavesNoStartOfAValueWhereATextIsCut) {
  const Redactor redactor({OfferPending()[0].secret});
  const std::string text = Cat("ab", kValue, "\ncd");
  EXPECT_EQ(redactor.Show(text, 2), "ab...");
  for (size_t limit = 3; limit <= text.size() - 3; ++limit) {
    EXPECT_EQ(redactor.Show(text, limit), "ab<value of secret K>...");
  }
  EXPECT_EQ(redactor.Show(text), "ab<value of secret K>\\ncd");
}

TEST(CredentialsTest, PutsASecretInOnlyIfItMayBeUsed) {
  const std::string placeholder = PlaceholderOf("K");
  const Head given{.method = "GET",
                   .target = Cat("/", placeholder, "?q=", placeholder, "&key=", placeholder),
                   .fields = {{"Authorization", "basic " + absl::Base64Escape("me:" + placeholder)},
                              {"Referer", placeholder}}};
  Head head = given;
  EXPECT_EQ(InsertSecrets(OfferPending(), /*secure=*/true, head).value(),
            std::vector<std::string>{"K"});
  EXPECT_EQ(head.target, Cat("/", placeholder, "?q=", placeholder, "&key=s3cr3t%2Fva%2Blue%22x"));
  EXPECT_EQ(head.fields[0].value, "Basic " + absl::Base64Escape(Cat("me:", kValue)));
  EXPECT_EQ(head.fields[1].value, placeholder);
  EXPECT_TRUE(
      FailsWith(InsertSecrets(OfferPending(), /*secure=*/false, head = given), "only by HTTPS"));
  EXPECT_TRUE(
      FailsWith(InsertSecrets(OfferPending(false), /*secure=*/true, head = given), "not granted"));
}

TEST(CredentialsTest, AnExclusiveSecretsHostGetsNoOther) {
  const std::string ours = PlaceholderOf("K");
  const auto check = [&](std::vector<Field> fields, std::string target = "/") {
    return CheckOnlyCredential({OfferPending()[0].secret},
                               {.target = std::move(target), .fields = std::move(fields)});
  };
  const auto basic = [](const std::string& pair) { return "Basic " + absl::Base64Escape(pair); };
  for (const std::string& value : {ours, "Bearer " + ours, basic("x-access-token:" + ours)}) {
    EXPECT_EQ(check({{"Authorization", value}, {"session_id", "1"}, {"Idempotency-Key", "2"}}),
              OkStatus());
  }
  EXPECT_EQ(check({}, "/?beta=true&key=" + ours), OkStatus());

  const std::string theirs = "sk-0123456789abcdef0123";
  for (const std::string& value :
       {theirs, Cat(theirs, " ", ours), Cat(ours, ", ", theirs), basic(Cat(theirs, ":", ours))}) {
    EXPECT_TRUE(FailsWith(check({{"Authorization", value}}), "another credential")) << value;
  }
  for (const char* name : {"x-api-key", "Cookie", "X-Session-Token", "Sec-WebSocket-Protocol"}) {
    EXPECT_TRUE(FailsWith(check({{"x-api-key", ours}, {name, theirs}}), "another credential"));
  }
  EXPECT_TRUE(FailsWith(check({{"x-api-key", ours}}, "/?a=1;api%5Fkey=2"), "another credential"));
  EXPECT_TRUE(FailsWith(check({{"Referer", ours}}), "which the request lacks"));
}

TEST(ScrubberTest, FindsEachFormWhereverABodyIsCut) {
  const std::string body = Cat("<", kValue, R"(|s3cr3t%2Fva%2Blue%22x|s3cr3t\/va+lue\"x|)",
                               absl::Base64Escape(Cat("me:", kValue)), ">");
  const auto stars = [](size_t count) { return std::string(count, '*'); };
  for (size_t cut = 0; cut <= body.size(); ++cut) {
    Scrubber scrubber(OfferPending());
    std::string out = scrubber.Pass(body.substr(0, cut));
    out += scrubber.Pass(body.substr(cut));
    EXPECT_EQ(out + scrubber.Flush(),
              Cat("<", stars(15), "|", stars(21), "|", stars(17), "|bWU6", stars(20), ">"));
  }
}

TEST(ScrubberTest, WhatItHoldsBackSaysNothingOfTheSecret) {
  const auto passed = [](const std::string& piece) {
    return Scrubber(OfferPending()).Pass(piece).size();
  };
  EXPECT_EQ(passed("line\ns3cr"), passed("line\nxxxx"));
  EXPECT_EQ(passed("data: event\n\n"), 13);
}

TEST(ScrubberTest, FindsASecretInAMessageOfSeveralFrames) {
  const std::string value = kValue;
  const std::string frames = Cat("\x01\x06", value.substr(0, 6), "\x8a\x01!\x80\x7e",
                                 std::string("\0\x09", 2), value.substr(6), "\x81\x02hi");
  for (size_t cut = 0; cut <= frames.size(); ++cut) {
    Scrubber scrubber(OfferPending());
    FrameScrubber frame_scrubber(scrubber);
    std::string out = frame_scrubber.Pass(frames.substr(0, cut));
    out += frame_scrubber.Pass(frames.substr(cut));
    EXPECT_EQ(out, Cat("\x01\x06******\x8a\x01!\x80\x7e", std::string("\0\x09", 2),
                       "*********\x81\x02hi"));
  }
}

TEST(TlsTest, KeepsItsAuthorityAndNamesTheFaultOfAFile) {
  const TempDirectory home;
  ASSERT_OK_AND_ASSIGN(const auto first, Tls::Open(home.path(), {}));
  EXPECT_EQ(first->certificate().find("PRIVATE"), std::string::npos);
  const std::string trusted = home.path() + "/trusted";
  const auto open_trusting = [&](const std::string& text) {
    std::ofstream(trusted) << text;
    return Tls::Open(home.path(), {trusted});
  };
  ASSERT_OK_AND_ASSIGN(const auto second, open_trusting("\xef\xbb\xbf" + first->certificate()));
  EXPECT_EQ(second->certificate(), first->certificate());
  EXPECT_TRUE(FailsWith(open_trusting("hello"), "give it as PEM"));
  EXPECT_TRUE(FailsWith(open_trusting(first->certificate() + first->certificate().substr(0, 200)),
                        "its certificate 2"));

  const std::string path = Cat(home.path(), "/", kAuthorityFile.name);
  std::ofstream(path) << first->certificate();
  EXPECT_TRUE(FailsWith(Tls::Open(home.path(), {}), "with its key"));
  chmod(path.c_str(), 0644);
  EXPECT_TRUE(FailsWith(Tls::Open(home.path(), {}), "open to other users"));
}

}  // namespace
}  // namespace snapvm::server::proxy
