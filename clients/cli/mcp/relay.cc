#include "clients/cli/mcp/relay.h"

#include <algorithm>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/cli/mcp/relay_script.h"
#include "clients/cli/mcp/service.h"
#include "clients/cli/output.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::cli::mcp {
namespace {

constexpr uint64_t kMaxStepBytes = 48 * kMiB;
constexpr size_t kMaxRequestsFromServer = 64;
constexpr size_t kMaxEchoedIdBytes = 256;
constexpr size_t kMaxErrorsShownBytes = 16 * kKiB;
constexpr size_t kStderrTailBytes = 600;
// For the command to exit once its input has ended; then for its snapshot.
constexpr std::chrono::seconds kExitTime(10);
constexpr std::chrono::minutes kSettleTime(10);

Status ProtocolViolation(std::string_view what) {
  return absl::AbortedError(Cat("the server ", what));
}

}  // namespace

StatusOr<std::unique_ptr<Relay>> Relay::Open(const Client& client, v1::ExecRequest request,
                                             Duration timeout) {
  request.mutable_spec()->set_open_input(true);
  // Should this process be killed, the tool's grants still come to an end.
  *request.mutable_spec()->mutable_timeout() = ToProto(timeout + 2 * kExitTime);
  ASSIGN_OR_RETURN(CommandHandle handle, client.Exec(std::move(request)));
  return std::unique_ptr<Relay>(new Relay(std::move(handle), After(timeout)));
}

Relay::Relay(CommandHandle handle, Deadline deadline)
    : handle_(std::move(handle)),
      deadline_(deadline),
      reader_([this] { ReadAll(); }),
      writer_([this] { WriteAll(); }) {}

Relay::~Relay() {
  handle_.Cancel();
  const MutexLock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
}

void Relay::Notify(std::string_view method, Json params) {
  const MutexLock lock(mutex_);
  Post(Notification(method, std::move(params)));
}

StatusOr<Json> Relay::Ask(std::string_view method, Json params, const std::stop_token& cancelled) {
  if (cancelled.stop_requested()) return absl::CancelledError("cancelled");
  // Random, since a late answer may be waiting in the pipe, or in a snapshot that comes back.
  const Json id = Hex(RandomBytes(8));
  MutexLock lock(mutex_);
  awaited_id_ = id;
  Post(Request(id, method, std::move(params)));
  changed_.wait_until(lock, cancelled, deadline_, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return outcome_ || !violation_.ok() || server_exited_ || end_;
  });
  awaited_id_ = nullptr;
  if (std::optional<Json> outcome = std::exchange(outcome_, std::nullopt))
    return *std::move(outcome);
  RETURN_IF_ERROR(violation_);
  if (server_exited_ || end_) return absl::UnavailableError("the server gave no answer");
  if (method != "initialize") Post(Notification("notifications/cancelled", {{"requestId", id}}));
  return cancelled.stop_requested()
             ? absl::CancelledError("cancelled")
             : absl::DeadlineExceededError("the server did not answer in time");
}

StatusOr<v1::CommandUpdate::Report> Relay::Finish() {
  MutexLock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, kExitTime, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return end_ || !violation_.ok();
  });
  if (!end_) {
    lock.unlock();
    // It may have exited, and be waiting only for its snapshot.
    handle_.Signal(SIGKILL).IgnoreError();
    lock.lock();
  }
  changed_.wait_for(lock, kSettleTime,
                    [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return end_.has_value(); });
  return end_.value_or(Error(v1::GUEST_ERROR, "the guest does not let the step end"));
}

std::string Relay::StderrTail() const {
  const std::string_view words = ToStd(absl::StripAsciiWhitespace(errors_));
  return Printable(words.substr(words.size() - std::min(words.size(), kStderrTailBytes)));
}

void Relay::ReadAll() {
  RpcReader reader;
  uint64_t received_bytes = 0;
  while (true) {
    const StatusOr<std::optional<v1::CommandUpdate>> next = handle_.Next();
    const v1::CommandUpdate update = next.value_or(std::nullopt).value_or(v1::CommandUpdate());
    const std::string& data = update.output().data();
    received_bytes += data.size();
    std::vector<RpcLine> lines;
    if (update.output().stream() == v1::Output::STDERR) {
      TakeErrors(data);
    } else if (received_bytes <= kMaxStepBytes) {
      lines = reader.Feed(data);
    }

    const MutexLock lock(mutex_);
    changed_.notify_all();
    for (RpcLine& line : lines) {
      for (RpcMessage& message : line.messages) Take(std::move(message));
    }
    if (received_bytes > kMaxStepBytes || update.has_gap()) {
      violation_.Update(
          ProtocolViolation(Cat("printed more than ", FormatSize(kMaxStepBytes), " in one call")));
    }
    if (!next.ok()) end_ = next.status();
    if (update.has_ended()) end_ = update.ended();
    if (end_) return;
  }
}

void Relay::WriteAll() {
  MutexLock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return !unsent_.empty() || closing_;
    });
    const std::string bytes = std::exchange(unsent_, {});
    lock.unlock();
    // The reader learns of any trouble.
    if (bytes.empty()) return handle_.CloseInput().IgnoreError();
    if (!handle_.WriteInput(bytes).ok()) return;
    lock.lock();
  }
}

void Relay::TakeErrors(std::string_view bytes) {
  errors_ += bytes;
  errors_.erase(0, errors_.size() - std::min(errors_.size(), 2 * kStderrTailBytes));
  const std::string_view shown = bytes.substr(0, kMaxErrorsShownBytes - errors_shown_bytes_);
  errors_shown_bytes_ += shown.size();
  for (const absl::string_view line : absl::StrSplit(ToAbsl(shown), '\n', absl::SkipWhitespace())) {
    PrintNotice(Cat("server: ", line));
  }
}

void Relay::Take(RpcMessage message) {
  const bool awaited = !awaited_id_.is_null() && message.id == awaited_id_;
  switch (message.kind) {
    case RpcMessage::Kind::kResponse:
      if (awaited && !outcome_ && violation_.ok()) outcome_ = std::move(message.body);
      return;
    case RpcMessage::Kind::kRequest:
      if (++requests_from_server_ > kMaxRequestsFromServer) {
        violation_.Update(ProtocolViolation(
            Cat("made more than ", kMaxRequestsFromServer, " requests in one call")));
      } else if (Serialised(message.id).size() <= kMaxEchoedIdBytes) {
        const bool is_ping = message.method == "ping";
        Post(Response(message.id,
                      is_ping ? Success(Json::object()) : UnknownMethod(message.method)));
      }
      return;
    case RpcMessage::Kind::kNotification:
      server_exited_ |= message.method == kExitedNotification;
      return;
    case RpcMessage::Kind::kMalformed:
      // Servers print banners here, and a step may begin in the middle of a line.
      if (!awaited) return;
      [[fallthrough]];
    case RpcMessage::Kind::kOverLimit:
      violation_.Update(ProtocolViolation(
          Cat("sent what cannot be read: ", TextMember(message.body["error"], "message"))));
  }
}

void Relay::Post(const Json& message) {
  if (closing_) return;
  unsent_ += Serialised(message) + "\n";
  changed_.notify_all();
}

}  // namespace snapvm::cli::mcp
