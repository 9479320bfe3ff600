#include "vmm/guest/call.h"

#include <string>

#include "proto/errors.h"

namespace snapvm::guest {
namespace {

template <typename Message>
StatusOr<Message> Parse(const StatusOr<std::string>& bytes) {
  RETURN_IF_ERROR(bytes.status());
  Message message;
  if (!message.ParseFromString(*bytes)) {
    return Error(api::INVALID_REQUEST, "the agent cannot read the daemon's message");
  }
  return message;
}

}  // namespace

StatusOr<v1::Request> Call::ReceiveRequest() {
  return Parse<v1::Request>(stream_->Receive(kNoDeadline));
}

StatusOr<v1::Input> Call::Receive(Deadline deadline) {
  return Parse<v1::Input>(stream_->Receive(deadline));
}

Status Call::Send(const v1::Reply& reply) {
  return stream_->Send(reply.SerializeAsString(), kNoDeadline);
}

bool Call::Abandoned() {
  const Status status = stream_->Receive(Deadline()).status();
  return !status.ok() && !absl::IsDeadlineExceeded(status);
}

void Call::Finish(const Status& status) {
  if (status.ok()) {
    result_.set_done(true);
  } else {
    result_.Clear();
    const api::ErrorReason reason = ReasonOf(status);
    v1::Error& error = *result_.mutable_error();
    error.set_reason(reason == api::ERROR_REASON_UNSPECIFIED ? api::GUEST_ERROR : reason);
    error.set_message(std::string(status.message()));
  }
  // If this fails, nobody is left to tell.
  stream_->SendAndClose(result_.SerializeAsString(), kNoDeadline).IgnoreError();
}

void ListenableCall::Listen(std::function<void(const StatusOr<v1::Input>&)> listener) {
  listenable_.Listen([listener = std::move(listener)](const StatusOr<std::string>& bytes) {
    listener(Parse<v1::Input>(bytes));
  });
}

}  // namespace snapvm::guest
