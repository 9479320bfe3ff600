#include "server/proxy/relay.h"

#include "base/text.h"

namespace snapvm::server::proxy {
namespace {

// Tools such as nc close their side once they have sent a request, and go on listening.
constexpr std::chrono::seconds kSilenceAfterLeaving(5);

Status ServersFault(const Status& status) {
  return status.ok() ? status
                     : absl::UnavailableError(Cat("the server failed: ", status.message()));
}

class Relayer {
 public:
  Relayer(Client& client, const Request& request, Stream& server, Scrubber& scrubber,
          ExchangeRecorder& recorder, bool drop_cookies)
      : client_(client),
        request_(request),
        server_(server),
        scrubber_(scrubber),
        recorder_(recorder),
        drop_cookies_(drop_cookies) {}

  StatusOr<bool> Run(const Head& head) {
    server_.Queue(head.Text());
    client_.SendContinue();
    while (true) {
      ASSIGN_OR_RETURN(bool moved, client_.Pump());
      moved |= PassBody();
      moved |= server_.Pump();
      ASSIGN_OR_RETURN(const bool answered, recorder_.begun() ? PassAnswer() : PassHead());
      if (recorder_.begun() && answer_->done()) break;
      if (!moved && !answered) RETURN_IF_ERROR(Wait());
    }
    if (upgraded_) {
      RETURN_IF_ERROR(Tunnel());
      return false;
    }
    return keep_alive_ && body_passed_ && server_.unsent_bytes() == 0 &&
           !head.HasItem("connection", "close");
  }

 private:
  // These three return whether anything changed.

  bool PassBody() {
    if (body_passed_ || server_.unsent_bytes() >= kQueueBytes || server_.write_closed())
      return false;
    const std::string data = client_.TakeBody();
    if (!data.empty()) server_.Queue(request_.chunked() ? Chunk(data) : data);
    NoteSent(data.size());
    body_passed_ = client_.body_taken();
    if (body_passed_ && request_.chunked()) server_.Queue(Chunk(""));
    return !data.empty() || body_passed_;
  }

  StatusOr<bool> PassHead() {
    ASSIGN_OR_RETURN(const bool may_begin, recorder_.MayBegin());
    if (!may_begin) return false;
    StatusOr<std::optional<Head>> read = answer_->ReadHead(server_.received());
    RETURN_IF_ERROR(ServersFault(read.status()));
    if (!*read) {
      if (server_.ended())
        return absl::UnavailableError("the server closed the connection, and did not answer");
      return false;
    }
    Head& head = **read;
    upgraded_ = head.status == 101;
    if (upgraded_ && !(request_.is_websocket() && head.HasItem("upgrade", "websocket"))) {
      return absl::UnavailableError("the server changed to another protocol, unasked");
    }
    if (head.status < 200 && !upgraded_) {
      answer_ = MessageReader::ForAnswer(request_.head.method);
      return true;
    }
    recorder_.record().mutable_request()->set_status(head.status);
    if (request_.is_websocket() && head.status / 100 == 2) {
      return absl::UnavailableError("the server opened no WebSocket, and took it for a GET");
    }
    RETURN_IF_ERROR(scrubber_.Clean(head));
    keep_alive_ = head.keep_alive;
    head.RemoveHopFields();
    head.Remove("alt-svc");  // It offers HTTP/2 or HTTP/3.
    if (drop_cookies_) head.Remove("set-cookie");
    if (upgraded_)
      head.fields.insert(head.fields.end(), {{"Connection", "Upgrade"}, {"Upgrade", "websocket"}});
    recorder_.Begin(head);
    return true;
  }

  StatusOr<bool> PassAnswer() {
    if (!client_.has_room()) return false;
    const size_t unread = server_.received().size();
    std::string data;
    const Status read =
        answer_->ReadBody(server_.received(), server_.ended() && !server_.reset(), data);
    recorder_.Send(scrubber_.Pass(data));
    RETURN_IF_ERROR(ServersFault(read));
    // What is held back of a body that breaks off may be most of a secret.
    if (answer_->done()) recorder_.Send(scrubber_.Flush());
    if (!answer_->done() && server_.ended())
      return absl::UnavailableError("the server broke it off");
    return server_.received().size() < unread;
  }

  Status Tunnel() {
    FrameScrubber frames(scrubber_);
    Stream& guest = client_.stream();
    while (true) {
      ASSIGN_OR_RETURN(bool moved, client_.Pump());
      moved |= server_.Pump();
      if (ByteQueue& up = guest.received(); !up.empty() && server_.unsent_bytes() < kQueueBytes) {
        server_.Queue(up.view());
        NoteSent(up.size());
        up.Drop(up.size());
        moved = true;
      }
      if (ByteQueue& down = server_.received(); !down.empty() && client_.has_room()) {
        recorder_.Send(frames.Pass(down.view()));
        down.Drop(down.size());
        moved = true;
      }
      if (server_.ended() && server_.received().empty()) return OkStatus();
      if (moved) continue;
      if (client_.left() && server_.unsent_bytes() == 0) return OkStatus();
      RETURN_IF_ERROR(client_.poller().Wait({guest.wanted(), server_.wanted()}, kNoDeadline));
    }
  }

  Status Wait() {
    const Status left = absl::CancelledError("the guest broke it off");
    if (client_.left() && request_.secure) return left;
    const Status waited =
        client_.poller().Wait({client_.stream().wanted(), server_.wanted()}, SilenceEnd());
    return absl::IsDeadlineExceeded(waited) ? left : waited;
  }

  Deadline SilenceEnd() {
    const uint64_t received = recorder_.record().received_bytes();
    if (!client_.left()) return kNoDeadline;
    if (std::exchange(heard_bytes_, received) != received)
      silence_end_ = After(kSilenceAfterLeaving);
    return silence_end_;
  }

  void NoteSent(size_t bytes) {
    recorder_.record().set_sent_bytes(recorder_.record().sent_bytes() + bytes);
  }

  Client& client_;
  const Request& request_;
  Stream& server_;
  Scrubber& scrubber_;
  ExchangeRecorder& recorder_;
  const bool drop_cookies_;
  std::unique_ptr<MessageReader> answer_ = MessageReader::ForAnswer(request_.head.method);
  bool body_passed_ = false;
  bool upgraded_ = false;
  bool keep_alive_ = false;
  std::optional<uint64_t> heard_bytes_;  // Of the answer, when silence_end_ was set.
  Deadline silence_end_;
};

}  // namespace

StatusOr<bool> Relay(Client& client, const Request& request, const Head& head, Stream& server,
                     Scrubber& scrubber, ExchangeRecorder& recorder, bool drop_cookies) {
  return Relayer(client, request, server, scrubber, recorder, drop_cookies).Run(head);
}

}  // namespace snapvm::server::proxy
