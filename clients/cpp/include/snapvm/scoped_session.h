// A session that ends with its scope.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "snapvm/client.h"

namespace snapvm {

// Owns a session: destruction removes it, unless it was released. Its record, its snapshots and its
// forks stay, as after Client::DeleteSession. Give id() to Client's calls for all that this lacks.
//
// Destruction waits for the daemon and cannot report a failure; call Remove to learn of one. A
// session that could not be removed stays, as do those of a process that is killed, unless they
// are on a SessionLease (lease.h).
//
// The const methods are safe from many threads. It may outlive the client that made it.
class ScopedSession {
 public:
  // As Client::CreateSession and Client::ForkSession. A `request_id` that was used before gives the
  // same sessions again, and so a second owner.
  static absl::StatusOr<ScopedSession> Create(const Client& client,
                                              v1::CreateSessionRequest request);
  static absl::StatusOr<std::vector<ScopedSession>> Fork(const Client& client,
                                                         v1::ForkSessionRequest request);

  // Takes over a session that the daemon has described.
  ScopedSession(const Client& client, v1::Session session);

  // The source owns nothing afterwards. Assignment removes the session that the target owned.
  ScopedSession(ScopedSession&& other) noexcept;
  ScopedSession& operator=(ScopedSession&& other) noexcept;
  ~ScopedSession();

  const std::string& id() const { return session_.id(); }
  // As it was when it was taken over.
  const v1::Session& session() const { return session_; }

  // Runs a command with no input, as a step, and waits for its end as CommandHandle::Wait does. No
  // shell reads `argv`. FAILED_PRECONDITION if this owns no session.
  absl::StatusOr<CommandResult> Run(const std::vector<std::string>& argv) const;

  // One running copy of its present state. FAILED_PRECONDITION if this owns no session.
  absl::StatusOr<ScopedSession> Fork() const;

  // Removes the session now. OK if it is gone already, or if this owns none. After a failure this
  // still owns it.
  absl::Status Remove();

  // Lets the session live on, and returns its id.
  std::string Release();

 private:
  std::optional<Client> client_;  // Set for as long as the session is owned.
  v1::Session session_;
};

}  // namespace snapvm
