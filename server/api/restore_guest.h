// The calls to a guest's agent by which files are restored.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "server/api/restore_plan.h"
#include "server/machine/guest.h"

namespace snapvm::server {

// Holds a guest's processes for as long as it lasts. So none can put a link into a path that has
// been checked, use a directory that is open for a copy, or see the files half restored.
class FrozenGuest {
 public:
  // Passes `take` the bytes of these files of the snapshot, as DiskReaders::ReadAll does.
  using ContentReader = std::function<Status(std::span<const uint32_t> inodes, uint64_t total_bytes,
                                             const std::function<Status(std::string&)>& take)>;

  // `guest` must outlive the result.
  static StatusOr<FrozenGuest> Freeze(Guest& guest, const vmm::Cancelled& cancelled);

  // Refuses a path that is on another file system than the disk, or has one under it.
  Status CheckOnDisk(const std::string& path);

  // Follows no link at the path's end. Nothing if there is no such file.
  StatusOr<std::optional<v1::FileInfo>> Describe(const std::string& path);

  Status Apply(const RestorePlan& plan, const ContentReader& read);

 private:
  FrozenGuest(Guest& guest, vmm::AgentCall freeze) : guest_(guest), freeze_(std::move(freeze)) {}

  Status Remove(const std::string& path);
  Status Send(const RestorePlan::Copy& copy, const std::string& destination,
              const ContentReader& read);
  Status SendAndMove(const RestorePlan::Copy& copy, const ContentReader& read);

  Guest& guest_;
  vmm::AgentCall freeze_;
};

}  // namespace snapvm::server
