// The calls that read snapshots' disks. snapvm/v1/disk.proto says what each does.
#pragma once

#include <string>

#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/disk/readers.h"
#include "server/records/database.h"
#include "server/session/refs.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class DiskApi {
 public:
  DiskApi(Database& db, SessionRegistry& sessions, DiskReaders& disk_readers)
      : db_(db), sessions_(sessions), disk_readers_(disk_readers) {}

  Status Read(const Caller& caller, const v1::ReadDiskFileRequest& in,
              const StreamWriter<v1::ReadDiskFileResponse>& write, const ClientCall& client);
  Status List(const Caller& caller, const v1::ListDiskFilesRequest& in,
              const StreamWriter<v1::ListDiskFilesResponse>& write, const ClientCall& client);
  Status Diff(const Caller& caller, const v1::DiffDisksRequest& in,
              const StreamWriter<v1::DiffDisksResponse>& write, const ClientCall& client);
  Status ListChanges(const Caller& caller, const v1::ListPathChangesRequest& in,
                     const StreamWriter<v1::ListPathChangesResponse>& write,
                     const ClientCall& client);

 private:
  StatusOr<ResolvedRef> Resolve(const Caller& caller, const std::string& ref,
                                bool allow_unsynced) const;
  StatusOr<v1::DiffDisksResponse> Heading(const Caller& caller, const v1::DiffDisksRequest& in,
                                          const ResolvedRef& before,
                                          const ResolvedRef& after) const;

  Database& db_;
  SessionRegistry& sessions_;
  DiskReaders& disk_readers_;
};

}  // namespace snapvm::server
