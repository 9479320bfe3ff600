#include "clients/cli/mcp/server.h"

#include <algorithm>
#include <cerrno>
#include <map>

#include "base/fd.h"
#include "base/mutex.h"
#include "base/text.h"
#include "base/thread.h"
#include "clients/cli/mcp/jsonrpc.h"
#include "clients/cli/mcp/protocol.h"
#include "clients/cli/mcp/waits.h"

namespace snapvm::cli::mcp {
namespace {

constexpr size_t kMaxCalls = 64;
constexpr std::chrono::seconds kProgressInterval(2);
// For calls to finish once the input has ended, as it does at once when a script sends requests.
constexpr std::chrono::seconds kFinishTime(10);
// For cancelled calls to clean up. Clients kill a server some seconds after they have left it.
constexpr std::chrono::seconds kCleanUpTime(2);
constexpr std::chrono::milliseconds kHangUpCheckInterval(50);

Json SupportedVersions() {
  Json versions = Json::array({kStatelessVersion});
  for (const std::string_view version : kHandshakeVersions) versions.push_back(version);
  return versions;
}

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(int input, int output, std::shared_ptr<Service> service)
      : input_(input), output_(output), service_(std::move(service)) {}

  Status Run(const std::stop_token& quit) {
    std::thread([self = shared_from_this()] { self->ReadAll(); }).detach();
    MutexLock lock(mutex_);
    changed_.wait(lock, quit, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return ended_; });
    ended_ = true;
    const Deadline deadline = After(kFinishTime);
    while (!calls_.empty() && !quit.stop_requested() && Clock::now() < deadline && !HasHungUp()) {
      changed_.wait_for(lock, kHangUpCheckInterval);
    }
    for (auto& [id, call] : calls_) call.request_stop();
    changed_.wait_for(lock, kCleanUpTime,
                      [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return calls_.empty(); });
    return failure_;
  }

 private:
  // The responses to one line. They are sent when the last of its requests lets go of this.
  class Replies {
   public:
    Replies(std::shared_ptr<Connection> connection, bool is_batch)
        : connection_(std::move(connection)), is_batch_(is_batch) {}
    ~Replies() {
      if (!text_.empty()) connection_->Write(is_batch_ ? Cat("[", text_, "]") : text_);
    }

    void Add(const Json& id, Json outcome) {
      const std::string response = Serialised(Response(id, std::move(outcome)));
      const MutexLock lock(mutex_);
      text_ += Cat(text_.empty() ? "" : ",", response);
    }

   private:
    const std::shared_ptr<Connection> connection_;
    const bool is_batch_;
    Mutex mutex_;
    std::string text_ ABSL_GUARDED_BY(mutex_);
  };

  void ReadAll() {
    RpcReader reader;
    std::string buffer(64 * kKiB, '\0');
    while (true) {
      const StatusOr<size_t> got = ReadSome(input_, buffer);
      const bool more = got.value_or(0) > 0;
      // The last line may lack its end.
      for (RpcLine& line : reader.Feed(more ? std::string_view(buffer.data(), *got) : "\n")) {
        const auto replies = std::make_shared<Replies>(shared_from_this(), line.is_batch);
        for (RpcMessage& message : line.messages) Take(std::move(message), replies);
      }
      if (!more) return End(Annotate(got.status(), "cannot read from the client"));
    }
  }

  void Take(RpcMessage message, const std::shared_ptr<Replies>& replies) {
    switch (message.kind) {
      case RpcMessage::Kind::kRequest:
        if (std::optional<Json> outcome = AnswerAtOnce(message)) {
          return replies->Add(message.id, *std::move(outcome));
        }
        return Begin(std::move(message), replies);
      case RpcMessage::Kind::kNotification:
        if (message.method == "notifications/cancelled") Cancel(Member(message.body, "requestId"));
        return;
      case RpcMessage::Kind::kResponse:  // Nothing was asked.
        return;
      case RpcMessage::Kind::kMalformed:
      case RpcMessage::Kind::kOverLimit:
        return replies->Add(message.id, std::move(message.body));
    }
  }

