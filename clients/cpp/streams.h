// The two shapes of transfer. Each message must pass within the client's work timeout.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "clients/cpp/transport.h"

namespace snapvm::sdk {

// One request, and many responses.
template <typename Response>
class Download {
 public:
  // Waits for the first response, so that a refusal shows here. Only this much is safe to retry:
  // the guest's files may have changed by the time that a daemon is back.
  static StatusOr<Download> Open(Transport& transport, std::string_view method,
                                 const Message& request) {
    Download download(transport.options().work_timeout);
    RETURN_IF_ERROR(transport.Retry({}, [&]() -> Status {
      ASSIGN_OR_RETURN(download.call_, transport.Open(method, request, /*last=*/true));
      ASSIGN_OR_RETURN(download.first_, download.Next());
      return OkStatus();
    }));
    return download;
  }

  // Nothing at the end.
  StatusOr<std::optional<Response>> Next() {
    if (first_) return std::exchange(first_, std::nullopt);
    Response response;
    ASSIGN_OR_RETURN(const bool more, call_->Read(response, After(timeout_)));
    return more ? std::optional(std::move(response)) : std::nullopt;
  }

 private:
  explicit Download(Duration timeout) : timeout_(timeout) {}

  Duration timeout_;
  std::shared_ptr<Call> call_;
  std::optional<Response> first_;
};

// `start`, many requests and `finish`; then responses, of which the last is the result.
template <typename Request, typename Response>
class Upload {
 public:
  static StatusOr<Upload> Open(Transport& transport, std::string_view method,
                               typename Request::Start start) {
    Request request;
    *request.mutable_start() = std::move(WithRequestId(start));
    ASSIGN_OR_RETURN(std::shared_ptr<Call> call, transport.Open(method, request, /*last=*/false));
    return Upload(std::move(call), transport.options().work_timeout);
  }

  // The daemon may end the call early: with an error, or with the result of an earlier call that
  // had the same request id. In that case the rest is dropped, and Finish gives that result.
  Status Send(const Request& request) {
    return call_->Write(request, /*last=*/false, After(timeout_)) ? OkStatus() : Drain(nullptr);
  }

  StatusOr<Response> Finish(const std::function<void(const Response&)>& on_response = nullptr) {
    Request request;
    request.set_finish(true);
    call_->Write(request, /*last=*/true, After(timeout_));
    RETURN_IF_ERROR(Drain(on_response));
    if (!latest_) return ProtocolError("a transfer ended with no result");
    return *latest_;
  }

 private:
  Upload(std::shared_ptr<Call> call, Duration timeout)
      : call_(std::move(call)), timeout_(timeout) {}

  Status Drain(const std::function<void(const Response&)>& on_response) {
    while (true) {
      Response response;
      ASSIGN_OR_RETURN(const bool more, call_->Read(response, After(timeout_)));
      if (!more) return OkStatus();
      if (on_response) on_response(response);
      latest_ = std::move(response);
    }
  }

  std::shared_ptr<Call> call_;
  Duration timeout_;
  std::optional<Response> latest_;
};

}  // namespace snapvm::sdk
