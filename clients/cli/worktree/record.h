// What the host knew when it copied a directory in, or synced it. A record is a file on the guest's
// disk, so that it goes wherever the snapshots go. A step's label holds its hash, so the guest
// cannot change it unseen.
#pragma once

#include <string>

#include "clients/cli/worktree/listing.h"
#include "snapvm/client.h"

namespace snapvm::cli::worktree {

// On the step that wrote a copy's record, and on the one that ended a sync.
inline constexpr char kCopyLabel[] = "snapvm.baseline";
inline constexpr char kSyncLabel[] = "snapvm.sync";

struct Record {
  std::string root;
  // The directory's inode and time of birth, by which it is known after a move.
  std::string identity;
  bool is_repository = false;
  std::string format;
  // Commits. Empty if there were none.
  std::string head;
  std::string first_commit;
  v1::PathFilter filter;
  // What was copied. Empty for a sync.
  Tree files;
};

// All but its `files`.
StatusOr<Record> MakeRecord(const Listing& listing);

std::string IdentityOf(const std::string& directory);

// As a step, which gets `label` if that is not empty. Returns the record's hash, which is new each
// time.
StatusOr<std::string> WriteRecord(const Client& client, const std::string& session,
                                  const Record& record, const std::string& label);

// DATA_LOSS if the snapshot has other bytes in its place.
StatusOr<Record> ReadRecord(const Client& client, const std::string& snapshot,
                            const std::string& hash);

}  // namespace snapvm::cli::worktree
