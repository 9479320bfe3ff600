#include "proto/errors.h"

#include <string>

#include "absl/strings/cord.h"

namespace snapvm {
namespace {

absl::StatusCode CodeFor(v1::ErrorReason reason) {
  using Code = absl::StatusCode;
  switch (reason) {
    case v1::INVALID_REQUEST:
    case v1::LIMIT_EXCEEDED:
    case v1::REQUEST_ID_REUSED:
    case v1::REF_AMBIGUOUS:
    case v1::IMAGE_INVALID:
    case v1::POLICY_INVALID:
    case v1::BUNDLE_INVALID:
      return Code::kInvalidArgument;
    case v1::NAME_IN_USE:
    case v1::FILE_EXISTS:
      return Code::kAlreadyExists;
    case v1::DAEMON_UNAVAILABLE:
      return Code::kUnavailable;
    case v1::NO_CAPACITY:
    case v1::QUOTA_EXCEEDED:
    case v1::FILE_NO_SPACE:
    case v1::STORE_FULL:
      return Code::kResourceExhausted;
    case v1::SESSION_NOT_FOUND:
    case v1::STEP_NOT_FOUND:
    case v1::SNAPSHOT_NOT_FOUND:
    case v1::IMAGE_NOT_FOUND:
    case v1::COMMAND_NOT_FOUND:
    case v1::USER_NOT_FOUND:
    case v1::FILE_NOT_FOUND:
    case v1::TOKEN_NOT_FOUND:
    case v1::APPROVAL_NOT_FOUND:
    case v1::SECRET_NOT_FOUND:
    case v1::REMOTE_NOT_FOUND:
      return Code::kNotFound;
    case v1::SESSION_PAUSED:
    case v1::SESSION_FAILED:
    case v1::SNAPSHOT_IN_USE:
    case v1::SNAPSHOT_INCOMPATIBLE:
    case v1::BOOT_FAILED:
    case v1::BUILD_FAILED:
    case v1::COMMAND_CLOSED:
    case v1::SHELL_BUSY:
    case v1::PORT_CLOSED:
    case v1::FILE_IS_DIRECTORY:
    case v1::FILE_NOT_DIRECTORY:
    case v1::FILE_NOT_EMPTY:
    case v1::STORE_TOO_NEW:
    case v1::SESSION_READ_ONLY:
    case v1::SESSION_HELD:
    case v1::BUNDLE_TOO_NEW:
    case v1::DISK_UNREADABLE:
    case v1::DISK_NOT_SYNCED:
    case v1::SESSION_ELSEWHERE:
    case v1::REMOTE_REFUSED:
    case v1::REMOTE_KEY_WRONG:
    case v1::REMOTE_TOO_NEW:
    case v1::REMOTE_IN_USE:
      return Code::kFailedPrecondition;
    case v1::SESSION_BUSY:
    case v1::STEP_INTERRUPTED:
    case v1::REMOTE_UNREACHABLE:
      return Code::kAborted;
    case v1::FILE_PERMISSION_DENIED:
    case v1::NOT_PERMITTED:
    case v1::POLICY_TOO_WIDE:
    case v1::POLICY_DENIED:
    case v1::APPROVAL_REFUSED:
      return Code::kPermissionDenied;
    case v1::TOKEN_INVALID:
      return Code::kUnauthenticated;
    case v1::STORE_DAMAGED:
    case v1::REMOTE_DAMAGED:
      return Code::kDataLoss;
    default:
      return Code::kUnknown;
  }
}

}  // namespace

absl::Status Error(v1::ErrorReason reason, std::string_view message) {
  return Error(CodeFor(reason), reason, message);
}

absl::Status Error(absl::StatusCode code, v1::ErrorReason reason, std::string_view message) {
  absl::Status status(code, absl::string_view(message.data(), message.size()));
  status.SetPayload(kReasonMetadataKey, absl::Cord(v1::ErrorReason_Name(reason)));
  return status;
}

v1::ErrorReason ReasonOf(const absl::Status& status) {
  v1::ErrorReason reason = v1::ERROR_REASON_UNSPECIFIED;
  if (const auto name = status.GetPayload(kReasonMetadataKey)) {
    v1::ErrorReason_Parse(std::string(*name), &reason);
  }
  return reason;
}

}  // namespace snapvm
