#include "clients/cli/mcp/advice.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/cli/format.h"
#include "proto/errors.h"

namespace snapvm::cli::mcp {
namespace {

constexpr size_t kMaxCauseBytes = 2048;
constexpr int kMaxRefusalsShown = 5;
constexpr size_t kMaxRefusalBytes = 300;

const char* Remedy(v1::ErrorReason reason) {
  switch (reason) {
    case v1::POLICY_DENIED:
      return "Only the user can change the policy. Do not work around it; tell them what you need.";
    case v1::APPROVAL_REFUSED:
      return "Only an approver can allow this. Do not work around it; ask the user.";
    case v1::SESSION_PAUSED:
      return "Ask the user to resume it.";
    case v1::SESSION_BUSY:
    case v1::NO_CAPACITY:
      return "Try again in a while.";
    case v1::STEP_INTERRUPTED:
      return "It may have been done in part. Check before you repeat it.";
    case v1::DAEMON_UNAVAILABLE:
      return "Try again, and if that fails too, ask the user to start snapvmd.";
    case v1::TOKEN_INVALID:
    case v1::NOT_PERMITTED:
    case v1::QUOTA_EXCEEDED:
    case v1::SESSION_READ_ONLY:
    case v1::STORE_FULL:
    case v1::STORE_DAMAGED:
    case v1::BOOT_FAILED:
    case v1::USER_NOT_FOUND:
      return "Only the user can mend this; tell them.";
    default:
      return "";
  }
}

}  // namespace

std::string Advise(const Status& failure) {
  // The daemon's own ways out are for its operator. A model with a shell on the host would take
  // them.
  std::string cause;
  for (const absl::string_view clause : absl::StrSplit(failure.message(), "; ")) {
    const bool has_command =
        absl::StrContains(clause, "snapctl ") || absl::StrContains(clause, "snapvmd --");
    if (has_command && !cause.empty()) continue;
    cause += Cat(cause.empty() ? "" : "; ", clause);
  }
  const std::string_view way_out = Remedy(ReasonOf(failure));
  return Cat(Printable(cause, kMaxCauseBytes), way_out.empty() ? "." : ". ", way_out);
}

std::string AdviseOnBlocked(const v1::NetworkUse& use) {
  if (use.refused() == 0) return "";
  std::string text;
  for (int i = 0; i < std::min(use.refusals_size(), kMaxRefusalsShown); ++i) {
    text +=
        Cat("[blocked: ", Printable(FormatConnection(use.refusals(i)), kMaxRefusalBytes), "]\n");
  }
  return text +
         "[The session's policy decides what it may reach, and only the user can change that. If "
         "you need a host, ask them for it.]\n";
}

}  // namespace snapvm::cli::mcp
