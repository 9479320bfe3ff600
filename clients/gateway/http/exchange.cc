#include "clients/gateway/http/exchange.h"

#include <array>

#include "absl/strings/match.h"
#include "base/text.h"

namespace snapvm::gateway {
namespace {

// Longer than the 60 s of most proxies and the 300 s of httpx's pool, so that it is the client who
// closes, and no request of its meets a closing connection.
constexpr Duration kIdleTimeout = std::chrono::seconds(330);
constexpr Duration kHeadTimeout = std::chrono::seconds(20);
constexpr Duration kLingerTime = std::chrono::seconds(5);

// Closing a socket that has unread bytes resets it, and the client may then miss its answer.
void Linger(Socket& socket) {
  socket.CloseWrite();
  const Deadline deadline = After(kLingerTime);
  std::array<char, 16 * kKiB> dropped;
  while (Clock::now() < deadline && socket.Read(dropped, deadline).value_or(0) > 0) {
  }
}

}  // namespace

void Exchange::ServeAll(Connection& connection, const Handler& handler) {
  for (Duration wait = kHeadTimeout; connection.AwaitInput(After(wait)).ok(); wait = kIdleTimeout) {
    connection.SetIdle(true);
    Exchange exchange(connection);
    const bool reusable = exchange.Serve(handler);
    connection.Forget();
    connection.SetIdle(true);
    if (reusable) continue;
    if (exchange.ended_) Linger(connection.socket());
    return;
  }
}

bool Exchange::Serve(const Handler& handler) {
  if (const Status status = ReadHead(); !status.ok()) {
    if (absl::IsCancelled(status)) return false;
    const int code = absl::IsResourceExhausted(status)  ? 431
                     : absl::IsDeadlineExceeded(status) ? 408
                                                        : 400;
    Respond(code, {{"Content-Type", "text/plain; charset=utf-8"}}, Cat(status.message(), "\n"))
        .IgnoreError();
    return false;
  }
  body_read_ = parser_.done();
  may_continue_ = absl::EqualsIgnoreCase(request().headers.Get("Expect"), "100-continue");
  handler(*this);
  return ended_ && keep_alive_;
}

Status Exchange::ReadHead() {
  const Deadline deadline = After(kHeadTimeout);
  for (std::string none; !parser_.head_done();) {
    RETURN_IF_ERROR(connection_.Advance(parser_, none, deadline));
  }
  if (!request().target.starts_with('/')) {
    return absl::InvalidArgumentError("the request's target must be a path: this is no proxy");
  }
  if (request().headers.Count("Host") != 1) {
    return absl::InvalidArgumentError("a request must have one Host header");
  }
  return OkStatus();
}

StatusOr<std::string> Exchange::ReadBody(Duration patience) {
  if (may_continue_.exchange(false)) RETURN_IF_ERROR(connection_.Write(StatusLine(100) + "\r\n"));
  const Deadline deadline = After(patience);
  std::string data;
  while (data.empty() && !parser_.done()) {
    RETURN_IF_ERROR(connection_.Advance(parser_, data, deadline));
  }
  body_read_ = parser_.done();
  return data;
}

std::string Exchange::MakeHead(int status, Headers headers, std::optional<uint64_t> body_bytes) {
  SNAPVM_CHECK(!std::exchange(begun_, true));
  may_continue_ = false;
  for (const auto& [name, value] : default_headers_.fields()) {
    if (!headers.Has(name)) headers.Add(name, value);
  }
  const bool is_modern = parser_.head().version >= 11;
  const bool may_have_body = status != 204 && status != 304;
  has_body_ = may_have_body && request().method != "HEAD";
  chunked_ = has_body_ && !body_bytes && is_modern;
  bytes_left_ = body_bytes;
  keep_alive_ = is_modern && parser_.head().keep_alive && body_read_;
  if (may_have_body && body_bytes) headers.Set("Content-Length", Cat(*body_bytes));
  if (chunked_) headers.Set("Transfer-Encoding", "chunked");
  if (!keep_alive_) headers.Set("Connection", "close");
  return StatusLine(status) + FormatHeaders(headers);
}

StatusOr<std::string> Exchange::Frame(std::string_view data) {
  if (!has_body_ || data.empty()) return "";
  if (bytes_left_) {
    if (data.size() > *bytes_left_) return absl::DataLossError("the body outgrew its length");
    *bytes_left_ -= data.size();
  }
  return chunked_ ? Chunk(data) : std::string(data);
}

Status Exchange::Respond(int status, Headers headers, std::string_view body) {
  const std::string head = MakeHead(status, std::move(headers), body.size());
  RETURN_IF_ERROR(connection_.Write(has_body_ ? Cat(head, body) : head));
  ended_ = true;
  return OkStatus();
}

Status Exchange::Begin(int status, Headers headers, std::optional<uint64_t> body_bytes,
                       std::string_view first_data) {
  const std::string head = MakeHead(status, std::move(headers), body_bytes);
  ASSIGN_OR_RETURN(const std::string framed, Frame(first_data));
  return connection_.Write(head + framed);
}

Status Exchange::Write(std::string_view data) {
  ASSIGN_OR_RETURN(const std::string framed, Frame(data));
  return connection_.Write(framed);
}

Status Exchange::End(std::string_view last_data) {
  connection_.StopRepeating();
  ASSIGN_OR_RETURN(std::string framed, Frame(last_data));
  if (chunked_) framed += Chunk("");
  RETURN_IF_ERROR(connection_.Write(framed));
  if (has_body_ && bytes_left_.value_or(0) > 0) {
    return absl::DataLossError("the body fell short of its length");
  }
  ended_ = true;
  return OkStatus();
}

void Exchange::RepeatWhileSilent(std::string_view data, Duration interval) {
  SNAPVM_CHECK(begun_ && !bytes_left_);
  connection_.RepeatWhileSilent(Frame(data).value_or(""), interval);
}

StatusOr<Exchange::Tunnel> Exchange::SwitchProtocols(Headers headers) {
  SNAPVM_CHECK(!std::exchange(begun_, true));
  headers.Set("Connection", "Upgrade");
  connection_.Forget();
  RETURN_IF_ERROR(connection_.Write(StatusLine(101) + FormatHeaders(headers)));
  return Tunnel{connection_.socket(), connection_.TakeUnread()};
}

}  // namespace snapvm::gateway
