// All that a model can reach: one main session, and the forks that it has made. The daemon sees
// only snapctl's caller, who may be an admin, so every name that a model gives goes through this.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/status.h"
#include "clients/cli/mcp/command_defaults.h"
#include "clients/cli/mcp/waits.h"
#include "snapvm/client.h"
#include "snapvm/lease.h"

namespace snapvm::cli::mcp {

inline constexpr size_t kMaxForks = 16;

// Safe from any thread. A session or snapshot outside it is reported as not found.
class Sandbox {
 public:
  struct Options {
    // The main session. If that is empty, it is made by `create` when it is first needed: clients
    // start all their servers whether or not they will use them, and some do so twice.
    std::string session;
    v1::CreateSessionRequest create;
    // Leaves the sessions that it made when it is closed.
    bool keep = false;
    // Without a `directory`, the image's is taken, else "/".
    CommandDefaults defaults;
  };

  // Calls name it by its id, since a name can pass to another session.
  struct Session {
    std::string id;
    std::string name;
    CancellableMutex shell;         // To run a command in its foreground shell.
    CancellableMutex spare_shells;  // To choose a shell for a background command.
    CancellableMutex editing;       // To write a file.
  };
  using SessionPtr = std::shared_ptr<Session>;

  struct Ref {
    SessionPtr session;
    std::string for_daemon;
  };

  // Fails if the session or the image is not there.
  static StatusOr<std::unique_ptr<Sandbox>> Open(const Client& client, Options options);

  const Client& client() const { return client_; }
  const CommandDefaults& defaults() const { return options_.defaults; }

  // The main session, then the forks.
  StatusOr<std::vector<SessionPtr>> Sessions();

  // An empty name stands for the main session. Call Use in place of Find before running or changing
  // anything. That is refused if the user has paused or removed it or the main session, and for a
  // fork whose policy is wider than the main session's is now.
  StatusOr<SessionPtr> Find(const std::string& name);
  StatusOr<SessionPtr> Use(const std::string& name);

  // Reads SESSION, SESSION@N, a snapshot's name or id, or @N or "" for that of `home`.
  StatusOr<Ref> Resolve(const std::string& ref, const SessionPtr& home);

  // What the daemon calls the snapshot that a model calls `name`. All callers share its names.
  StatusOr<std::string> SnapshotName(const std::string& name);

  // The daemon's `text`, with names in place of the ids by which it was asked.
  std::string WithNames(std::string text) const;

  StatusOr<std::vector<SessionPtr>> Fork(const Ref& from, size_t count);
  Status Discard(const std::string& name);

  // Removes the sessions that it made, unless they are to be kept, and makes no more.
  void Close();

 private:
  Sandbox(Client client, Options options)
      : client_(std::move(client)), options_(std::move(options)) {}

  // The lease for new sessions, which is held from the first on. Empty if they are to be kept.
  StatusOr<std::string> LeaseId() ABSL_EXCLUSIVE_LOCKS_REQUIRED(create_mutex_);
  SessionPtr Add(const v1::Session& session);
  std::vector<SessionPtr> CurrentSessions() const;
  Status Remove(const Session& session) const;

  const Client client_;
  const Options options_;

  // Held while sessions are created, so that Close misses none.
  Mutex create_mutex_ ABSL_ACQUIRED_BEFORE(mutex_);
  bool closed_ ABSL_GUARDED_BY(create_mutex_) = false;
  std::optional<SessionLease> lease_ ABSL_GUARDED_BY(create_mutex_);

  mutable Mutex mutex_;
  std::vector<SessionPtr> sessions_ ABSL_GUARDED_BY(mutex_);
};

// Fails for a session in which nothing can ever run: one that was removed or imported.
StatusOr<v1::Session> GetLiveSession(const Client& client, const std::string& session);

}  // namespace snapvm::cli::mcp
