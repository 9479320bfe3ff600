// What an agent and its model said. snapvm/v1/transcript.proto says what the call does.
#pragma once

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "snapvm/client.h"
#include "snapvm/v1/transcript.pb.h"

namespace snapvm {

// Safe to use from many threads. It shares the client's connection, and may outlive the client.
class TranscriptClient {
 public:
  explicit TranscriptClient(const Client& client) : transport_(client.transport()) {}

  // Passes `take` each step whole, on the calling thread. An error from it ends the call, and is
  // what it returns. Of a step over 256 MiB the rest is left out, and a GAP says so.
  absl::Status Read(const v1::ReadTranscriptRequest& request,
                    const std::function<absl::Status(const v1::TranscriptStep&)>& take) const;

 private:
  std::shared_ptr<sdk::Transport> transport_;
};

}  // namespace snapvm
