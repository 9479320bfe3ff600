#include "base/status.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"

namespace snapvm {
namespace {

constexpr char kErrnoPayload[] = "snapvm/errno";

}  // namespace

Status ErrnoError(int error, std::string_view what) {
  const absl::StatusCode code =
      error == 0 ? absl::StatusCode::kUnknown : absl::ErrnoToStatusCode(error);
  Status status(code, std::string(what) + ": " + std::generic_category().message(error));
  status.SetPayload(kErrnoPayload, absl::Cord(std::to_string(error)));
  return status;
}

Status ErrnoError(std::string_view what) { return ErrnoError(errno, what); }

int ErrnoOf(const Status& status) {
  int error = 0;
  const auto payload = status.GetPayload(kErrnoPayload);
  return payload && absl::SimpleAtoi(std::string(*payload), &error) ? error : 0;
}

Status Annotate(const Status& status, std::string_view context) {
  if (status.ok()) return status;
  Status annotated(status.code(), std::string(context) + ": " + std::string(status.message()));
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { annotated.SetPayload(key, value); });
  return annotated;
}

void CheckFailed(const char* file, int line, const char* condition) {
  (void)std::fprintf(stderr, "%s:%d: check failed: %s\n", file, line, condition);
  std::abort();
}

}  // namespace snapvm
