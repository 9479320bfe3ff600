#include "server/machine/output_relay.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::server {
namespace {

// No more than the agent lets wait when it is short of memory, or the command would stall.
constexpr uint64_t kAcknowledgeBytes = 64 * kKiB;
constexpr int kAcknowledgePieces = 64;

v1::Exit Sanitised(v1::Exit exit) {
  exit.set_status(std::clamp(exit.status(), 0, 255));
  exit.set_detail(Printable(exit.detail(), 1024));
  exit.mutable_shortages()->Truncate(std::min(exit.shortages_size(), 8));
  if (exit.has_cpu_time()) {
    constexpr std::chrono::hours kMaxCpuTime(24 * 3650);
    *exit.mutable_cpu_time() =
        ToProto(std::clamp<Duration>(FromProto(exit.cpu_time()), {}, kMaxCpuTime));
  }
  return exit;
}

}  // namespace

StatusOr<std::optional<v1::Exit>> OutputRelay::Run(vmm::AgentCall& call,
                                                   std::optional<Duration> timeout,
                                                   const Take& take) {
  while (true) {
    StatusOr<guest::v1::Reply> reply = call.Receive(timeout ? After(*timeout) : kNoDeadline);
    if (absl::IsDeadlineExceeded(reply.status())) return std::nullopt;
    RETURN_IF_ERROR(reply.status());
    const uint64_t size = reply->output().data().size();
    guest::v1::Input input;
    input.set_acknowledged(reply->output().offset() + size);
    RETURN_IF_ERROR(take(*reply));
    unacknowledged_bytes_ += size;
    if (size > 0 && (unacknowledged_bytes_ >= kAcknowledgeBytes ||
                     ++unacknowledged_pieces_ >= kAcknowledgePieces)) {
      call.Send(input, kNoDeadline).IgnoreError();  // The next Receive tells of any trouble.
      unacknowledged_bytes_ = unacknowledged_pieces_ = 0;
    }
    if (reply->has_exit()) return Sanitised(reply->exit());
    if (reply->done()) return Error(v1::GUEST_ERROR, "the guest's agent gave no exit status");
  }
}

StatusOr<v1::Exit> RelayUntilExit(vmm::AgentCall& call, const OutputRelay::Take& take) {
  ASSIGN_OR_RETURN(std::optional<v1::Exit> exit, OutputRelay().Run(call, std::nullopt, take));
  return *std::move(exit);
}

}  // namespace snapvm::server
