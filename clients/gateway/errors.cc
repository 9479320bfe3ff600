#include "clients/gateway/errors.h"

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "base/text.h"

namespace snapvm::gateway {
namespace {

constexpr char kHttpStatusPayload[] = "snapvm/http-status";

}  // namespace

Status WithHttpStatus(int http_status, Status status) {
  status.SetPayload(kHttpStatusPayload, absl::Cord(Cat(http_status)));
  return status;
}

// As the Connect protocol maps them.
int HttpStatusOf(const Status& status) {
  const auto payload = status.GetPayload(kHttpStatusPayload);
  if (int chosen = 0; payload && absl::SimpleAtoi(std::string(*payload), &chosen)) return chosen;
  using Code = absl::StatusCode;
  switch (status.code()) {
    case Code::kOk:
      return 200;
    case Code::kInvalidArgument:
    case Code::kFailedPrecondition:
    case Code::kOutOfRange:
      return 400;
    case Code::kUnauthenticated:
      return 401;
    case Code::kPermissionDenied:
      return 403;
    case Code::kNotFound:
      return 404;
    case Code::kAlreadyExists:
    case Code::kAborted:
      return 409;
    case Code::kResourceExhausted:
      return 429;
    case Code::kCancelled:
      return 499;
    case Code::kUnimplemented:
      return 501;
    case Code::kUnavailable:
      return 503;
    case Code::kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

Status NotImplemented(std::string_view feature) {
  return absl::UnimplementedError(
      Cat("snapvm does not implement ", feature, "; its docs/e2b.md lists what works"));
}

}  // namespace snapvm::gateway
