// The guest's side of an inspected connection: its requests come in, and answers go out.
#pragma once

#include <sodium.h>

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "server/proxy/redactor.h"
#include "server/proxy/request.h"
#include "server/proxy/stream.h"

namespace snapvm::server::proxy {

// So much of each body goes on record, and so much is shown to an approver.
inline constexpr size_t kRecordedBodyBytes = kKiB;
inline constexpr size_t kApprovedBodyBytes = 16 * kKiB;
// With room for a secret that begins in what is shown.
inline constexpr size_t kBodyStartBytes = kApprovedBodyBytes + kMaxSpellingBytes;
static_assert(kBodyStartBytes <= kQueueBytes);

// An answer of the daemon's own.
struct LocalResponse {
  Head head;
  std::string body;
};

// `refusal` may be unspecified.
LocalResponse MakeLocalResponse(int status, v1::Connection::Refusal refusal,
                                std::string_view message);

// For one thread. Each call that waits fails as Poller::Wait does, or with CANCELLED if the guest
// has left.
class Client {
 public:
  Client(Fd socket, Destination destination, const Poller& poller)
      : stream_(std::move(socket)), destination_(std::move(destination)), poller_(poller) {}

  const Poller& poller() const { return poller_; }
  Stream& stream() { return stream_; }

  // Makes the handshake, if the guest begins one. Also fails as Stream::Secure.
  Status Handshake(const Tls& tls);

  // Also fails as CheckRequest.
  StatusOr<Request> NextRequest();

  // Moves what it can, and returns whether anything changed. INVALID_ARGUMENT for a bad body.
  StatusOr<bool> Pump();
  Status Await(const std::function<bool()>& condition, Deadline deadline);
  // Whether it has closed its side, which it may do and still listen.
  bool left() const { return stream_.ended() || stream_.write_closed(); }
  // The same, even if not all that it sent before has been read. Any thread may say so.
  bool leaving() const { return leaving_ || left(); }
  void NoteLeaving() {
    if (!leaving_.exchange(true)) poller_.Wake();
  }

  // The request's body.

  // Asks for it, if the guest waits for that.
  void SendContinue();
  // What has come since the last call. Only so much comes until it is taken.
  std::string TakeBody();
  bool body_done() const { return reader_->done(); }
  bool body_taken() const { return body_done() && body_.empty() && kept_taken_ == kept_.size(); }
  // Makes room for more, before any is taken. It is all still there after it has been.
  void KeepBody() { kept_ += std::exchange(body_, {}); }
  const std::string& kept_body() const { return kept_; }
  void DropKeptBody();
  uint64_t body_bytes() const { return body_bytes_; }
  const std::string& body_start() const { return body_start_; }
  // As Exchange.body_hash.
  std::string BodyHash() const;

  // The answer. These only queue it.

  // `head` has no fields about its connection, unless it ends HTTP.
  void Begin(Head head);
  void Send(std::string_view data);
  void End();
  void Send(const LocalResponse& notice);
  bool has_room() const { return stream_.unsent_bytes() < kQueueBytes; }

  // Whether the answer is whole, and another request may follow.
  bool reusable() const { return ended_ && keep_alive_; }

  // Delivers what is queued, and closes the connection.
  void Close();

 private:
  Stream stream_;
  const Destination destination_;
  const Poller& poller_;
  std::atomic<bool> leaving_ = false;

  std::unique_ptr<MessageReader> reader_;
  bool reading_body_ = false;
  bool head_only_ = false;
  bool version_1_0_ = false;
  bool keep_alive_ = false;
  bool expects_continue_ = false;
  std::string body_;
  std::string kept_;  // Comes before that.
  size_t kept_taken_ = 0;
  std::string body_start_;
  uint64_t body_bytes_ = 0;
  crypto_generichash_state body_hash_{};

  bool chunked_ = false;
  bool ended_ = false;
};

}  // namespace snapvm::server::proxy
