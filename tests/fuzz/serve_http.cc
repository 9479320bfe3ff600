// What a client sends to the gateway: requests, and in them URLs, hosts, JSON and Connect's
// streams.

#include <sys/socket.h>

#include "clients/gateway/e2b/network.h"
#include "clients/gateway/envelope.h"
#include "clients/gateway/hosts.h"
#include "clients/gateway/http/exchange.h"
#include "clients/gateway/json.h"
#include "policy/file.h"
#include "policy/policy.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::serve_http_target {
namespace {

using gateway::Parser;

// Low enough for an input to pass it.
constexpr size_t kMaxStreamMessageBytes = 256;

// The bodies of the whole messages at the start of `pieces`.
std::vector<std::string> Bodies(Parser::Kind kind, const std::vector<std::string>& pieces) {
  std::vector<std::string> bodies(1);
  auto parser = std::make_unique<Parser>(kind);
  std::string unread;
  for (const std::string& piece : pieces) {
    unread += piece;
    std::string_view rest = unread;
    StatusOr<bool> advanced = true;
    while (advanced.value_or(false)) {
      advanced = parser->Feed(rest, bodies.back());
      if (!advanced.ok() || !parser->done()) continue;
      bodies.emplace_back();
      parser = std::make_unique<Parser>(kind);
    }
    if (!advanced.ok()) break;
    unread = std::string(rest);
  }
  bodies.pop_back();
  return bodies;
}

std::vector<std::string> StreamMessages(const std::vector<std::string>& pieces) {
  gateway::EnvelopeReader reader(kMaxStreamMessageBytes);
  std::vector<std::string> messages;
  for (const std::string& piece : pieces) {
    reader.Append(piece);
    while (const auto message = reader.Next().value_or(std::nullopt)) messages.push_back(*message);
  }
  return messages;
}

// Whatever a sandbox asks for, it gets only an error, or rules that are valid.
void CheckNetwork(const gateway::Json& json) {
  static const v1::Token token = [] {
    v1::Token agent;
    agent.set_role(v1::ROLE_AGENT);
    *agent.mutable_ceiling() = *policy::ParsePolicyFile(
        R"(network = {allow = ["*.a.test", "10.0.0.0/8:22"], ask = ["*"], deny = ["x.a.test"]})",
        "");
    return agent;
  }();
  const StatusOr<gateway::Egress> egress = gateway::Egress::Read(json);
  if (!egress.ok()) return;
  SNAPVM_CHECK(gateway::Egress::Read(egress->ToJson())->ToJson() == egress->ToJson());
  const StatusOr<v1::Policy> wanted = egress->ApplyTo(gateway::DefaultPolicy(token), token);
  if (wanted.ok()) Must(policy::Normalised(*wanted).status());
}

void CheckParts(const gateway::RequestHead& head, const std::string& body) {
  const gateway::Config config{.url = "https://own.test", .preview_domain = "previews.test"};
  const std::string host = head.headers.Get("Host");
  SNAPVM_CHECK(!gateway::ParsePreviewHost(config, host) || !gateway::CheckHost(config, host).ok());
  if (const auto origin = gateway::ParseOrigin(head.headers.Get("Origin")); origin.ok()) {
    SNAPVM_CHECK(IsPrintable(*origin));
  }
  gateway::Target::Parse(head.target).IgnoreError();
  SNAPVM_CHECK(*gateway::PercentDecode(gateway::PercentEncode(body)) == body);
  SNAPVM_CHECK(StreamMessages(Pieces(body)) == StreamMessages({body}));
  if (const StatusOr<gateway::Json> json = gateway::ParseJson(body); json.ok()) {
    SNAPVM_CHECK(gateway::ParseJson(gateway::Dump(*json)).ok());
    CheckNetwork(*json);
  }
}

// Each request is answered with its own body, also in a header. Returns the bodies.
std::vector<std::string> Serve(std::string_view input, std::string& output) {
  StatusOr<SocketPair> ends = MakeSocketPair(SOCK_STREAM);
  Must(WriteAll(ends->theirs.get(), input));
  shutdown(ends->theirs.get(), SHUT_WR);
  std::vector<std::string> bodies;
  {
    gateway::Connection connection(*gateway::Socket::Create(std::move(ends->ours), std::nullopt));
    gateway::Exchange::ServeAll(connection, [&](gateway::Exchange& http) {
      std::string body;
      StatusOr<std::string> piece;
      while (!(piece = http.ReadBody()).value_or("").empty()) body += *piece;
      if (!piece.ok() || http.request().method == "HEAD" || bodies.size() == 20) return;
      CheckParts(http.request(), body);
      Must(http.Respond(200, {{"Echo", body.substr(0, 100)}}, "=" + body));
      bodies.push_back("=" + body);
    });
  }
  output = ReadToEnd(ends->theirs.get(), kMiB, Patience()).value_or("");
  return bodies;
}

bool Run(std::string_view input) {
  const auto whole = Bodies(Parser::Kind::kRequest, {std::string(input)});
  SNAPVM_CHECK(Bodies(Parser::Kind::kRequest, Pieces(input)) == whole);
  std::string output;
  const std::vector<std::string> served = Serve(input, output);
  // No request can make a response look like two, or change the next.
  std::vector<std::string> answered = Bodies(Parser::Kind::kResponse, {output});
  std::erase_if(answered, [](const std::string& body) { return !body.starts_with('='); });
  SNAPVM_CHECK(answered == served);
  return !served.empty();
}

std::string Post(std::string_view head, std::string_view body) {
  return Cat("POST ", head, "\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
}

Inputs Seeds() {
  return {Post("/sandboxes/a%2Fb/network?x=1+2&y HTTP/1.1\r\nHost: own.test:443\r\n"
               "Origin: HTTPS://[::1]:443/",
               R"({"allowOut":["b.a.test","10.1.0.0/16"],"denyOut":["0.0.0.0/0"],"rules":{}})") +
              Post("/ HTTP/1.1\r\nHost: 80-0123456789abcdef0123456789abcdef.previews.test",
                   gateway::MessageEnvelope("{}") + gateway::MessageEnvelope("[1]")),
          "PUT /files HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
          "Transfer-Encoding: chunked\r\n\r\n3;a=b\r\n\r\n\n\r\n0\r\nTrailer: x\r\n\r\n"
          "GET /health HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n"};
}

const bool kRegistered = Register({"serve_http", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::serve_http_target
