// What a handler is given: a request, and the only ways to the daemon, each of which needs a token.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "clients/gateway/config.h"
#include "clients/gateway/http/exchange.h"
#include "clients/gateway/json.h"
#include "clients/gateway/usage.h"
#include "snapvm/client.h"
#include "snapvm/v1/token.pb.h"

namespace snapvm::gateway {

// A JSON body, or one message of a stream. It has room for the API's 4 MiB in base64.
inline constexpr size_t kMaxMessageBytes = 6 * kMiB;

// With a session's id, this is its published token. Any visitor has that, so it is no credential.
inline constexpr char kPublishedPrefix[] = "snapvm_public_";

// A token that the daemon has accepted, and a client that carries it.
struct Caller {
  Client daemon;
  v1::Token token;
  std::string secret;
};

// What all calls share.
class Backend {
 public:
  Backend(Client daemon, Config config) : daemon_(std::move(daemon)), config_(std::move(config)) {}

  const Config& config() const { return config_; }

 private:
  friend class Call;

  // It has no token, or the operator's, and is never called.
  const Client daemon_;
  const Config config_;
  Usage usage_;
};

class Call {
 public:
  Call(Backend& backend, Exchange& http) : backend_(backend), http_(http) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  Exchange& http() const { return http_; }
  const Config& config() const { return backend_.config(); }

  // The gateway's own origin, for links in an answer: "http://localhost:8080".
  std::string origin() const;

  std::string Header(std::string_view name) const { return http_.request().headers.Get(name); }
  std::optional<std::string> Parameter(std::string_view name) const {
    return target.Parameter(name);
  }
  StatusOr<std::optional<int64_t>> IntegerParameter(std::string_view name, int64_t min,
                                                    int64_t max) const;

  // The secret in X-API-Key, or else in "Authorization: Bearer". "e2b_" may stand for "snapvm_".
  StatusOr<std::string> Key() const;

  // A client whose calls carry `secret`, and are cancelled if the HTTP client goes away. For work
  // that must go on then, make another of it with Client::WithToken.
  StatusOr<Client> Daemon(const std::string& secret) const;

  // Asks the daemon who has `secret`, by default the Key. Do this before the body is read.
  StatusOr<Caller> Authenticate();
  StatusOr<Caller> Authenticate(const std::string& secret);

  // For a call whose token the daemon has accepted in another way: counts it as this token's.
  Status Admit(const std::string& token_name);

  // The whole body, of at most kMaxMessageBytes. As JSON, an empty one is {}.
  StatusOr<std::string> ReadWholeBody();
  StatusOr<Json> ReadJson();

  // Counts this call as holding `bytes` of the request in memory, in place of any earlier figure.
  // Fails past a limit.
  Status Reserve(uint64_t bytes);

  Status RespondJson(int status, const Json& body, Headers headers = {}) const;
  Status RespondNoContent() const { return http_.Respond(204, {}); }

  // Set before a handler runs.
  Target target;
  // What each "*" in its route stands for.
  std::vector<std::string> captures;
  // For a request to a guest: the session that its Host or E2b-Sandbox-Id names. May be empty.
  std::string sandbox_id;

 private:
  Backend& backend_;
  Exchange& http_;
  std::optional<std::string> admitted_as_;
  size_t reserved_bytes_ = 0;
};

}  // namespace snapvm::gateway
