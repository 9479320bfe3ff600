#include "clients/cpp/connection.h"

#include <fcntl.h>
#include <google/protobuf/empty.pb.h>
#include <grpcpp/channel.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/security/credentials.h>
#include <poll.h>

#include <atomic>
#include <condition_variable>
#include <optional>

#include "base/mutex.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"

namespace snapvm::sdk {
namespace {

using Codec = grpc::SerializationTraits<Message>;

constexpr int kMaxResponseBytes = 128 * kMiB;
// A call that any caller may make, and that a working daemon answers at once.
constexpr std::string_view kProbeMethod = "TokenService/GetCaller";
constexpr Duration kProbeTimeout = std::chrono::seconds(5);

std::chrono::system_clock::time_point ToWallClock(Deadline deadline) {
  if (deadline == kNoDeadline) return std::chrono::system_clock::time_point::max();
  return std::chrono::system_clock::now() + (deadline - Clock::now());
}

class GrpcConnection final : public Connection,
                             public std::enable_shared_from_this<GrpcConnection> {
 public:
  GrpcConnection(std::shared_ptr<grpc::Channel> channel, Fd watched, std::string address)
      : channel_(std::move(channel)),
        stub_(channel_),
        watched_(std::move(watched)),
        address_(std::move(address)) {}

  bool IsUsable() const override {
    if (!watched_.valid()) return !unusable_ && channel_->GetState(false) == GRPC_CHANNEL_READY;
    pollfd entry{watched_.get(), POLLRDHUP, 0};
    return !unusable_ && poll(&entry, 1, 0) <= 0;
  }

  std::unique_ptr<Call> NewCall(std::string_view method, const std::string& token,
                                Deadline deadline) override;

  void MarkUnusable() { unusable_ = true; }
  grpc::GenericStub& stub() { return stub_; }
  const std::string& address() const { return address_; }

 private:
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::GenericStub stub_;
  // A copy of gRPC's socket, which notices a hang-up only during a call. None if gRPC dialled.
  const Fd watched_;
  const std::string address_;
  std::atomic<bool> unusable_ = false;
};

class GrpcCall final : public Call {
 public:
  GrpcCall(std::shared_ptr<GrpcConnection> connection, std::string_view method, std::string token,
           Deadline deadline)
      : connection_(std::move(connection)),
        method_(Cat("/snapvm.v1.", method)),
        token_(std::move(token)) {
    if (deadline != kNoDeadline) context_.set_deadline(ToWallClock(deadline));
    if (!token_.empty()) context_.AddMetadata("authorization", "Bearer " + token_);
    // The headers go out with the first message, so StartCall has nothing to wait for.
    context_.set_initial_metadata_corked(true);
    stream_ = connection_->stub().PrepareCall(&context_, method_, &queue_);
    stream_->StartCall(nullptr);
  }

