#include "clients/gateway/preview/relay.h"

#include <array>
#include <atomic>
#include <future>

#include "base/text.h"
#include "base/thread.h"
#include "clients/gateway/errors.h"
#include "clients/gateway/preview/answer_reader.h"
#include "clients/gateway/preview/fields.h"
#include "snapvm/v1/port.pb.h"

namespace snapvm::gateway::preview {
namespace {

// Nothing wakes a thread that waits for a request's body, so it looks up this often.
constexpr Duration kUploadPollTime = std::chrono::milliseconds(250);

Status BadGateway(std::string_view message) {
  return WithHttpStatus(502, absl::UnavailableError(ToAbsl(message)));
}

// The connection's thread reads from the guest. A second thread writes to it, and keeps the time.
class Relayer {
 public:
  Relayer(const Visit& visit, Exchange& http, sdk::Call& guest, const RelayLimits& limits)
      : visit_(visit), http_(http), guest_(guest), limits_(limits), answer_(http.request()) {}

  Status Run() {
    // On this thread, so that a "100 Continue" cannot land inside the answer.
    StatusOr<std::string> first = http_.ReadBody(Duration::zero());
    ASSIGN_OR_RETURN(sender_, StartThread("preview", [&](const std::stop_token& stop) {
                       if (Status status = Upload(std::move(first), stop); !status.ok()) {
                         Fail(std::move(status));
                       }
                       uploaded_.set_value();
                       WatchSilence(stop);
                     }));
    Status status = Download();
    guest_.Cancel();
    sender_ = {};
    const MutexLock lock(mutex_);
    return status.ok() || failure_.ok() ? status : failure_;
  }

 private:
  // False if the guest takes no more. Its answer may still be on the way.
  bool Send(std::string data) {
    v1::ConnectRequest request;
    request.set_data(std::move(data));
    const Deadline deadline = After(limits_.answer);
    if (guest_.Write(request, /*last=*/false, deadline)) return true;
    if (Clock::now() >= deadline) Fail(TimedOut("read nothing", limits_.answer));
    return false;
  }

  // Empty once the guest has ended its direction.
  StatusOr<std::string> Receive() {
    for (v1::ConnectResponse response;;) {
      const StatusOr<bool> more = guest_.Read(response, kNoDeadline);
      if (!more.ok()) return BadGateway("The connection to the sandbox broke");
      if (!*more || response.end()) return "";
      if (!response.data().empty()) return std::move(*response.mutable_data());
    }
  }

  Status Upload(StatusOr<std::string> piece, const std::stop_token& stop) {
    if (!Send(HeadForGuest(visit_, http_.request()))) return OkStatus();
    const bool chunked = !http_.request().body_bytes;
    Deadline give_up = After(Exchange::kBodyPatience);
    for (; !stop.stop_requested(); piece = http_.ReadBody(kUploadPollTime)) {
      if (absl::IsDeadlineExceeded(piece.status())) {
        if (Clock::now() < give_up) continue;
        return WithHttpStatus(408, piece.status());
      }
      RETURN_IF_ERROR(piece.status());
      const bool last = piece->empty();
      if (last && !chunked) break;
      if (!Send(chunked ? Chunk(*piece) : *std::move(piece)) || last) break;
      give_up = After(Exchange::kBodyPatience);
    }
    return OkStatus();
  }

  void WatchSilence(const std::stop_token& stop) {
    const Deadline head_due = After(limits_.answer);
    last_byte_ = Clock::now();
    // A head that comes a byte at a time buys no time.
    const auto due = [&] { return answered_ ? last_byte_.load() + limits_.silence : head_due; };
    while (Clock::now() < due()) {
      if (!SleepUntil(std::min(due(), After(limits_.silence)), stop)) return;
    }
    Fail(answered_ ? TimedOut("was silent", limits_.silence)
                   : TimedOut("gave no answer", limits_.answer));
  }

  Status Download() {
    while (!answer_.done()) {
      ASSIGN_OR_RETURN(const std::string data, Receive());
      last_byte_ = Clock::now();
      const StatusOr<std::string> body = answer_.Feed(data);
      if (!body.ok()) {
        return BadGateway(Cat("The sandbox's answer was refused: ", body.status().message()));
      }
      if (answer_.switched()) return Tunnel(*body);
      if (!answer_.has_head()) continue;
      if (!answered_.exchange(true)) RETURN_IF_ERROR(BeginAnswer());
      RETURN_IF_ERROR(answer_.done() ? http_.End(*body) : http_.Write(*body));
    }
    if (answer_.head().status < 300 && http_.request().body_bytes != 0) FinishUpload();
    return OkStatus();
  }

