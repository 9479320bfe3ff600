#include "clients/cli/run/past_output.h"

#include <algorithm>

namespace snapvm::cli {
namespace {

constexpr uint64_t kPastHeadBytes = kMiB;
constexpr uint64_t kPastTailBytes = 4 * kMiB;

Status ReadUpTo(const Client& client, v1::AttachRequest request, uint64_t limit, PastOutput& past) {
  request.set_output_offset(past.end);
  ASSIGN_OR_RETURN(CommandHandle handle, client.Attach(std::move(request)));
  while (past.end < limit) {
    ASSIGN_OR_RETURN(const std::optional<v1::CommandUpdate> update, handle.Next());
    if (!update || update->has_ended()) break;
    if (update->has_gap()) {
      past.screen.SkipGap();
      continue;
    }
    past.screen.Take(update->output().data());
    past.end = update->output().offset() + update->output().data().size();
  }
  return OkStatus();
}

}  // namespace

StatusOr<PastOutput> ReadPastOutput(const Client& client, const std::string& session,
                                    const v1::Command& command) {
  v1::AttachRequest request;
  request.set_session(session);
  request.set_command_id(command.id());
  request.set_no_wait(true);
  const uint64_t total = command.output_bytes();
  PastOutput past;
  if (total > kPastHeadBytes + kPastTailBytes) {
    RETURN_IF_ERROR(ReadUpTo(client, request, kPastHeadBytes, past));
    past.screen.SkipGap();
    past.end = std::max(past.end, total - kPastTailBytes);
  }
  RETURN_IF_ERROR(ReadUpTo(client, request, total, past));
  return past;
}

}  // namespace snapvm::cli
