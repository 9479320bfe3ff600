#include "clients/cpp/transport.h"

#include <google/protobuf/descriptor.h>

#include <algorithm>

#include "proto/errors.h"

namespace snapvm::sdk {
namespace {

using google::protobuf::FieldDescriptor;

constexpr size_t kMaxRequestBytes = 4 * kMiB;
constexpr Duration kFirstPause = std::chrono::milliseconds(20);
constexpr Duration kLongestPause = std::chrono::milliseconds(250);
// An attempt that lasts this long has found a daemon, so its failure is a new outage.
constexpr Duration kRecoveredAfter = std::chrono::seconds(5);
constexpr int kMaxOutages = 10;

bool IsUtf8(const std::string& text) {
  for (size_t position = 0; position < text.size();) {
    const auto lead = static_cast<uint8_t>(text[position++]);
    if (lead < 0x80) continue;
    if (lead < 0xc2 || lead > 0xf4) return false;
    // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
    int lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    int highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (int left = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3; left > 0; --left) {
      const auto next = static_cast<uint8_t>(text[position++]);  // At the end, the NUL.
      if (next < lowest || next > highest) return false;
      lowest = 0x80;
      highest = 0xbf;
    }
  }
  return true;
}

// `holder` is the field that `message` is in, or null.
Status CheckStrings(const Message& message, const FieldDescriptor* holder) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool repeated = field->is_repeated();
    for (int i = 0, count = repeated ? reflection.FieldSize(message, field) : 1; i < count; ++i) {
      if (field->type() == FieldDescriptor::TYPE_MESSAGE) {
        RETURN_IF_ERROR(CheckStrings(repeated ? reflection.GetRepeatedMessage(message, field, i)
                                              : reflection.GetMessage(message, field),
                                     field));
      } else if (field->type() == FieldDescriptor::TYPE_STRING) {
        const std::string text = repeated ? reflection.GetRepeatedString(message, field, i)
                                          : reflection.GetString(message, field);
        if (IsUtf8(text)) continue;
        const FieldDescriptor* named = holder != nullptr && holder->is_map() ? holder : field;
        return Error(v1::INVALID_REQUEST, Cat(named->name(), ": ", Quoted(text),
                                              " is not UTF-8; convert it, as with iconv"));
      }
    }
  }
  return OkStatus();
}

}  // namespace

Status CheckRequest(const Message& request) {
  if (const size_t size = request.ByteSizeLong(); size > kMaxRequestBytes) {
    return Error(v1::LIMIT_EXCEEDED, Cat("the request is ", size, " bytes, past the limit of ",
                                         FormatSize(kMaxRequestBytes), "; send less at a time"));
  }
  return CheckStrings(request, nullptr);
}

Status ProtocolError(std::string_view what) {
  return absl::InternalError(Cat("the daemon broke the protocol: ", what));
}

void Canceller::Cancel() {
  const MutexLock lock(mutex_);
  cancelled_ = true;
  for (const std::weak_ptr<Call>& watched : calls_) {
    if (const std::shared_ptr<Call> call = watched.lock()) call->Cancel();
  }
  changed_.notify_all();
}

void Canceller::Watch(const std::shared_ptr<Call>& call) {
  const MutexLock lock(mutex_);
  if (cancelled_) call->Cancel();
  // Only when the list would grow, so that a call costs the same however many are in progress.
  if (calls_.size() == calls_.capacity()) {
    std::erase_if(calls_, [](const std::weak_ptr<Call>& watched) { return watched.expired(); });
    calls_.reserve(2 * calls_.size());
  }
  calls_.push_back(call);
}

Status Canceller::Sleep(Duration duration) {
  MutexLock lock(mutex_);
  const bool cancelled = changed_.wait_for(
      lock, duration, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return cancelled_; });
  return cancelled ? absl::CancelledError("the call was cancelled") : OkStatus();
}

StatusOr<std::shared_ptr<Connection>> Transport::Connect() {
  Link& link = *link_;
  const Deadline asked = Clock::now();
  const MutexLock lock(link.mutex);
  if (link.connection && link.connection->IsUsable()) return link.connection;
  // Those who waited through an attempt share its end, or the last would wait for all the others'.
  if (!link.failure.ok() && link.failure_time > asked) return link.failure;
  StatusOr<std::shared_ptr<Connection>> connection = link.endpoint.Connect();
  if (connection.ok()) return link.connection = *std::move(connection);
  link.failure_time = Clock::now();
  return link.failure = connection.status();
}

StatusOr<std::shared_ptr<Call>> Transport::Open(std::string_view method, const Message& first,
                                                bool last, Canceller* canceller,
                                                Deadline deadline) {
  RETURN_IF_ERROR(CheckRequest(first));
  ASSIGN_OR_RETURN(const std::shared_ptr<Connection> connection, Connect());
  std::shared_ptr<Call> call = connection->NewCall(method, token_, deadline);
  canceller_.Watch(call);
  if (canceller != nullptr) canceller->Watch(call);
  // If this fails, the next Read says why.
  call->Write(first, last, std::min(deadline, WorkDeadline()));
  return call;
}

Status Transport::Exchange(std::string_view method, const Message& request, Message& response,
                           const CallOptions& options) {
  return Retry(options, [&]() -> Status {
    const Deadline deadline = options.timeout.count() > 0 ? After(options.timeout) : kNoDeadline;
    ASSIGN_OR_RETURN(const std::shared_ptr<Call> call,
                     Open(method, request, /*last=*/true, options.canceller, deadline));
    ASSIGN_OR_RETURN(const bool answered, call->Read(response, deadline));
    ASSIGN_OR_RETURN(const bool more, call->Read(response, deadline));
    return answered && !more ? OkStatus() : ProtocolError("a call needs exactly one answer");
  });
}

Status Transport::Retry(const CallOptions& options, const std::function<Status()>& attempt) {
  if (!options.is_continuation) RETURN_IF_ERROR(Connect().status());
  Canceller& canceller = options.canceller != nullptr ? *options.canceller : canceller_;
  Deadline give_up;
  Duration pause{};
  for (int outages = 0;;) {
    const Deadline recovered = After(kRecoveredAfter);
    Status status = attempt();
    if (ReasonOf(status) != v1::DAEMON_UNAVAILABLE) return status;
    if (!options.retry || options_.retry_time.count() <= 0) return status;
    if (outages == 0 || Clock::now() >= recovered) {
      if (++outages > kMaxOutages) return status;
      give_up = After(options_.retry_time);
      pause = kFirstPause;
      if (options_.on_retry) options_.on_retry(status);
    } else if (Clock::now() >= give_up) {
      return Error(v1::DAEMON_UNAVAILABLE,
                   Cat("the daemon at ", Quoted(address()), " went away and was not back within ",
                       FormatDuration(options_.retry_time), "; start snapvmd again"));
    }
    RETURN_IF_ERROR(canceller.Sleep(pause));
    pause = std::min(pause * 2, kLongestPause);
  }
}

}  // namespace snapvm::sdk
