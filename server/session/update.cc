#include "server/session/update.h"

#include <algorithm>

#include "base/text.h"
#include "proto/errors.h"
#include "server/core/validation.h"

namespace snapvm::server {
namespace {

Status ApplySize(v1::Session& session, const v1::Machine& wanted) {
  const v1::Machine& present = session.machine();
  if (wanted.disk_bytes() != 0 && wanted.disk_bytes() < present.disk_bytes()) {
    return Error(
        v1::INVALID_REQUEST,
        Cat("the disk of ", Quoted(session.name()), " has ", FormatSize(present.disk_bytes()),
            ", and cannot shrink; 'snapctl image commit' makes an image of its files"));
  }
  v1::Machine merged = MachineAfterBoot(session);
  merged.MergeFrom(wanted);
  ASSIGN_OR_RETURN(v1::Machine pending, ResolveMachine(merged, v1::Image()));
  if (pending.memory_bytes() == present.memory_bytes()) pending.clear_memory_bytes();
  if (pending.disk_bytes() == present.disk_bytes()) pending.clear_disk_bytes();
  if (pending.cpus() == present.cpus()) pending.clear_cpus();
  session.clear_pending_machine();
  if (pending.ByteSizeLong() > 0) *session.mutable_pending_machine() = pending;
  return OkStatus();
}

}  // namespace

Status ApplyUpdate(v1::Session& session, const v1::UpdateSessionRequest& update) {
  ASSIGN_OR_RETURN(*session.mutable_settings(),
                   ApplySettings(session.settings(), update.settings()));
  Labels& labels = *session.mutable_labels();
  for (const std::string& key : update.remove_session_labels()) labels.erase(key);
  for (const auto& [key, value] : update.set_session_labels()) labels[key] = value;
  RETURN_IF_ERROR(CheckLabels(labels));
  return update.has_machine() ? ApplySize(session, update.machine()) : OkStatus();
}

v1::Machine MachineAfterBoot(const v1::Session& session) {
  v1::Machine machine = session.machine();
  machine.MergeFrom(session.pending_machine());
  // A rewind may have brought a larger disk since.
  machine.set_disk_bytes(std::max(machine.disk_bytes(), session.machine().disk_bytes()));
  return machine;
}

}  // namespace snapvm::server
