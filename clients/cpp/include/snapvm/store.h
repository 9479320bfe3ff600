// Collecting, checking and copying a daemon's store. snapvm/v1/store.proto says what each call
// does.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "snapvm/client.h"
#include "snapvm/v1/store.pb.h"

namespace snapvm {

// Is told, on the calling thread, how far the work has come.
using StoreProgressFn = std::function<void(const v1::StoreProgress&)>;

// Safe to use from many threads. Its calls take as long as they need.
class StoreClient {
 public:
  explicit StoreClient(const Client& client) : transport_(client.transport()) {}

  absl::StatusOr<v1::Collection> CollectGarbage(const v1::CollectGarbageRequest& request = {},
                                                const StoreProgressFn& on_progress = nullptr) const;

  absl::StatusOr<v1::StoreCheck> CheckStore(const v1::CheckStoreRequest& request = {},
                                            const StoreProgressFn& on_progress = nullptr) const;

  // Makes the local directory `path`, which must be missing or empty, a home that snapvmd can start
  // in. It is whole and durable, or else as it was. The work is done in a directory beside it,
  // whose name has ".partial-" and which only a process that is killed leaves behind.
  absl::StatusOr<v1::Backup> BackUpStore(const std::string& path,
                                         const StoreProgressFn& on_progress = nullptr) const;

 private:
  std::shared_ptr<sdk::Transport> transport_;
};

}  // namespace snapvm
