// Sends a bucket the objects that it lacks, in packs.
#pragma once

#include <future>
#include <unordered_set>

#include "server/sharing/remotes.h"
#include "snapshot/tracer.h"
#include "storage/remote/pack.h"

namespace snapvm::server {

// A node goes after all that is beneath it, and packs enter the ledger in order. So a bucket that
// has a node has its whole tree, and a push that broke off goes on from its last pack.
class Uploader {
 public:
  // `everything`: even what the bucket has.
  Uploader(storage::Store& store, const RemoteHandle& handle, bool everything);

  // Something must keep `roots` from collection meanwhile.
  Status Add(const snapshot::Roots& roots) { return tracer_.Trace(roots); }

  // Sends the last pack, which the caller puts into the ledger with what needs it. It may be empty.
  StatusOr<records::Pack> Finish();

 private:
  using IdSet = std::unordered_set<storage::ObjectId, storage::ObjectId::Hash>;

  Status Take(const storage::ObjectId& id);
  StatusOr<records::Pack> Send(storage::PackBuilder builder) const;
  Status AwaitSent();

  storage::Store& store_;
  const RemoteHandle& handle_;
  snapshot::Tracer tracer_;
  storage::PackBuilder builder_;
  IdSet building_;
  IdSet sending_;
  std::future<Status> sent_;  // Of the pack before. Last, so that it is waited for first.
};

}  // namespace snapvm::server
