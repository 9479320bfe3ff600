// An inspected request: what is sent on is one request, and means what was judged.

#include "server/net/http_reader.h"
#include "server/proxy/credentials.h"
#include "tests/fuzz/inputs.h"
#include "tests/fuzz/messages.h"

namespace snapvm::fuzz::request_target {
namespace {

namespace proxy = server::proxy;

StatusOr<proxy::Request> Checked(const Message& message) {
  return proxy::CheckRequest(message.head, {"a.test", 443}, /*secure=*/true);
}

// The screen's reader shares no code with Beast.
void ReadAsAnother(std::string_view sent, const proxy::Request& request) {
  server::net::HttpReader reader;
  const auto head = reader.Read(sent, nullptr);
  SNAPVM_CHECK(head.ok() && head->has_value() && (*head)->Values("host").size() == 1);
  SNAPVM_CHECK((*head)->first_line ==
               Cat(request.head.method, " ", request.head.target, " HTTP/1.1"));
  Must(reader.ExpectBody(**head).status());
  const auto next = reader.Read(sent, nullptr);
  SNAPVM_CHECK(next.ok() && !next->has_value() && reader.between_messages());
}

bool Run(std::string_view input) {
  const auto message = ReadMessage(proxy::MessageReader::ForRequest(), {std::string(input)});
  SNAPVM_CHECK(ReadMessage(proxy::MessageReader::ForRequest(), Pieces(input)) == message);
  if (!message) return false;
  const StatusOr<proxy::Request> request = Checked(*message);
  if (!request.ok() || request->head.fields.size() > 250) return false;

  const std::string& body = message->body;
  const std::string chunks = (body.empty() ? "" : proxy::Chunk(body)) + proxy::Chunk("");
  const std::string sent = request->head.Text() + (request->chunked() ? chunks : body);
  ReadAsAnother(sent, *request);
  const auto again = ReadMessage(proxy::MessageReader::ForRequest(), {sent});
  SNAPVM_CHECK(again && again->body == body);
  const StatusOr<proxy::Request> judged = Checked(*again);
  SNAPVM_CHECK(judged.ok() && judged->head.target == request->head.target &&
               judged->line.method == request->line.method &&
               judged->line.target.segments == request->line.target.segments);

  server::Secret secret{.value = "a value\\"};
  secret.info.set_name("K");
  secret.spellings = server::SpellingsOf(secret.value);
  const server::Redactor redactor({std::make_shared<server::Secret>(secret)});
  const v1::HttpRequest record = proxy::Abridged(proxy::OnRecord(*request, redactor));
  SNAPVM_CHECK(IsPrintable(record.method()) && IsPrintable(record.url()));
  SNAPVM_CHECK(IsPrintable(redactor.Show(body, 100)));
  SNAPVM_CHECK(server::Redactor().Show(body, 100) == Printable(body, 100));
  proxy::Head head = request->head;
  Must(proxy::InsertSecrets({{std::make_shared<server::Secret>(secret), true}}, true, head)
           .status());
  SNAPVM_CHECK(head.target.starts_with(request->line.target.path) &&
               head.Values("host") == request->head.Values("host"));
  return true;
}

Inputs Seeds() {
  const std::string rest = " HTTP/1.1\r\nHost: a.test\r\n";
  const std::string key = server::PlaceholderOf("K");
  return {Cat("GET /a/./%2e%2e/b%2Fc;d//?key=", key, rest, "Authorization: Basic YTpi\r\n\r\n"),
          Cat("POST https://a.test:443/", rest, "X-Token: ", key,
              "\r\nContent-Length: 14\r\n\r\n{\"key\": \"a\\\"\"}"),
          Cat("PUT /", rest,
              "Transfer-Encoding: chunked\r\nExpect: "
              "100-continue\r\n\r\n2;x=\"y\"\r\nab\r\n0\r\nSum: 1\r\n\r\n"),
          Cat("GET /", rest, "Connection: Upgrade, x\r\nX: 1\r\nUpgrade: websocket\r\n\r\n")};
}

const bool kRegistered = Register({"request", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::request_target
