#include "server/records/import_limits.h"

#include "audit/history.h"
#include "proto/errors.h"
#include "server/core/validation.h"

namespace snapvm::server {
namespace {

// Each must fit into a page of a list, beside others.
constexpr uint64_t kMaxListedBytes = 3 * kMiB / 2;

Status CheckMachine(const v1::Machine& machine) {
  ASSIGN_OR_RETURN(const v1::Machine resolved, ResolveMachine(machine, v1::Image()));
  if (machine.memory_bytes() == resolved.memory_bytes() &&
      machine.disk_bytes() == resolved.disk_bytes() && machine.cpus() == resolved.cpus()) {
    return OkStatus();
  }
  return absl::InvalidArgumentError("a machine has no size");
}

Status CheckSnapshot(const records::Snapshot& snapshot) {
  const v1::Snapshot& info = snapshot.info();
  RETURN_IF_ERROR(CheckSize("a snapshot", info.ByteSizeLong(), 64 * kKiB));
  RETURN_IF_ERROR(CheckMachine(info.machine()));
  RETURN_IF_ERROR(CheckImageName(info.image()));
  if (!info.session_id().empty()) RETURN_IF_ERROR(CheckName("session", info.session_name()));
  if (snapshot.memory().size_bytes() == info.machine().memory_bytes() &&
      snapshot.disk().size_bytes() == info.machine().disk_bytes()) {
    return OkStatus();
  }
  return absl::InvalidArgumentError("a snapshot's memory or disk is not of its machine's size");
}

Status CheckSession(const v1::Session& session) {
  RETURN_IF_ERROR(CheckSize("a session", session.ByteSizeLong(), kMaxListedBytes));
  RETURN_IF_ERROR(CheckName("session", session.name()));
  RETURN_IF_ERROR(CheckImageName(session.image()));
  RETURN_IF_ERROR(CheckMachine(session.machine()));
  RETURN_IF_ERROR(ResolveMachine(session.pending_machine(), v1::Image()).status());
  RETURN_IF_ERROR(CheckLabels(session.labels()));
  return ApplySettings(DefaultSettings(), session.settings()).status();
}

Status Check(const records::Entry& entry, const v1::Event& event) {
  if (!audit::HasSaneTimes(entry) || !audit::HasSaneTimes(event)) {
    return absl::InvalidArgumentError("it has an impossible time");
  }
  RETURN_IF_ERROR(CheckSize("its event", event.ByteSizeLong(), kMaxListedBytes));
  if (entry.has_session()) RETURN_IF_ERROR(CheckSession(entry.session().info()));
  for (const records::Snapshot& snapshot : entry.snapshots()) {
    RETURN_IF_ERROR(CheckSnapshot(snapshot));
  }
  return OkStatus();
}

}  // namespace

Status CheckAdmissible(const records::Snapshot& snapshot) { return CheckSnapshot(snapshot); }

Status CheckAdmissible(const audit::SealedEntry& sealed) {
  const Status status = Check(sealed.entry, sealed.event);
  if (status.ok()) return status;
  return Error(v1::BUNDLE_INVALID,
               Cat("entry ", sealed.head.sequence, " of session ", sealed.entry.record_id(),
                   " is not one that this daemon can take: ", status.message()));
}

}  // namespace snapvm::server
