// What every call shares: the connection, deadlines, checks on the request, and retries.
#pragma once

#include <condition_variable>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cpp/connection.h"
#include "clients/cpp/endpoint.h"
#include "snapvm/client.h"

namespace snapvm::sdk {

// Ends a group of calls, and the waits between their retries. Safe from any thread.
class Canceller {
 public:
  void Cancel();
  void Watch(const std::shared_ptr<Call>& call);

  // CANCELLED if Cancel comes first.
  Status Sleep(Duration duration);

 private:
  Mutex mutex_;
  std::condition_variable changed_;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::weak_ptr<Call>> calls_ ABSL_GUARDED_BY(mutex_);
};

struct CallOptions {
  // For a unary call, the limit on each attempt. 0: none.
  Duration timeout{};
  bool retry = true;
  // The call continues earlier work, so a daemon that is absent has gone away and is waited for.
  bool is_continuation = false;
  Canceller* canceller = nullptr;
};

// Safe from any thread.
class Transport {
 public:
  Transport(Endpoint endpoint, ClientOptions options)
      : token_(endpoint.token()),
        link_(std::make_shared<Link>(std::move(endpoint))),
        options_(std::move(options)) {}

  // Shares the connection of `parent`, with a token and a Cancel of its own.
  Transport(const Transport& parent, std::string token)
      : token_(std::move(token)), link_(parent.link_), options_(parent.options_) {}

  // Ends its calls, present and future.
  void Cancel() { canceller_.Cancel(); }

  const std::string& address() const { return link_->endpoint.address(); }
  const ClientOptions& options() const { return options_; }

  CallOptions Query() const { return {.timeout = options_.query_timeout}; }
  CallOptions QueryOnce() const {
    CallOptions once = Query();
    once.retry = false;
    return once;
  }
  CallOptions Work() const { return {.timeout = options_.work_timeout}; }
  Deadline WorkDeadline() const { return After(options_.work_timeout); }

  template <typename Response>
  StatusOr<Response> Unary(std::string_view method, const Message& request,
                           const CallOptions& options) {
    Response response;
    RETURN_IF_ERROR(Exchange(method, request, response, options));
    return response;
  }

  // Begins a call with its first message, which is `last` unless the client streams.
  StatusOr<std::shared_ptr<Call>> Open(std::string_view method, const Message& first, bool last,
                                       Canceller* canceller = nullptr,
                                       Deadline deadline = kNoDeadline);

  // Runs `attempt`, and again whenever the daemon goes away, as `options` allow.
  Status Retry(const CallOptions& options, const std::function<Status()>& attempt);

 private:
  struct Link {
    explicit Link(Endpoint target) : endpoint(std::move(target)) {}

    const Endpoint endpoint;
    Mutex mutex;
    std::shared_ptr<Connection> connection ABSL_GUARDED_BY(mutex);
    // Of the last attempt to connect that failed.
    Status failure ABSL_GUARDED_BY(mutex);
    Deadline failure_time ABSL_GUARDED_BY(mutex);
  };

  Status Exchange(std::string_view method, const Message& request, Message& response,
                  const CallOptions& options);
  StatusOr<std::shared_ptr<Connection>> Connect();

  const std::string token_;
  const std::shared_ptr<Link> link_;
  const ClientOptions options_;
  Canceller canceller_;
};

// Refuses what the daemon could not parse.
Status CheckRequest(const Message& request);

// For an answer that the API does not allow.
Status ProtocolError(std::string_view what);

inline std::string NewRequestId() { return Hex(RandomBytes(16)); }

template <typename Request>
Request& WithRequestId(Request& request) {
  if (request.request_id().empty()) request.set_request_id(NewRequestId());
  return request;
}

// Passes `data` to `send` in pieces that fit a message.
template <typename Send>
Status InPieces(std::string_view data, const Send& send) {
  constexpr size_t kPieceBytes = 256 * kKiB;
  while (!data.empty()) {
    const std::string_view piece = data.substr(0, kPieceBytes);
    RETURN_IF_ERROR(send(piece));
    data.remove_prefix(piece.size());
  }
  return OkStatus();
}

}  // namespace snapvm::sdk
