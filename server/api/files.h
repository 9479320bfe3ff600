// Reading and changing a running guest's files. snapvm/v1/file.proto says what each call does.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "server/access/requests.h"
#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/machine/guest.h"
#include "server/records/payload.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class FileApi {
 public:
  FileApi(snapshot::Volumes& volumes, Requests& requests, SessionRegistry& sessions,
          uint64_t output_cap_bytes)
      : volumes_(volumes),
        requests_(requests),
        sessions_(sessions),
        output_cap_bytes_(output_cap_bytes) {}

  Status Stat(const Caller& caller, const v1::StatFileRequest& in, v1::FileInfo& out,
              const ClientCall& client);
  Status List(const Caller& caller, const v1::ListFilesRequest& in, v1::ListFilesResponse& out,
              const ClientCall& client);
  Status Read(const Caller& caller, const v1::ReadFileRequest& in,
              const StreamWriter<v1::ReadFileResponse>& write, const ClientCall& client);
  Status CopyOut(const Caller& caller, const v1::CopyOutRequest& in,
                 const StreamWriter<v1::TreeChunk>& write, const ClientCall& client);
  Status Watch(const Caller& caller, const v1::WatchFilesRequest& in,
               const StreamWriter<v1::WatchFilesResponse>& write, const ClientCall& client);
  Status Write(const Caller& caller, const StreamReader<v1::WriteFileRequest>& read,
               v1::FileChange& out, const ClientCall& client);
  Status CopyIn(const Caller& caller, const StreamReader<v1::CopyInRequest>& read,
                v1::FileChange& out, const ClientCall& client);
  Status MakeDirectory(const Caller& caller, const v1::MakeDirectoryRequest& in,
                       v1::FileChange& out, const ClientCall& client);
  Status Move(const Caller& caller, const v1::MoveFileRequest& in, v1::FileChange& out,
              const ClientCall& client);
  Status Remove(const Caller& caller, const v1::RemoveFileRequest& in, v1::FileChange& out,
                const ClientCall& client);

 private:
  using Uploader = std::function<Status(Guest&, const agent::Request&, PayloadWriter&)>;

  // A call that changes nothing, and is no step.
  Status Query(const ClientCall& client, const Caller& caller, const std::string& name,
               const v1::GuestPath& path, const agent::Request& request,
               const std::function<Status(agent::Reply&)>& take);

  // Without `upload`, the step is one call with one reply.
  template <typename Message>
  Status Step(const ClientCall& client, const Caller& caller, const Message& in,
              v1::FileChange& out, const Uploader& upload = {});

  snapshot::Volumes& volumes_;
  Requests& requests_;
  SessionRegistry& sessions_;
  const uint64_t output_cap_bytes_;
};

}  // namespace snapvm::server
