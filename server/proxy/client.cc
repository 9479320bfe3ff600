#include "server/proxy/client.h"

#include <sys/socket.h>

#include <map>

#include "base/text.h"
#include "server/net/host_filter.h"

namespace snapvm::server::proxy {
namespace {

// For a handshake, or for the whole head of the next request.
constexpr std::chrono::minutes kIdleTimeout(5);
// How long the rest of a refused body is read, so that its sender gets to the answer.
constexpr std::chrono::seconds kLingerTimeout(30);

Status GuestLeft() { return absl::CancelledError("the guest broke it off"); }

}  // namespace

LocalResponse MakeLocalResponse(int status, v1::Connection::Refusal refusal,
                                std::string_view message) {
  const std::map<int, const char*> reasons = {{200, "OK"},
                                              {400, "Bad Request"},
                                              {403, "Forbidden"},
                                              {413, "Content Too Large"},
                                              {421, "Misdirected Request"},
                                              {429, "Too Many Requests"},
                                              {502, "Bad Gateway"}};
  LocalResponse notice{{.status = status, .reason = reasons.at(status)},
                       Cat("snapvm: ", message, "\n")};
  Head& head = notice.head;
  head.length = notice.body.size();
  head.fields = {{"Content-Type", "text/plain; charset=utf-8"},
                 {"Content-Length", Cat(*head.length)},
                 {"X-Content-Type-Options", "nosniff"}};
  if (refusal != v1::Connection::REFUSAL_UNSPECIFIED) {
    head.Set("Snapvm-Refusal", v1::Connection::Refusal_Name(refusal));
  }
  return notice;
}

Status Client::Handshake(const Tls& tls) {
  const Deadline deadline = After(kIdleTimeout);
  char first = 0;
  ssize_t got = 0;
  while ((got = recv(stream_.socket(), &first, 1, MSG_PEEK)) < 0 && errno == EAGAIN) {
    RETURN_IF_ERROR(poller_.Wait({stream_.wanted()}, deadline));
  }
  if (got <= 0) return GuestLeft();
  if (first != net::kTlsHandshake) return OkStatus();
  ASSIGN_OR_RETURN(TlsSession session, tls.TowardsGuest(destination_.host));
  return stream_.Secure(std::move(session), poller_, deadline);
}

StatusOr<Request> Client::NextRequest() {
  RETURN_IF_ERROR(Await([this] { return stream_.unsent_bytes() == 0; }, kNoDeadline));
  reader_ = MessageReader::ForRequest();
  reading_body_ = head_only_ = keep_alive_ = expects_continue_ = ended_ = false;
  body_ = body_start_ = "";
  body_bytes_ = 0;
  crypto_generichash_init(&body_hash_, nullptr, 0, crypto_generichash_BYTES);

  StatusOr<std::optional<Head>> read;
  const auto has_news = [&] {
    read = reader_->ReadHead(stream_.received());
    return !read.ok() || read->has_value() || left();
  };
  RETURN_IF_ERROR(Await(has_news, After(kIdleTimeout)));
  ASSIGN_OR_RETURN(std::optional<Head> head, std::move(read));
  if (!head) return GuestLeft();
  head_only_ = head->method == "HEAD";
  version_1_0_ = head->version_1_0;
  ASSIGN_OR_RETURN(Request request, CheckRequest(*std::move(head), destination_, stream_.secure()));
  reading_body_ = request.head.has_body;
  keep_alive_ = request.head.keep_alive && !version_1_0_;
  expects_continue_ = request.expects_invitation;
  return request;
}

StatusOr<bool> Client::Pump() {
  RETURN_IF_ERROR(poller_.Check());
  const bool moved = stream_.Pump();
  if (stream_.write_closed()) return GuestLeft();
  if (!reading_body_ || body_.size() >= kQueueBytes) return moved;

  const size_t before = body_.size();
  const size_t unread = stream_.received().size();
  const Status read = reader_->ReadBody(stream_.received(), /*last=*/false, body_);
  reading_body_ = read.ok() && !reader_->done();
  RETURN_IF_ERROR(read);
  const std::string_view news = std::string_view(body_).substr(before);
  crypto_generichash_update(&body_hash_, reinterpret_cast<const unsigned char*>(news.data()),
                            news.size());
  body_bytes_ += news.size();
  body_start_ += news.substr(0, kBodyStartBytes - body_start_.size());
  if (reading_body_ && stream_.ended()) return GuestLeft();
  return moved || stream_.received().size() < unread;
}

Status Client::Await(const std::function<bool()>& condition, Deadline deadline) {
  while (true) {
    ASSIGN_OR_RETURN(const bool moved, Pump());
    if (condition()) return OkStatus();
    if (!moved || Clock::now() >= deadline)
      RETURN_IF_ERROR(poller_.Wait({stream_.wanted()}, deadline));
  }
}

void Client::SendContinue() {
  if (std::exchange(expects_continue_, false)) stream_.Queue("HTTP/1.1 100 Continue\r\n\r\n");
}

std::string Client::TakeBody() {
  if (kept_taken_ == kept_.size()) return std::exchange(body_, {});
  std::string piece = kept_.substr(kept_taken_, kQueueBytes);
  kept_taken_ += piece.size();
  return piece;
}

void Client::DropKeptBody() {
  std::string().swap(kept_);
  kept_taken_ = 0;
}

std::string Client::BodyHash() const {
  if (!body_done()) return "";
  std::string hash(crypto_generichash_BYTES, '\0');
  crypto_generichash_state state = body_hash_;
  crypto_generichash_final(&state, reinterpret_cast<unsigned char*>(hash.data()), hash.size());
  return hash;
}

void Client::Begin(Head head) {
  const bool upgrade = head.status == 101;
  const bool bodiless = head_only_ || upgrade || head.status == 204 || head.status == 304;
  keep_alive_ = keep_alive_ && body_done() && !upgrade;
  chunked_ = !bodiless && !head.length && !version_1_0_;
  if (chunked_) head.Set("Transfer-Encoding", "chunked");
  if (!keep_alive_ && !upgrade) head.Set("Connection", "close");
  stream_.Queue(head.Text());
}

void Client::Send(std::string_view data) {
  if (data.empty() || head_only_) return;
  chunked_ ? stream_.Queue(Chunk(data)) : stream_.Queue(data);
}

void Client::End() {
  if (chunked_) stream_.Queue(Chunk(""));
  ended_ = true;
}

void Client::Send(const LocalResponse& notice) {
  Begin(notice.head);
  Send(notice.body);
  End();
}

void Client::Close() {
  reading_body_ = false;
  const auto after_dropping = [this](const std::function<bool()>& condition, Deadline deadline) {
    return Await(
        [&] {
          stream_.received().Drop(stream_.received().size());
          return condition();
        },
        deadline);
  };
  if (after_dropping([this] { return stream_.unsent_bytes() == 0; }, kNoDeadline).ok()) {
    stream_.Finish();
    after_dropping([this] { return left(); }, After(kLingerTimeout)).IgnoreError();
  }
  shutdown(stream_.socket(), SHUT_RDWR);
}

}  // namespace snapvm::server::proxy
