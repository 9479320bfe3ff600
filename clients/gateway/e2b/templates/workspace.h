// The session in which a build's commands run. Each is a step that is labelled with a key, which
// stands for all that led up to it. So a build that is taken up again finds what it had begun, and
// a later one finds a snapshot to fork.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "clients/gateway/call.h"

namespace snapvm::gateway {

class BuildWorkspace {
 public:
  struct Request {
    std::string build_id;
    std::string image;
    v1::Machine machine;
    Duration ttl{};
    // One for each stage, from the base on.
    std::vector<std::string> keys;
    // How many of those stages may come from an earlier build.
    size_t reusable = 0;
  };

  // Forks the snapshot of the caller's that has the most stages done, or else starts the image. If
  // the build has its session already, this is that one.
  static StatusOr<BuildWorkspace> Create(const Caller& caller, const Request& request);
  static StatusOr<BuildWorkspace> Open(const Caller& caller, const std::string& session);

  // Removes the build's session, if it has one, and leaves its finished stages for later builds.
  static Status Remove(const Caller& caller, const std::string& build_id);

  const v1::Session& session() const { return session_; }
  std::string base_key() const;
  // How many stages were done when it began.
  size_t reused_stages() const;

  bool HasBegun(const std::string& key) const { return steps_.contains(key); }

  // Starts a command, unless that was done under this key. Returns its step as it then stood.
  StatusOr<v1::Step> Begin(const std::string& key, v1::CommandSpec spec, bool detach = false);

 private:
  BuildWorkspace(Client daemon, v1::Session session)
      : daemon_(std::move(daemon)), session_(std::move(session)) {}

  Client daemon_;
  v1::Session session_;
  std::map<std::string, v1::Step> steps_;
};

}  // namespace snapvm::gateway
