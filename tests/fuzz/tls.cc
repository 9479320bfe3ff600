// The TLS screen. The parts are what the guest and the server send, by turns.

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "tests/fuzz/inputs.h"
#include "tests/fuzz/talk.h"

namespace snapvm::fuzz::tls_target {
namespace {

using namespace std::string_literals;

std::string NameList(std::string_view name) { return Counted(2, '\0' + Counted(2, name)); }

int CheckName(SSL* connection, int* /*alert*/, void* seen) {
  const unsigned char* list = nullptr;
  size_t size = 0;
  SNAPVM_CHECK(SSL_client_hello_get0_ext(connection, TLSEXT_TYPE_server_name, &list, &size) == 1);
  SNAPVM_CHECK(std::string(list, list + size) == NameList(kAllowedName));
  *static_cast<bool*>(seen) = true;
  return SSL_CLIENT_HELLO_ERROR;
}

// Whether OpenSSL, as a server, finds a hello in `bytes`. If so, it must be for the allowed name.
bool ServerFindsHello(const std::string& bytes) {
  static SSL_CTX* const context = SSL_CTX_new(TLS_server_method());
  bool seen = false;
  SSL_CTX_set_client_hello_cb(context, CheckName, &seen);
  const std::unique_ptr<SSL, void (*)(SSL*)> connection(SSL_new(context), SSL_free);
  SSL_set_bio(connection.get(), BIO_new_mem_buf(bytes.data(), static_cast<int>(bytes.size())),
              BIO_new(BIO_s_null()));
  SSL_accept(connection.get());
  ERR_clear_error();
  return seen;
}

bool Run(std::string_view input) {
  const std::vector<std::string> turns = Parts(input);
  const Talk talk(server::net::MakeTlsHostFilter, turns, /*in_pieces=*/false);
  SNAPVM_CHECK(Talk(server::net::MakeTlsHostFilter, turns, /*in_pieces=*/true) == talk);
  std::string sent;
  for (size_t i = 0; i < turns.size(); i += 2) sent += turns[i];
  SNAPVM_CHECK(sent.starts_with(talk.passed));

  // On any port, a hello is known for one before the server has it.
  const Talk unknown([](auto check) { return server::net::MakeHostFilter(8000, std::move(check)); },
                     {turns[0]}, /*in_pieces=*/true);
  if (!unknown.passed.empty()) ServerFindsHello(unknown.passed);
  return !talk.passed.empty() && ServerFindsHello(talk.passed) && talk.status.ok();
}

std::string Hello(size_t record_bytes) {
  const std::string extensions = "\0\x17\0\0\0\0"s + Counted(2, NameList(kAllowedName)) +
                                 "\xfa\xfa" + Counted(2, NameList("b.test"));
  const std::string message =
      '\1' + Counted(3, Cat("\3\3", std::string(32, 'r'), Counted(1, "id"), Counted(2, "\x13\1"),
                            Counted(1, "\0"s), Counted(2, extensions)));
  std::string records;
  for (size_t at = 0; at < message.size(); at += record_bytes) {
    records += "\x16\3\1" + Counted(2, message.substr(at, record_bytes));
  }
  return records;
}

Inputs Seeds() {
  const auto answer = [](const std::string& random) {
    return "\x16\3\3" + Counted(2, '\2' + Counted(3, "\3\3" + random));
  };
  const std::string retry = answer(
      "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91"
      "\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c");
  return {Hello(20), Join({Hello(1000), answer(std::string(32, 's')), "\x17\3\3\0\2??"s}),
          Join({Hello(1000), retry, "\x14\3\3\0\1\1"s + Hello(50)})};
}

const bool kRegistered = Register({"tls", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::tls_target
