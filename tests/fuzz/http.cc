// The HTTP screen. The parts are what the guest and the server send, by turns.

#include "absl/strings/ascii.h"
#include "tests/fuzz/inputs.h"
#include "tests/fuzz/talk.h"

namespace snapvm::fuzz::http_target {
namespace {

// Removes a line from `bytes`, and returns it in lower case with no space around it.
std::string TakeLine(std::string_view& bytes) {
  const std::string_view line = bytes.substr(0, bytes.find('\n'));
  bytes.remove_prefix(std::min(bytes.size(), line.size() + 1));
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(line)));
}

bool IsAllowed(std::string_view authority) {
  authority = ToStd(absl::StripAsciiWhitespace(ToAbsl(authority)));
  return authority.substr(0, authority.find(':')) == kAllowedName &&
         authority.find('@') == std::string_view::npos;
}

void SkipChunks(std::string_view& bytes) {
  while (const uint64_t size = std::strtoull(TakeLine(bytes).c_str(), nullptr, 16)) {
    bytes.remove_prefix(std::min(bytes.size(), size));
    TakeLine(bytes);
  }
  while (!TakeLine(bytes).empty()) {
  }
}

// Reads as a careless server would, and checks every host that it is asked for.
void Serve(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string request = TakeLine(bytes);
    if (request.empty()) continue;
    const std::string target = request.substr(request.find(' ') + 1);
    if (!target.starts_with('/') && !target.starts_with("* ")) {
      const std::string rest = target.substr(target.find("://") + 3);
      SNAPVM_CHECK(IsAllowed(rest.substr(0, rest.find_first_of("/ "))));
    }
    bool named = false;
    bool chunked = false;
    uint64_t length = 0;
    for (std::string line; !(line = TakeLine(bytes)).empty();) {
      const std::string value = line.substr(line.find(':') + 1);
      if (line.starts_with("host:")) SNAPVM_CHECK(named = IsAllowed(value));
      if (line.starts_with("content-length:")) length = std::strtoull(value.c_str(), nullptr, 10);
      if (line.starts_with("transfer-encoding:")) chunked = true;
    }
    SNAPVM_CHECK(named);
    if (chunked) SkipChunks(bytes);
    bytes.remove_prefix(std::min(bytes.size(), length));
  }
}

bool Run(std::string_view input) {
  using server::net::MakeHttpHostFilter;
  const std::vector<std::string> turns = Parts(input);
  const Talk talk(MakeHttpHostFilter, turns, /*in_pieces=*/false);
  SNAPVM_CHECK(Talk(MakeHttpHostFilter, turns, /*in_pieces=*/true) == talk);
  SNAPVM_CHECK(IsPrintable(ToStd(talk.status.message())));
  // Only a server's 101 ends HTTP.
  if (input.find("101", turns[0].size()) == std::string_view::npos) Serve(talk.passed);

  // On the web's ports nothing else gets by, but for SSH.
  const Talk web([](auto check) { return server::net::MakeHostFilter(80, std::move(check)); },
                 {turns[0]}, /*in_pieces=*/true);
  if (!web.passed.starts_with("SSH-") && !web.passed.starts_with('\x16')) Serve(web.passed);
  return talk.status.ok() && !talk.passed.empty();
}

Inputs Seeds() {
  const std::string rest = " HTTP/1.1\r\nHost: a.test\r\n";
  const std::string other = "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n";
  return {"\r\nGET http://a.test:80/x HTTP/1.0\nhOST:\ta.test:80 \n\n",
          Cat("POST /", rest, "Content-Length: 32\r\n\r\n", other, "OPTIONS *", rest, "\r\n"),
          Cat("PUT /", rest, "Transfer-Encoding: chunked\r\nUpgrade: h2c\r\n\r\n20;x=y\r\n", other,
              "\r\n0\r\nSum: 1\r\n\r\n"),
          Join({Cat("HEAD /", rest, "\r\nGET /", rest, "\r\nGET /", rest, "Upgrade: ws\r\n\r\n"),
                "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 204 None\r\n\r\n"
                "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 101 Yes\r\n\r\n",
                other})};
}

const bool kRegistered = Register({"http", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::http_target
