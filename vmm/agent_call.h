// The daemon's side of one call to a guest's agent. proto/snapvm/guest/v1/agent.proto has the
// calls.
#pragma once

#include <functional>
#include <memory>

#include "snapvm/guest/v1/agent.pb.h"
#include "vmm/channel/channel.h"

namespace snapvm::vmm {

namespace agent = ::snapvm::guest::v1;

// Tells whether whoever wanted a result has gone away. May be empty.
using Cancelled = std::function<bool()>;
inline constexpr std::chrono::milliseconds kCancelCheckInterval(250);
inline Status CallerGone() { return absl::CancelledError("the caller went away"); }

// Destruction abandons the call. One thread may send while another receives.
class AgentCall {
 public:
  // Gives the error to report once the connection is over, when the cause is known elsewhere.
  using ExplainLoss = std::function<Status()>;

  static StatusOr<AgentCall> Start(HostChannel& channel, const agent::Request& request,
                                   Deadline deadline, ExplainLoss explain_loss);

  // CANCELLED if the agent has ended the call; Receive then says why.
  Status Send(const agent::Input& input, Deadline deadline);

  // The next reply. An error reply comes back as an error, with a printable message and only a
  // reason that a guest may give. DEADLINE_EXCEEDED loses nothing.
  StatusOr<agent::Reply> Receive(Deadline deadline, const Cancelled& cancelled = {});

  // As in Stream.
  void WhenReady(std::function<void()> ready) { stream_->WhenReady(std::move(ready)); }

  // Safe from any thread. Wakes Send and Receive.
  void Close() { stream_->Close(); }

 private:
  AgentCall(std::unique_ptr<Stream> stream, ExplainLoss explain_loss)
      : stream_(std::move(stream)), explain_loss_(std::move(explain_loss)) {}

  Status Explain(const Status& status) const;

  std::unique_ptr<Stream> stream_;
  ExplainLoss explain_loss_;
};

// The input that ends a call's inputs.
agent::Input FinishInput();

}  // namespace snapvm::vmm
