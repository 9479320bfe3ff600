// One TCP connection of a guest's that its policy has not denied: from the question to an approver,
// through the look-up and the dialling, to its entry in the record. The guest's connect() returns
// only when the server has answered, and so fails as it would on any network. For a connection that
// is inspected, an Inspection stands in the server's place.
#pragma once

#include <poll.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "server/core/lease.h"
#include "server/net/connection_policy.h"
#include "server/net/egress_deps.h"
#include "server/net/host_filter.h"
#include "server/net/inspector.h"
#include "server/net/link.h"
#include "server/net/packet.h"
#include "server/net/resolver.h"
#include "server/net/tcp.h"

namespace snapvm::server::net {

// It never waits. For one thread at a time.
class Connection {
 public:
  // What the connections of one guest share. It must outlive them.
  struct Shared {
    Link& link;
    const EgressDeps& deps;
    Resolver& resolver;
    // Has Advance called soon. Thread-safe.
    std::function<void()> wake;
    std::string scratch;
  };

  // `verdict` allows `destination`, or asks about it. `room` is held until the end.
  Connection(Shared& shared, const Segment& opening, size_t buffer_bytes, Destination destination,
             const NetworkVerdict& verdict, Lease room);

  const TcpStream& guest() const { return guest_; }
  bool inspected() const { return record_.inspected(); }
  void Receive(const Segment& segment);

  // Advance is due when `wanted` is ready, at the deadline, and after anything else has happened.
  pollfd wanted() const;
  void SetReady(short events) { ready_ = events; }
  Deadline deadline() const;
  void Advance(Deadline now);

  // Ends it, unless the policy still allows it.
  void Recheck();

  // Ends it, for a reason that is no refusal. One that is still asked about counts as refused.
  void Cut(std::string_view detail);

  // Ends it, since the guest has begun another between the same ports.
  void Supersede();

  // Whether it has ended, and is on record.
  bool done() const { return phase_ == Phase::kDone; }

 private:
  enum class Phase { kAsking, kResolving, kDialling, kRelaying, kDone };

  // connection.cc
  void AwaitDecision(Deadline now);
  void Resolve();
  void Inspect();
  void DialNext(Deadline now);
  void AwaitServer(Deadline now);
  std::optional<NetworkVerdict> PolicyViolation() const;
  void Announce();
  void Refuse(const NetworkVerdict& verdict);
  void End();

  // connection_relay.cc
  void StartRelaying(Deadline now);
  void Relay(Deadline now);
  Status PassToServer();
  void PassToGuest();
  Status CheckHost(std::string_view host);

  Shared& shared_;
  const Destination destination_;
  const Deadline start_ = Clock::now();
  Lease room_;
  TcpStream guest_;
  v1::Connection record_;
  Phase phase_ = Phase::kAsking;
  Deadline timer_ = kNoDeadline;  // Each phase has its own use for it.

  Mutex decision_mutex_;  // The decision comes on any thread.
  std::optional<NetworkVerdict> decision_ ABSL_GUARDED_BY(decision_mutex_);
  Lease question_;
  bool approved_ = false;

  std::shared_ptr<const Lookup> lookup_;
  size_t addresses_tried_ = 0;
  std::optional<NetworkVerdict> guarded_;  // Why the first address was passed over.
  Fd server_;
  std::unique_ptr<Inspection> inspection_;
  short ready_ = 0;

  std::unique_ptr<HostFilter> filter_;
  std::string claimed_name_;  // The latest, on a connection by address.
  std::string to_server_;
  bool server_finished_ = false;  // It will send no more.
  bool server_failed_ = false;    // It will take no more.
  bool server_told_of_end_ = false;
};

}  // namespace snapvm::server::net
