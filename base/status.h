// Helpers around absl::Status. Outside input returns an error; a bug of ours crashes.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace snapvm {

using absl::OkStatus;
using absl::Status;
using absl::StatusOr;

// "<what>: <the text of `error`>", with the canonical code that fits. Remembers `error`.
Status ErrnoError(int error, std::string_view what);

// The same for the present value of errno. `what` must be computed without changing errno.
Status ErrnoError(std::string_view what);

// The errno that `status` was made from, or 0.
int ErrnoOf(const Status& status);

// "<context>: <message>", with the code and payloads of `status`. OK stays OK.
Status Annotate(const Status& status, std::string_view context);

[[noreturn]] void CheckFailed(const char* file, int line, const char* condition);

}  // namespace snapvm

#define SNAPVM_CHECK(condition) \
  ((condition) ? void() : ::snapvm::CheckFailed(__FILE__, __LINE__, #condition))

#define SNAPVM_CONCAT_INNER(a, b) a##b
#define SNAPVM_CONCAT(a, b) SNAPVM_CONCAT_INNER(a, b)

#define RETURN_IF_ERROR(expression) \
  SNAPVM_RETURN_IF_ERROR(SNAPVM_CONCAT(status_, __COUNTER__), expression)
#define SNAPVM_RETURN_IF_ERROR(status, expression)                         \
  do {                                                                     \
    if (::absl::Status status = (expression); !status.ok()) return status; \
  } while (false)

// ASSIGN_OR_RETURN(const Fd file, Open(path));
#define ASSIGN_OR_RETURN(target, expression) \
  SNAPVM_ASSIGN_OR_RETURN(SNAPVM_CONCAT(result_, __COUNTER__), target, expression)
#define SNAPVM_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return std::move(result).status();      \
  target = *std::move(result)
