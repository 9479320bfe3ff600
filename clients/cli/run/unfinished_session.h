// A new session that is removed unless its set-up gets to the end.
#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "base/mutex.h"
#include "base/status.h"
#include "clients/cli/signal_pipe.h"
#include "snapvm/client.h"
#include "snapvm/lease.h"

namespace snapvm::cli {

// Until Keep, the session is removed on destruction and on a signal that ends the process. If the
// process is killed, the daemon removes it after its --lease-grace.
class UnfinishedSession {
 public:
  // If `request` has a name that is taken and `number_name` is set, tries NAME-2, NAME-3 and so on.
  static StatusOr<std::unique_ptr<UnfinishedSession>> Create(const Client& client,
                                                             v1::CreateSessionRequest request,
                                                             bool number_name);

  UnfinishedSession(const UnfinishedSession&) = delete;
  UnfinishedSession& operator=(const UnfinishedSession&) = delete;
  ~UnfinishedSession();

  const v1::Session& session() const { return session_; }

  // At most once.
  Status Keep();
  // Takes Keep back.
  void Discard();

 private:
  UnfinishedSession(Client client, SessionLease lease, std::unique_ptr<SignalPipe> signals);

  void RemoveUnlessKept() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Client client_;
  std::optional<SessionLease> lease_;  // Until Keep.
  const std::unique_ptr<SignalPipe> signals_;
  v1::Session session_;

  Mutex mutex_;
  std::string id_to_remove_ ABSL_GUARDED_BY(mutex_);

  std::jthread signal_thread_;
};

// A session's name from any text, such as a directory's name.
std::string SessionNameFor(std::string_view text);

}  // namespace snapvm::cli
