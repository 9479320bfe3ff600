// What passes through a preview, both ways, and the JSON of a call to the API.

#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "clients/gateway/api/schema.h"
#include "clients/gateway/preview/answer_reader.h"
#include "clients/gateway/preview/browser.h"
#include "clients/gateway/preview/cookies.h"
#include "clients/gateway/preview/fields.h"
#include "proto/json.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::serve_web_target {
namespace {

namespace api = gateway::api;
namespace preview = gateway::preview;
using gateway::Parser;

const preview::Visit kVisit{{"id", 80}, true, "https://80-id.example.net"};

// Returns whether `bytes` begin with a head.
bool ReadHead(Parser& parser, std::string_view& bytes) {
  std::string none;
  while (!parser.head_done()) {
    if (!parser.Feed(bytes, none).value_or(false)) return false;
  }
  return true;
}

void CheckRequest(const gateway::RequestHead& request) {
  const std::string head = preview::HeadForGuest(kVisit, request);
  std::string_view rest = head;
  Parser guest(Parser::Kind::kRequest);
  // The fields that are added may take it past the limits.
  if (request.headers.fields().size() > gateway::kMaxHeaderFields - 8) return;
  SNAPVM_CHECK(ReadHead(guest, rest) && rest.empty());
  const gateway::Headers& seen = guest.head().headers;
  SNAPVM_CHECK(guest.head().body_bytes == request.body_bytes && seen.Count("Host") == 1);
  SNAPVM_CHECK(!seen.Has(preview::kTokenHeader) && preview::FindAccessCookie(true, seen).empty());
  if (const auto link = preview::TakeParameter(request.target, preview::kLinkParameter)) {
    SNAPVM_CHECK(!preview::TakeParameter(link->rest, preview::kLinkParameter));
  }
  preview::IsOwnRequest(kVisit, request.headers);
}

void CheckFields(const gateway::Headers& fields) {
  for (const char* name : {"Content-Length", "Transfer-Encoding", "Connection", "Upgrade"}) {
    SNAPVM_CHECK(!fields.Has(name));
  }
  const std::string text = absl::AsciiStrToLower(gateway::FormatHeaders(fields));
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  SNAPVM_CHECK(lines.size() == fields.fields().size() + 2);
  for (const std::string& line : lines) {
    if (!line.starts_with("set-cookie:")) continue;
    SNAPVM_CHECK(!absl::StrContains(line, "snapvm_preview"));
    for (size_t at = line.find(';'); at != std::string::npos; at = line.find(';', at + 1)) {
      SNAPVM_CHECK(line.compare(line.find_first_not_of(' ', at + 1), 6, "domain") != 0);
    }
  }
}

// The status, the fields and the body. Nothing if the answer is refused.
std::optional<std::tuple<int, gateway::Pairs, std::string>> ReadAnswer(
    const gateway::RequestHead& request, std::vector<std::string> pieces) {
  std::erase(pieces, "");
  pieces.emplace_back();
  preview::AnswerReader reader(request);
  std::string body;
  for (const std::string& piece : pieces) {
    const StatusOr<std::string> more = reader.Feed(piece);
    if (!more.ok()) return std::nullopt;
    body += *more;
  }
  SNAPVM_CHECK(reader.done());
  SNAPVM_CHECK(!reader.switched() || preview::AsksForWebSocket(request));
  const gateway::Headers fields = preview::FieldsForVisitor(kVisit, reader.head().headers);
  CheckFields(fields);
  return std::tuple(reader.head().status, fields.fields(), body);
}

// A request's head, and the guest's answer.
bool RunPreview(std::string_view request, const std::string& answer) {
  Parser parser(Parser::Kind::kRequest);
  if (!ReadHead(parser, request)) return false;
  CheckRequest(parser.head());
  const auto whole = ReadAnswer(parser.head(), {answer});
  SNAPVM_CHECK(ReadAnswer(parser.head(), Pieces(answer)) == whole);
  return whole.has_value();
}

bool RunCall(const api::Schema& schema, const api::Descriptor& type, const std::string& json) {
  const auto message = schema.FromJson(type, json);
  SNAPVM_CHECK(IsPrintable(ToStd(message.status().message())));
  if (!message.ok()) return false;
  SNAPVM_CHECK(schema.NewMessage(type)->ParseFromString((*message)->SerializeAsString()));
  ToJson(**message).IgnoreError();
  return true;
}

bool Run(std::string_view input) {
  static const api::Schema schema;
  const std::vector<std::string> parts = Parts(input);
  if (parts.size() != 2) return false;
  for (const api::MethodDescriptor* method : schema.methods()) {
    if (method->name() == parts[0]) return RunCall(schema, *method->input_type(), parts[1]);
  }
  return RunPreview(parts[0], parts[1]);
}

Inputs Seeds() {
  return {
      Join({"POST /a?snapvm_token=t&b HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n"
            "Cookie: a=1; __Host-snapvm_preview=t\r\nE2B-Traffic-Access-Token: t\r\n"
            "Authorization: Bearer snapvm_t\r\nReferer: https://h/\r\n\r\n",
            "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
            "Set-Cookie: a=1; Domain=example.net; Path=/\r\nSet-Cookie: snapvm_preview=x\r\n"
            "Connection: close, X-A\r\nX-A: 1\r\n\r\n2;x=y\r\nhi\r\n0\r\nLate: 1\r\n\r\n"}),
      Join({"HEAD / HTTP/1.1\r\nHost: h\r\nContent-Length: 0\r\n\r\n",
            "HTTP/1.0 302 Found\r\nLocation: http://localhost:80/a\r\nContent-Length: 9\r\n\r\n"}),
      Join({"GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
            "HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x02hi"}),
      Join(
          {"CreateSession",
           R"({"image":"a","machine":{"memoryBytes":"268435456","cpus":1},"labels":{"k":"\u00e9"},)"
           R"("settings":{"ttl":"1.5s","snapshot_mode":1,"environment":["QT0x"],"pushTo":null}})"}),
      Join({"ListEvents", R"({"startTime":"2030-01-02T03:04:05.6+01:00","pageSize":-1e2})"})};
}

const bool kRegistered = Register({"serve_web", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::serve_web_target
