// One request and its response, both as streams.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "clients/gateway/http/connection.h"

namespace snapvm::gateway {

// One thread may read the body while another writes the response. Once the client has gone, calls
// fail with CANCELLED.
class Exchange {
 public:
  using Handler = std::function<void(Exchange&)>;

  static constexpr Duration kBodyPatience = std::chrono::minutes(1);

  // Runs `handler` for each request, until the connection ends.
  static void ServeAll(Connection& connection, const Handler& handler);

  const RequestHead& request() const { return parser_.head(); }

  // The next bytes of the body, at most 128 KiB. Empty at its end.
  StatusOr<std::string> ReadBody(Duration patience = kBodyPatience);

  // Fields for whatever response is sent, unless that has its own of the same name.
  Headers& default_headers() { return default_headers_; }

  // A whole response.
  Status Respond(int status, Headers headers, std::string_view body = "");

  // A response in pieces, chunked unless it has a length. If End is not reached, or the length is
  // not met, the connection is broken off, so that a client cannot take a part for the whole.
  Status Begin(int status, Headers headers, std::optional<uint64_t> body_bytes = std::nullopt,
               std::string_view first_data = "");
  Status Write(std::string_view data);
  Status End(std::string_view last_data = "");
  bool begun() const { return begun_; }

  // After Begin with no length: sends `data`, which is short, whenever the response has been silent
  // for about `interval`.
  void RepeatWhileSilent(std::string_view data, Duration interval);

  // Runs `callback` on another thread if the client goes away before this exchange is over. It must
  // own what it uses, and must not block.
  void OnHangUp(std::function<void()> callback) { connection_.OnHangUp(std::move(callback)); }

  // Answers with 101, and hands over the socket, and what the client has sent past its request.
  // OnHangUp no longer applies. The connection closes when the handler returns.
  struct Tunnel {
    Socket& socket;
    std::string unread;
  };
  StatusOr<Tunnel> SwitchProtocols(Headers headers);

  // Until this, the server may close the connection to make room for another. Call it once the
  // daemon has accepted the caller, so that strangers cannot keep the room to themselves.
  void MarkAuthenticated() { connection_.SetIdle(false); }

 private:
  explicit Exchange(Connection& connection) : connection_(connection) {}

  // Returns whether the connection can take another request.
  bool Serve(const Handler& handler);
  Status ReadHead();
  std::string MakeHead(int status, Headers headers, std::optional<uint64_t> body_bytes);
  StatusOr<std::string> Frame(std::string_view data);

  Connection& connection_;
  Parser parser_{Parser::Kind::kRequest};
  Headers default_headers_;
  std::atomic<bool> body_read_ = false;
  std::atomic<bool> may_continue_ = false;  // The client waits for "100 Continue".
  bool begun_ = false;
  bool ended_ = false;
  bool has_body_ = false;
  bool chunked_ = false;
  bool keep_alive_ = false;
  std::optional<uint64_t> bytes_left_;
};

}  // namespace snapvm::gateway
