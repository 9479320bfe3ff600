// The steps that change a guest's files, as calls to its agent. Clients and replays share these.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/machine/guest.h"

namespace snapvm::server {

struct FileStep {
  v1::Step::Kind kind;
  std::string summary;
  std::vector<v1::GuestPath> paths;  // What it changes.
  agent::Request request;
};

// Each checks its request.
StatusOr<FileStep> PlanFileStep(const v1::WriteFileRequest::Start& start);
StatusOr<FileStep> PlanFileStep(const v1::CopyInRequest::Start& start);
StatusOr<FileStep> PlanFileStep(const v1::MakeDirectoryRequest& request);
StatusOr<FileStep> PlanFileStep(const v1::MoveFileRequest& request);
StatusOr<FileStep> PlanFileStep(const v1::RemoveFileRequest& request);

using PayloadSink = std::function<Status(const agent::Input&)>;

// Makes a call that takes a payload. `produce` passes its pieces to the sink, and returns the first
// error from that. If it fails by itself, the call is abandoned.
Status SendToGuest(Guest& guest, const agent::Request& request,
                   const std::function<Status(const PayloadSink&)>& produce);

}  // namespace snapvm::server