  // Nothing if the request is for the service.
  std::optional<Json> AnswerAtOnce(const RpcMessage& request) const {
    const Json& version = Member(Member(request.body, "_meta"), kVersionKey);
    const Json supported = SupportedVersions();
    if (!version.is_null() && std::count(supported.begin(), supported.end(), version) == 0) {
      Json outcome = Failure(kUnsupportedVersion, "this version of the protocol is not supported");
      outcome["error"]["data"] = {{"supported", supported}, {"requested", version}};
      return outcome;
    }
    if (request.method == "ping") return Success(Json::object());
    if (request.method == "initialize") {
      const auto* wanted =
          std::ranges::find(kHandshakeVersions, TextMember(request.body, "protocolVersion"));
      Json result = service_->Describe();
      result["protocolVersion"] =
          wanted != kHandshakeVersions.end() ? *wanted : kHandshakeVersions.front();
      return Success(std::move(result));
    }
    if (request.method == "server/discover") {
      Json result = service_->Describe();
      result.erase("serverInfo");
      result["supportedVersions"] = supported;
      return WithResultMeta(request, Success(std::move(result)));
    }
    return std::nullopt;
  }

  // Adds what the stateless revision requires of a result.
  Json WithResultMeta(const RpcMessage& request, Json outcome) const {
    if (Member(Member(request.body, "_meta"), kVersionKey) != kStatelessVersion ||
        !outcome.contains("result")) {
      return outcome;
    }
    Json& result = outcome["result"];
    result["resultType"] = "complete";
    if (!result["_meta"].is_object()) result["_meta"] = Json::object();
    result["_meta"][kServerInfoKey] = service_->Describe()["serverInfo"];
    const std::string& method = request.method;
    if (method.ends_with("/list") || method == "resources/read" || method == "server/discover") {
      result["ttlMs"] = 0;
      result["cacheScope"] = "private";
    }
    return outcome;
  }

  void Begin(RpcMessage request, std::shared_ptr<Replies> replies) {
    const MutexLock lock(mutex_);
    if (ended_) return;
    if (calls_.size() >= kMaxCalls) {
      const std::string problem = Cat(kMaxCalls, " calls are in progress; wait for one to end");
      return replies->Add(request.id, Failure(kInternalError, problem));
    }
    const auto [call, is_new] = calls_.try_emplace(Serialised(request.id));
    if (!is_new) {
      return replies->Add(request.id, Failure(kInvalidRequest, "a call in progress has this id"));
    }
    std::thread([self = shared_from_this(), request = std::move(request), call = call,
                 replies = std::move(replies), cancelled = call->second.get_token()]() mutable {
      Json outcome = self->Work(request, cancelled);
      if (!cancelled.stop_requested()) replies->Add(request.id, std::move(outcome));
      replies.reset();
      const MutexLock done(self->mutex_);
      self->calls_.erase(call);
      self->changed_.notify_all();
    }).detach();
  }

  Json Work(const RpcMessage& request, const std::stop_token& cancelled) {
    // A client that asks for progress may take it as a reason to go on waiting.
    const Json& token = Member(Member(request.body, "_meta"), "progressToken");
    std::jthread ticker;
    if (token.is_string() || token.is_number()) {
      ticker = std::jthread([&](const std::stop_token& done) {
        for (auto waited = kProgressInterval;
             SleepUntil(After(kProgressInterval), done) && !cancelled.stop_requested();
             waited += kProgressInterval) {
          Write(Serialised(Notification("notifications/progress",
                                        {{"progressToken", token}, {"progress", waited.count()}})));
        }
      });
    }
    return WithResultMeta(request, service_->Handle(request.method, request.body, cancelled));
  }

  void Cancel(const Json& id) {
    const MutexLock lock(mutex_);
    if (const auto call = calls_.find(Serialised(id)); call != calls_.end()) {
      call->second.request_stop();
    }
  }

  void Write(std::string line) {
    line += '\n';
    MutexLock lock(output_mutex_);
    const Status written = WriteAll(output_, line);
    lock.unlock();
    if (!written.ok()) End(Annotate(written, "cannot write to the client"));
  }

  bool HasHungUp() const { return WaitFor(output_, /*events=*/0, Clock::now()).ok(); }

  void End(const Status& cause) {
    const MutexLock lock(mutex_);
    ended_ = true;
    if (ErrnoOf(cause) != EPIPE && ErrnoOf(cause) != ECONNRESET) failure_.Update(cause);
    changed_.notify_all();
  }

  const int input_;
  const int output_;
  const std::shared_ptr<Service> service_;

  Mutex output_mutex_;  // Keeps two lines on `output_` apart.

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::map<std::string, std::stop_source> calls_ ABSL_GUARDED_BY(mutex_);  // By id, as JSON.
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  Status failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

Status Serve(int input, int output, std::shared_ptr<Service> service, const std::stop_token& quit) {
  return std::make_shared<Connection>(input, output, std::move(service))->Run(quit);
}

}  // namespace snapvm::cli::mcp
