#include "server/machine/file_steps.h"

#include "server/core/locks.h"
#include "server/core/validation.h"

namespace snapvm::server {
namespace {

StatusOr<FileStep> StepOn(v1::Step::Kind kind, const v1::GuestPath& path) {
  RETURN_IF_ERROR(CheckPath(path));
  return FileStep{.kind = kind, .summary = path.path(), .paths = {path}};
}

}  // namespace

StatusOr<FileStep> PlanFileStep(const v1::WriteFileRequest::Start& start) {
  RETURN_IF_ERROR(CheckMode(start.mode()));
  ASSIGN_OR_RETURN(FileStep step, StepOn(v1::Step::WRITE_FILE, start.file()));
  *step.request.mutable_write()->mutable_file() = start.file();
  if (start.has_mode()) step.request.mutable_write()->set_mode(start.mode());
  return step;
}

StatusOr<FileStep> PlanFileStep(const v1::CopyInRequest::Start& start) {
  const std::string& name = start.name_in_directory();
  if (!name.empty()) RETURN_IF_ERROR(CheckPath(name));
  // Only the guest knows whether the tree goes inside the destination, so all of that may change.
  ASSIGN_OR_RETURN(FileStep step, StepOn(v1::Step::COPY_IN, start.destination()));
  *step.request.mutable_copy_in()->mutable_destination() = start.destination();
  step.request.mutable_copy_in()->set_name_in_directory(name);
  return step;
}

StatusOr<FileStep> PlanFileStep(const v1::MakeDirectoryRequest& request) {
  RETURN_IF_ERROR(CheckMode(request.mode()));
  ASSIGN_OR_RETURN(FileStep step, StepOn(v1::Step::MAKE_DIRECTORY, request.directory()));
  *step.request.mutable_make_directory()->mutable_directory() = request.directory();
  if (request.has_mode()) step.request.mutable_make_directory()->set_mode(request.mode());
  return step;
}

StatusOr<FileStep> PlanFileStep(const v1::MoveFileRequest& request) {
  RETURN_IF_ERROR(CheckPath(request.destination()));
  ASSIGN_OR_RETURN(FileStep step, StepOn(v1::Step::MOVE_FILE, request.source()));
  step.summary += Cat(" to ", request.destination());
  step.paths.emplace_back(request.source()).set_path(request.destination());
  *step.request.mutable_move()->mutable_source() = request.source();
  step.request.mutable_move()->set_destination(request.destination());
  return step;
}

StatusOr<FileStep> PlanFileStep(const v1::RemoveFileRequest& request) {
  ASSIGN_OR_RETURN(FileStep step, StepOn(v1::Step::REMOVE_FILE, request.file()));
  *step.request.mutable_remove()->mutable_file() = request.file();
  step.request.mutable_remove()->set_recursive(request.recursive());
  return step;
}

Status SendToGuest(Guest& guest, const agent::Request& request,
                   const std::function<Status(const PayloadSink&)>& produce) {
  ASSIGN_OR_RETURN(vmm::AgentCall call, guest.StartCall(request));
  bool agent_ended_it = false;
  const auto send = [&](const agent::Input& input) {
    const Status status = call.Send(input, After(kMaxWait));
    agent_ended_it = absl::IsCancelled(status);
    return status;
  };
  return guest.UnlessDiskStalls(call, [&] {
    Status status = produce(send);
    if (status.ok()) status = send(vmm::FinishInput());
    if (!status.ok() && !agent_ended_it) return status;
    return call.Receive(After(kMaxWait)).status();
  });
}

}  // namespace snapvm::server
