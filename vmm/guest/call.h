// One call from the daemon, as the agent's handlers see it. agent.proto has the conversations.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "base/status.h"
#include "base/time.h"
#include "snapvm/guest/v1/agent.pb.h"
#include "vmm/channel/guest_channel.h"

namespace snapvm::guest {

// In this namespace `v1` is the guest protocol, and `api` the public messages that it borrows.
namespace api = ::snapvm::v1;

// A stream with typed messages. One thread may send while another receives.
//
// A handler takes a Call and returns a Status, which the dispatcher passes to Finish. It need not
// treat a failed Send or Receive specially: the daemon has abandoned the call (CANCELLED) or the
// connection is over (UNAVAILABLE), so it undoes what is half done and returns that error.
class Call {
 public:
  explicit Call(std::unique_ptr<vmm::Stream> stream) : stream_(std::move(stream)) {}

  // The first message. The dispatcher has taken it before a handler runs.
  StatusOr<v1::Request> ReceiveRequest();

  // The next input. DEADLINE_EXCEEDED loses nothing.
  StatusOr<v1::Input> Receive(Deadline deadline = kNoDeadline);

  // Sends a reply that is not the last. Waits while the daemon is behind with this call.
  Status Send(const v1::Reply& reply);

  // Whether the call has been abandoned, for long work that neither sends nor receives. Only for
  // calls that take no input, since it discards any.
  bool Abandoned();

  // The last reply so far. A call with one reply, such as Stat, puts its answer here.
  v1::Reply& result() { return result_; }

  // Sends the last reply and closes the stream. For OK that is `result()` with `done`; otherwise it
  // is an `error` with the status's message and its reason (proto/errors.h), else GUEST_ERROR.
  void Finish(const Status& status);

  // Ends the call with no last reply, and wakes any thread that waits in it.
  void Close() { stream_->Close(); }

 private:
  std::unique_ptr<vmm::Stream> stream_;
  v1::Reply result_;
};

// A call whose inputs can also be pushed, for a handler that has other things to wait for.
class ListenableCall : public Call {
 public:
  explicit ListenableCall(std::unique_ptr<vmm::ListenableStream> stream)
      : ListenableCall(*stream, std::move(stream)) {}

  // Takes the place of Receive, on the terms of ListenableStream::Listen.
  void Listen(std::function<void(const StatusOr<v1::Input>&)> listener);

 private:
  ListenableCall(vmm::ListenableStream& listenable, std::unique_ptr<vmm::ListenableStream>&& stream)
      : Call(std::move(stream)), listenable_(listenable) {}

  vmm::ListenableStream& listenable_;
};

}  // namespace snapvm::guest
