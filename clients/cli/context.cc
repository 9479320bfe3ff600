#include "clients/cli/context.h"

#include <cstdlib>

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/output.h"
#include "proto/json.h"

namespace snapvm::cli {

Status Context::PrintResult(const google::protobuf::Message& message, std::string_view text) const {
  return json() ? PrintJson(message) : Print(text);
}

Status Context::ForEach(std::span<const std::string> words, const Action& act) const {
  Status failure;
  for (size_t i = 0; i < words.size(); ++i) {
    const bool numbered = i > 0 && !request_id().empty();
    Status status = act(words[i], numbered ? Cat(request_id(), "/", i) : request_id());
    if (status.ok()) continue;
    if (!failure.ok()) PrintNotice(ToStd(failure.message()));
    failure = std::move(status);
    // The rest would only fail in the same words.
    if (ReasonOf(failure) == v1::DAEMON_UNAVAILABLE) break;
  }
  return failure;
}

StatusOr<Duration> RetryTime() {
  const char* variable = std::getenv("SNAPVM_RETRY_TIME");
  if (variable == nullptr || *variable == '\0') return ClientOptions().retry_time;
  StatusOr<Duration> time = ParseDuration(variable);
  if (!time.ok()) return Annotate(time.status(), "SNAPVM_RETRY_TIME");
  return time;
}

Status PrintJson(const google::protobuf::Message& message) {
  ASSIGN_OR_RETURN(const std::string json, ToJson(message));
  return Print(json + "\n");
}

}  // namespace snapvm::cli
