// Building a Dockerfile: buildah runs in a session of the caller's, under its policy and its quota,
// and the archive that it leaves is imported like any other. The host parses neither.
#pragma once

#include "server/access/requests.h"
#include "server/api/commands.h"
#include "server/api/create.h"
#include "server/api/files.h"
#include "server/api/images.h"
#include "server/core/caller.h"
#include "server/core/streams.h"
#include "server/records/database.h"
#include "server/session/lifetimes.h"
#include "server/session/registry.h"

namespace snapvm::server {

// Thread-safe.
class DockerfileBuilds {
 public:
  DockerfileBuilds(Database& db, Requests& requests, SessionRegistry& sessions,
                   Lifetimes& lifetimes, SessionFactory& factory, CommandApi& commands,
                   FileApi& files, ImageApi& images)
      : db_(db),
        requests_(requests),
        sessions_(sessions),
        lifetimes_(lifetimes),
        factory_(factory),
        commands_(commands),
        files_(files),
        images_(images) {}

  // As ImageService.BuildImage, but for its last message.
  StatusOr<v1::Image> Build(const Caller& caller, const StreamReader<v1::BuildImageRequest>& read,
                            const StreamWriter<v1::BuildImageResponse>& write,
                            const ClientCall& client, const BuildWatcher& watcher);

 private:
  class Run;

  Database& db_;
  Requests& requests_;
  SessionRegistry& sessions_;
  Lifetimes& lifetimes_;
  SessionFactory& factory_;
  CommandApi& commands_;
  FileApi& files_;
  ImageApi& images_;
};

}  // namespace snapvm::server
