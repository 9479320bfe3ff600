// One session in memory: its parts, and how they are joined. docs/architecture.md has the picture.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/access/ceiling.h"
#include "server/access/quotas.h"
#include "server/access/stored_bytes.h"
#include "server/access/tokens.h"
#include "server/access/vault.h"
#include "server/core/metrics.h"
#include "server/core/shutdown.h"
#include "server/core/threads.h"
#include "server/machine/command.h"
#include "server/machine/guest.h"
#include "server/machine/launcher.h"
#include "server/net/connection_log.h"
#include "server/net/egress.h"
#include "server/proxy/tls.h"
#include "server/records/database.h"
#include "server/session/approvals.h"
#include "server/session/follower.h"
#include "server/session/guest_slot.h"
#include "server/session/lifecycle.h"
#include "server/session/network.h"
#include "server/session/operation_lock.h"
#include "server/session/ownership.h"
#include "server/session/policy.h"
#include "server/session/record.h"
#include "server/session/record_writer.h"
#include "server/session/removal.h"
#include "server/session/sharing.h"
#include "server/session/step_queue.h"
#include "server/session/steps.h"
#include "server/session/turns.h"
#include "server/session/watchdog.h"

namespace snapvm::server {

// What the parts of every session are built from. Only Session's constructor reads it.
struct SessionDeps {
  Database& db;
  RecordWriter& writer;
  GuestLauncher& launcher;
  const Tokens& tokens;
  Quotas& quotas;
  StoredBytes& stored_bytes;
  const PolicyCeilings& ceilings;
  const Vault& vault;
  Approvals& approvals;
  Egress& egress;
  const proxy::Tls& tls;
  Ownership& ownership;
  Metrics& metrics;
  Threads& threads;
  const ShutdownFlag& shutdown;
  const v1::Jail& jail;  // Of every VM.
};

// There is one object for a session while anything uses it. Each part uses only those that are
// declared before it. Thread-safe.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // `guest` is null for a session that is read from the store.
  Session(const SessionDeps& deps, records::Session record, std::shared_ptr<Guest> guest);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { network_.Stop(); }

  SessionRecord& record() { return record_; }
  const SessionRecord& record() const { return record_; }
  const net::ConnectionLog& network_log() const { return network_log_; }
  SessionPolicy& policy() { return policy_; }
  StepQueue& queue() { return queue_; }
  Turns& turns() { return turns_; }
  SessionSharing& sharing() { return sharing_; }
  Lifecycle& lifecycle() { return lifecycle_; }
  SessionRemoval& removal() { return removal_; }
  Steps& steps() { return steps_; }
  CommandFollowers& followers() { return followers_; }

  const std::string& id() const { return record_.id(); }
  const std::string& name() const { return record_.name(); }
  v1::Session Describe() const { return record_.Describe(); }

  // Null unless it is running.
  std::shared_ptr<Guest> guest() const { return slot_.guest(); }

  // The commands of its guest, or else of its latest snapshot. Does not wake it.
  StatusOr<std::vector<std::shared_ptr<Command>>> Commands() const;

  // `guest` has become the session's, on record: opens its network, follows the commands that it
  // was restored with, and watches it.
  void OnGuestStarted(const std::shared_ptr<Guest>& guest);

 private:
  Database& db_;
  const uint64_t output_cap_bytes_;

  net::ConnectionLog network_log_;
  SessionRecord record_;
  OperationLock operation_;
  SessionPolicy policy_;
  SessionNetwork network_;
  GuestSlot slot_;
  StepQueue queue_;
  Turns turns_;
  SessionSharing sharing_;
  Lifecycle lifecycle_;
  SessionRemoval removal_;
  Steps steps_;
  CommandFollowers followers_;
  Watchdog watchdog_;
};

}  // namespace snapvm::server
