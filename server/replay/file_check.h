// Compares a copy's files with those on record.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "server/disk/compare.h"
#include "server/disk/readers.h"
#include "server/records/tables.h"
#include "server/replay/ignore_rules.h"

namespace snapvm::server {

// One for each copy. Not thread-safe.
class FileCheck {
 public:
  // `volumes` has the disks of both sides. All but `access` must outlive this.
  FileCheck(DiskReaders& readers, snapshot::Volumes& volumes, DiskAccess access,
            const IgnoreRules& ignore_rules)
      : readers_(readers),
        volumes_(volumes),
        access_(std::move(access)),
        ignore_rules_(ignore_rules) {}

  // Adds to `replay` the files that differ, but for those that neither side has changed since the
  // last call: in a chain, a difference counts against the step that made it. DISK_UNREADABLE or
  // LIMIT_EXCEEDED if some could not be compared.
  Status Compare(const records::Volume& recorded, const records::Volume& replayed,
                 v1::StepReplay& replay);

 private:
  struct Disks {
    records::Volume recorded;
    records::Volume replayed;
  };

  Status AddChanged(const records::Volume& before, const records::Volume& after,
                    std::set<std::string>& paths);

  DiskReaders& readers_;
  snapshot::Volumes& volumes_;
  const DiskAccess access_;
  const IgnoreRules& ignore_rules_;
  std::optional<Disks> diverged_;  // At the last call, if they differed.
};

}  // namespace snapvm::server
