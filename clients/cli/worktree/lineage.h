// The history that leads to a snapshot, through forks and rewinds, back to where a directory was
// copied in. It is read from steps, which outlive their snapshots.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "clients/cli/worktree/record.h"

namespace snapvm::cli::worktree {

// A stretch of one session with no rewind in it, nor a restore of the whole work tree. Times are
// the daemon's, in nanoseconds.
struct Span {
  std::string session_id;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  // The id of the snapshot at its end, which may have expired.
  std::string snapshot;
};

// The latest span that two histories share, up to where they part.
std::optional<Span> LastCommonSpan(const std::vector<Span>& a, const std::vector<Span>& b);

struct SyncStep {
  // Of its record.
  std::string hash;
  int64_t time_ns = 0;
  std::string snapshot;
};

// Each has the newest first.
struct History {
  std::vector<Span> spans;
  std::vector<SyncStep> syncs;
};

// A part of the work tree that was put back to before a sync. For that part it counts as a rewind:
// otherwise the guest would seem to have reverted the host's own edits.
struct PartialRestore {
  // From the work tree's root.
  std::string path;
  int64_t time_ns = 0;
  // What leads to the snapshot that the files came from.
  History source;
};

struct Lineage {
  // Each has the newest first.
  std::vector<Span> spans;
  std::vector<SyncStep> syncs;
  std::vector<PartialRestore> restores;
  // The hash of the copy's record, and the snapshot that followed it.
  std::string copy_hash;
  std::string copy_snapshot;
  Record copy;
  // The ignore rules in force.
  v1::PathFilter filter;
};

// Empty if no directory had been copied in by then.
StatusOr<std::optional<Lineage>> TraceLineage(const Client& client, const v1::Snapshot& snapshot);

}  // namespace snapvm::cli::worktree
