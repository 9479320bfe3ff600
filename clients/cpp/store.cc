#include "snapvm/store.h"

#include "clients/cpp/backup_directory.h"
#include "clients/cpp/long_calls.h"

namespace snapvm {

using sdk::AwaitResult;
using sdk::PassProgress;

StatusOr<v1::Collection> StoreClient::CollectGarbage(const v1::CollectGarbageRequest& request,
                                                     const StoreProgressFn& on_progress) const {
  return AwaitResult<v1::CollectGarbageResponse>(*transport_, "StoreService/CollectGarbage",
                                                 request, PassProgress(on_progress));
}

StatusOr<v1::StoreCheck> StoreClient::CheckStore(const v1::CheckStoreRequest& request,
                                                 const StoreProgressFn& on_progress) const {
  return AwaitResult<v1::CheckStoreResponse>(*transport_, "StoreService/CheckStore", request,
                                             PassProgress(on_progress));
}

StatusOr<v1::Backup> StoreClient::BackUpStore(const std::string& path,
                                              const StoreProgressFn& on_progress) const {
  sdk::BackupDirectory directory;
  RETURN_IF_ERROR(directory.Begin(path));
  v1::StoreProgress progress;
  progress.set_stage("Copying");
  const auto take = [&](const v1::BackUpStoreResponse& response) -> Status {
    if (response.has_total_bytes()) {
      progress.set_total(response.total_bytes());
      return directory.CheckFreeSpace(response.total_bytes());
    }
    if (!response.has_piece()) return OkStatus();
    RETURN_IF_ERROR(directory.Append(response.piece().path(), response.piece().data()));
    progress.set_done(progress.done() + response.piece().data().size());
    if (on_progress) on_progress(progress);
    return OkStatus();
  };
  ASSIGN_OR_RETURN(v1::Backup backup,
                   AwaitResult<v1::BackUpStoreResponse>(*transport_, "StoreService/BackUpStore",
                                                        v1::BackUpStoreRequest(), take));
  if (backup.size_bytes() != progress.done()) return sdk::ProtocolError("a backup ended early");
  RETURN_IF_ERROR(directory.Commit());
  return backup;
}

}  // namespace snapvm
