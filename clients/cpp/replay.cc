#include "snapvm/replay.h"

#include "clients/cpp/streams.h"

namespace snapvm {

Status ReplayClient::ReadRecording(
    const v1::ReadRecordingRequest& request,
    const std::function<Status(const v1::RecordingPart&)>& take) const {
  ASSIGN_OR_RETURN(auto download, sdk::Download<v1::RecordingPart>::Open(
                                      *transport_, "ReplayService/ReadRecording", request));
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<v1::RecordingPart> part, download.Next());
    if (!part) return OkStatus();
    RETURN_IF_ERROR(take(*part));
  }
}

StatusOr<v1::ReplaySummary> ReplayClient::Replay(
    const v1::ReplayRequest& request,
    const std::function<Status(const v1::StepReplay&)>& take) const {
  ASSIGN_OR_RETURN(const std::shared_ptr<sdk::Call> call,
                   transport_->Open("ReplayService/Replay", request, /*last=*/true));
  while (true) {
    v1::ReplayResponse response;
    ASSIGN_OR_RETURN(const bool more, call->Read(response, kNoDeadline));
    if (!more) return sdk::ProtocolError("a replay ended with no summary");
    if (response.has_summary()) return response.summary();
    if (response.has_step()) RETURN_IF_ERROR(take(response.step()));
  }
}

}  // namespace snapvm
