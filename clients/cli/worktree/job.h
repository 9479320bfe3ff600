// What `changes`, `apply` and `sync` work on: one snapshot, and one directory on the host.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "clients/cli/worktree/journal.h"

namespace snapvm::cli::worktree {

// Snapshots' disks. Paths are the guest's absolute ones.
class Disks {
 public:
  using Take = std::function<Status(const v1::DiskChange&)>;

  // Reads a disk though it was not synced. The caller looks at that first.
  static std::unique_ptr<Disks> OfDaemon(const Client& client);
  virtual ~Disks() = default;

  // What differs under the filter's root, without hunks. Returns how many paths the filter hid.
  virtual StatusOr<uint64_t> Diff(const std::string& before, const std::string& after,
                                  const v1::PathFilter& filter, const Take& take) = 0;

  // NOT_FOUND if there is no such regular file.
  virtual Status Read(const std::string& snapshot, const std::string& path, uint64_t max_bytes,
                      const Sink& sink) = 0;
  virtual StatusOr<std::string> ReadLink(const std::string& snapshot, const std::string& path) = 0;

  // What differs under a directory in the guest's .git, which need not be there.
  virtual Status DiffGit(const std::string& before, const std::string& after,
                         const std::string& path, const Take& take) = 0;
};

struct Job {
  // With no root in `host`, the directory is taken to be as it was copied in.
  static StatusOr<std::unique_ptr<Job>> Create(Disks& disks, Lineage lineage, Host host);

  const std::string& snapshot() const { return lineage.spans.front().snapshot; }
  // The files that were copied in.
  const Tree& copied() const { return lineage.copy.files; }

  Disks& disks;
  const Lineage lineage;
  const Host host;
  Scratch scratch;
  Journal journal;
  Objects objects;
};

// The directory, at or above `directory`, that is the one in `copy` or a clone of it. The error
// says where that one was.
StatusOr<Host> FindHostOfCopy(const Record& copy, const std::string& directory);

// Something to tell the user about a path.
struct Remark {
  std::string path;
  std::string reason;
};

}  // namespace snapvm::cli::worktree