  ~GrpcCall() override {
    if (!outcome_) {
      context_.TryCancel();
      Finish(kNoDeadline);
    }
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  bool Write(const Message& message, bool last, Deadline deadline) override {
    if (write_closed_) return false;
    grpc::ByteBuffer buffer;
    bool owned = false;
    SNAPVM_CHECK(Codec::Serialize(message, &buffer, &owned).ok());
    grpc::WriteOptions options;
    if (last) options.set_last_message();
    Operation operation;
    stream_->Write(buffer, options, &operation);
    const bool written = Await(operation, deadline);
    write_closed_ = last || !written;
    return written;
  }

  bool CloseWrite(Deadline deadline) override {
    if (std::exchange(write_closed_, true)) return false;
    Operation operation;
    stream_->WritesDone(&operation);
    return Await(operation, deadline);
  }

  StatusOr<bool> Read(Message& message, Deadline deadline) override {
    if (!outcome_) {
      grpc::ByteBuffer buffer;
      Operation operation;
      stream_->Read(&buffer, &operation);
      if (!Await(operation, deadline)) {
        Finish(deadline);
      } else if (Codec::Deserialize(&buffer, &message).ok()) {
        return true;
      } else {
        context_.TryCancel();
        Finish(deadline);
        outcome_ = absl::InternalError(Cat("the daemon sent a malformed ", message.GetTypeName()));
      }
    }
    RETURN_IF_ERROR(outcome_.value_or(OkStatus()));
    return false;
  }

  void Cancel() override {
    cancelled_ = true;
    context_.TryCancel();
  }

 private:
  struct Operation {
    bool done = false;
    bool ok = false;
  };

  // Whichever thread comes first takes events from the queue, for itself and for the other.
  bool Await(Operation& operation, Deadline deadline) {
    MutexLock lock(mutex_);
    while (!operation.done) {
      if (Clock::now() >= deadline) {
        timed_out_ = true;
        context_.TryCancel();
        deadline = kNoDeadline;
      }
      if (polling_) {
        polled_.wait_until(lock, deadline);
        continue;
      }
      polling_ = true;
      lock.unlock();
      void* tag = nullptr;
      bool ok = false;
      const auto event = queue_.AsyncNext(&tag, &ok, ToWallClock(deadline));
      lock.lock();
      polling_ = false;
      if (event == grpc::CompletionQueue::GOT_EVENT) *static_cast<Operation*>(tag) = {true, ok};
      polled_.notify_all();
    }
    return operation.ok;
  }

  void Finish(Deadline deadline) {
    grpc::Status status;
    Operation operation;
    stream_->Finish(&status, &operation);
    Await(operation, deadline);
    outcome_ = Translate(status);
    if (absl::IsUnavailable(*outcome_)) connection_->MarkUnusable();
  }

  // Whether the daemon cancelled this call because it is stopping. gRPC cancels every call that
  // arrives between the start of a shutdown and the hang-up, whereas a daemon that cancelled only
  // this one, as for a revoked token, still answers the next.
  bool DaemonIsStopping() const {
    if (!connection_->IsUsable() || method_.ends_with(kProbeMethod)) return true;
    const Deadline deadline = After(kProbeTimeout);
    GrpcCall probe(connection_, kProbeMethod, token_, deadline);
    google::protobuf::Empty message;
    probe.Write(message, /*last=*/true, deadline);
    return ReasonOf(probe.Read(message, deadline).status()) == v1::DAEMON_UNAVAILABLE;
  }

  Status Translate(const grpc::Status& status) const {
    if (status.ok()) return OkStatus();
    const auto code = static_cast<absl::StatusCode>(status.error_code());
    const auto& trailers = context_.GetServerTrailingMetadata();
    if (const auto named = trailers.find(kReasonMetadataKey); named != trailers.end()) {
      v1::ErrorReason reason = v1::ERROR_REASON_UNSPECIFIED;
      v1::ErrorReason_Parse(std::string(named->second.data(), named->second.size()), &reason);
      return Error(code, reason, status.error_message());
    }
    if (cancelled_) return absl::CancelledError("the call was cancelled");
    const std::string daemon = Cat("the daemon at ", Quoted(connection_->address()));
    const std::string name = method_.substr(method_.rfind('/') + 1);
    if (timed_out_ || code == absl::StatusCode::kDeadlineExceeded) {
      return absl::DeadlineExceededError(
          Cat(daemon, " did not answer ", name, " in time; see its log"));
    }
    if (code == absl::StatusCode::kUnavailable ||
        (code == absl::StatusCode::kCancelled && DaemonIsStopping())) {
      return Error(v1::DAEMON_UNAVAILABLE, Cat(daemon, " went away"));
    }
    // The TCP port and the token socket turn these away too early to add a reason.
    if (code == absl::StatusCode::kNotFound && token_.starts_with("snapvm_public_")) {
      return Error(v1::SESSION_NOT_FOUND, status.error_message());
    }
    if (code == absl::StatusCode::kResourceExhausted && token_.starts_with("snapvm_signed_")) {
      return Error(v1::NO_CAPACITY, status.error_message());
    }
    if (code == absl::StatusCode::kUnauthenticated) {
      return Error(v1::TOKEN_INVALID, status.error_message());
    }
    if (code == absl::StatusCode::kCancelled && !token_.empty()) {
      return {code, Cat(daemon, " cut ", name, " short; its token may have been revoked or ",
                        "rotated, which 'snapctl whoami' shows")};
    }
    if (!status.error_message().empty()) return {code, status.error_message()};
    if (code == absl::StatusCode::kUnimplemented) {
      return {code, Cat(daemon, " does not know the call ", name, "; it needs a newer release")};
    }
    return {code, Cat(daemon, " ended ", name, " with ", absl::StatusCodeToString(code))};
  }

  const std::shared_ptr<GrpcConnection> connection_;
  const std::string method_;
  const std::string token_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> timed_out_ = false;

  bool write_closed_ = false;      // The writing thread's.
  std::optional<Status> outcome_;  // The reading thread's.

  Mutex mutex_;  // Also guards each Operation.
  std::condition_variable polled_;
  bool polling_ ABSL_GUARDED_BY(mutex_) = false;
};

std::unique_ptr<Call> GrpcConnection::NewCall(std::string_view method, const std::string& token,
                                              Deadline deadline) {
  return std::make_unique<GrpcCall>(shared_from_this(), method, token, deadline);
}

}  // namespace

StatusOr<std::shared_ptr<Connection>> Connection::Adopt(Fd socket, std::string address) {
  Fd watched(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
  if (!watched.valid()) return ErrnoError("copy the daemon's socket");
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  // Left to grow its windows, gRPC would buffer megabytes for each stream that is read slowly. On
  // one host there is no latency for them to hide.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, static_cast<int>(512 * kKiB));
  return std::make_shared<GrpcConnection>(
      grpc::CreateCustomInsecureChannelFromFd("snapvmd", socket.Release(), arguments),
      std::move(watched), std::move(address));
}

StatusOr<std::shared_ptr<Connection>> Connection::Dial(const HostPort& numeric,
                                                       const HostPort& name,
                                                       const std::string& authority,
                                                       Deadline deadline) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  arguments.SetSslTargetNameOverride(name.ToString());
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Transport decides what is repeated, and when to connect again.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A command may be silent for hours, and a network can fail without a word.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  std::shared_ptr<grpc::Channel> channel =
      grpc::CreateCustomChannel(Cat(numeric.is_ipv6() ? "ipv6:" : "ipv4:", numeric.ToString()),
                                grpc::SslCredentials({.pem_root_certs = authority}), arguments);
  for (auto state = channel->GetState(true); state != GRPC_CHANNEL_READY;
       state = channel->GetState(true)) {
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE ||
        !channel->WaitForStateChange(state, ToWallClock(deadline))) {
      return Error(v1::DAEMON_UNAVAILABLE,
                   Cat(name.ToString(), " answers in TLS, but not as a daemon; give the address ",
                       "that snapvmd has as --listen"));
    }
  }
  return std::make_shared<GrpcConnection>(std::move(channel), Fd(), name.ToString());
}

}  // namespace snapvm::sdk
