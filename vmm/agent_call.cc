#include "vmm/agent_call.h"

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"
#include "vmm/reply_bounds.h"

namespace snapvm::vmm {
namespace {

// A guest must not be able to claim, say, that the store is damaged or the daemon is going away.
bool GuestMayReport(v1::ErrorReason reason) {
  return reason == v1::INVALID_REQUEST || reason == v1::LIMIT_EXCEEDED ||
         reason == v1::NO_CAPACITY ||
         (reason >= v1::COMMAND_NOT_FOUND && reason <= v1::FILE_NO_SPACE &&
          v1::ErrorReason_IsValid(reason));
}

}  // namespace

StatusOr<AgentCall> AgentCall::Start(HostChannel& channel, const agent::Request& request,
                                     Deadline deadline, ExplainLoss explain_loss) {
  StatusOr<std::unique_ptr<Stream>> stream = channel.Open();
  if (!stream.ok()) return absl::IsUnavailable(stream.status()) ? explain_loss() : stream.status();
  AgentCall call(*std::move(stream), std::move(explain_loss));
  // If the agent has refused already, Receive tells why.
  const Status sent = call.stream_->Send(request.SerializeAsString(), deadline);
  if (!sent.ok() && !absl::IsCancelled(sent)) return call.Explain(sent);
  return call;
}

Status AgentCall::Send(const agent::Input& input, Deadline deadline) {
  return Explain(stream_->Send(input.SerializeAsString(), deadline));
}

StatusOr<agent::Reply> AgentCall::Receive(Deadline deadline, const Cancelled& cancelled) {
  StatusOr<std::string> message;
  do {
    if (cancelled && cancelled()) return CallerGone();
    message =
        stream_->Receive(cancelled ? std::min(deadline, After(kCancelCheckInterval)) : deadline);
  } while (absl::IsDeadlineExceeded(message.status()) && Clock::now() < deadline);
  if (absl::IsCancelled(message.status())) {
    return Error(v1::GUEST_ERROR, "the guest's agent dropped the call");
  }
  if (!message.ok()) return Explain(message.status());

  if (HasTooManyFields(*message)) {
    return Error(v1::GUEST_ERROR, "the guest's agent sent a reply with too many fields");
  }
  agent::Reply reply;
  if (!reply.ParseFromString(*message)) {
    return Error(v1::GUEST_ERROR, "the guest's agent sent a malformed reply");
  }
  if (reply.has_error()) {
    const v1::ErrorReason reason = reply.error().reason();
    return Error(GuestMayReport(reason) ? reason : v1::GUEST_ERROR,
                 Printable(reply.error().message(), 1024));
  }
  reply.DiscardUnknownFields();
  return reply;
}

Status AgentCall::Explain(const Status& status) const {
  if (absl::IsDeadlineExceeded(status)) {
    return absl::DeadlineExceededError("the guest's agent did not answer in time");
  }
  return absl::IsUnavailable(status) ? explain_loss_() : status;
}

agent::Input FinishInput() {
  agent::Input input;
  input.set_finish(true);
  return input;
}

}  // namespace snapvm::vmm
