// Reading a session's steps with their output, and running them again. snapvm/v1/replay.proto says
// what each call does.
#pragma once

#include <functional>
#include <memory>

#include "snapvm/client.h"
#include "snapvm/v1/replay.pb.h"

namespace snapvm {

// Each call passes on its results as they come, on the calling thread. An error from `take` ends
// the call, and is returned. A call is not repeated if the daemon goes away in the middle of it.
// Output, names and contents in the results were chosen by the guest. Safe from many threads.
class ReplayClient {
 public:
  explicit ReplayClient(const Client& client) : transport_(client.transport()) {}

  absl::Status ReadRecording(
      const v1::ReadRecordingRequest& request,
      const std::function<absl::Status(const v1::RecordingPart&)>& take) const;

  // Waits as long as the steps take. A step that differs is not an error of the call.
  absl::StatusOr<v1::ReplaySummary> Replay(
      const v1::ReplayRequest& request,
      const std::function<absl::Status(const v1::StepReplay&)>& take) const;

 private:
  std::shared_ptr<sdk::Transport> transport_;
};

}  // namespace snapvm