  Status BeginAnswer() {
    if (visit_.at_own_origin) http_.default_headers() = {};
    return http_.Begin(answer_.head().status, FieldsForVisitor(visit_, answer_.head().headers),
                       answer_.body_bytes());
  }

  // A server may accept a body before it has read it, and breaking the call drops what is under
  // way.
  void FinishUpload() {
    uploaded_.get_future().wait();
    sender_ = {};
    const Deadline deadline = After(limits_.closing);
    guest_.CloseWrite(deadline);
    for (v1::ConnectResponse response; Clock::now() < deadline && !response.end() &&
                                       guest_.Read(response, deadline).value_or(false);) {
    }
  }

  Status Tunnel(const std::string& first) {
    answered_ = true;
    sender_ = {};
    Headers fields = FieldsForVisitor(visit_, answer_.head().headers);
    fields.Add("Upgrade", "websocket");
    ASSIGN_OR_RETURN(Exchange::Tunnel tunnel, http_.SwitchProtocols(std::move(fields)));
    std::promise<void> visitor_ended;
    ASSIGN_OR_RETURN(const std::jthread inbound,
                     StartThread("websocket", [&](const std::stop_token& stop) {
                       const bool closed = CopyToGuest(tunnel);
                       visitor_ended.set_value();
                       if (closed) SleepUntil(After(limits_.closing), stop);
                       guest_.Cancel();
                     }));
    const Status status = CopyToVisitor(tunnel.socket, first);
    // Closing a socket that has unread bytes resets it, and the visitor may then miss the last
    // ones.
    if (status.ok()) {
      tunnel.socket.CloseWrite();
      visitor_ended.get_future().wait_for(limits_.closing);
    }
    tunnel.socket.Shutdown();
    guest_.Cancel();
    return status;
  }

  // Returns whether the guest may have more to say.
  bool CopyToGuest(Exchange::Tunnel& tunnel) {
    if (!tunnel.unread.empty() && !Send(std::move(tunnel.unread))) return true;
    std::array<char, 64 * kKiB> buffer;
    while (Clock::now() < last_byte_.load() + limits_.silence) {
      const StatusOr<size_t> got = tunnel.socket.Read(buffer, last_byte_.load() + limits_.silence);
      if (absl::IsDeadlineExceeded(got.status())) continue;
      if (!got.ok()) return false;
      if (*got == 0) return guest_.CloseWrite(After(limits_.closing));
      last_byte_ = Clock::now();
      if (!Send(std::string(buffer.data(), *got))) return true;
    }
    return false;
  }

  Status CopyToVisitor(Socket& socket, std::string data) {
    do {
      RETURN_IF_ERROR(socket.Write(data, limits_.answer));
      ASSIGN_OR_RETURN(data, Receive());
      last_byte_ = Clock::now();
    } while (!data.empty());
    return OkStatus();
  }

  static Status TimedOut(std::string_view what, Duration limit) {
    return absl::DeadlineExceededError(
        Cat("The server in the sandbox ", what, " for ", FormatDuration(limit)));
  }

  // Ends the other thread's wait for the guest, and gives the cause.
  void Fail(Status status) {
    const MutexLock lock(mutex_);
    failure_.Update(std::move(status));
    guest_.Cancel();
  }

  const Visit& visit_;
  Exchange& http_;
  sdk::Call& guest_;
  const RelayLimits limits_;
  AnswerReader answer_;
  std::atomic<bool> answered_ = false;
  std::atomic<Deadline> last_byte_ = Clock::now();
  std::promise<void> uploaded_;
  Mutex mutex_;
  Status failure_ ABSL_GUARDED_BY(mutex_);
  std::jthread sender_;
};

}  // namespace

Status Relay(const Visit& visit, Exchange& http, sdk::Call& guest, const RelayLimits& limits) {
  return Relayer(visit, http, guest, limits).Run();
}

}  // namespace snapvm::gateway::preview
