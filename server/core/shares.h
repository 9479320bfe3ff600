// What the daemon has only so much of, shared out so that no token takes it all.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/mutex.h"
#include "base/status.h"
#include "server/core/lease.h"

namespace snapvm::server {

// A tenant may hold as much as it leaves free. So one alone gets half, two get a third each, and
// however many are greedy, there is some for the next. An admin, who is no tenant and whose name
// here is empty, may take it all. Thread-safe. It must outlive its leases.
class Pool {
 public:
  // `what` is a plural noun, for errors.
  Pool(const char* what, uint64_t size, uint64_t max_of_one_tenant = UINT64_MAX)
      : what_(what), size_(size), max_of_one_tenant_(max_of_one_tenant) {}

  uint64_t size() const { return size_; }

  // QUOTA_EXCEEDED past a tenant's share, and NO_CAPACITY for an admin past the whole.
  StatusOr<Lease> Take(const std::string& tenant, uint64_t count);

 private:
  const char* const what_;
  const uint64_t size_;
  const uint64_t max_of_one_tenant_;

  Mutex mutex_;
  uint64_t taken_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, uint64_t> taken_by_ ABSL_GUARDED_BY(mutex_);
};

// Their sizes follow from the host's limits, when they are made.
struct Shares {
  Shares();

  // Half of the descriptors are these; the rest are for the store's files and clients' connections.
  Pool descriptors;
  // For guests, their commands and their requests for approval.
  Pool threads;
  Pool inspected_connections;
  Pool calls;

  int max_store_files;
  // Of the socket, and again of the port. The token socket has half as many.
  size_t max_client_connections;
};

}  // namespace snapvm::server
