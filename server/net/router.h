// Takes each of a guest's frames to where it belongs: the name server, a connection or a refusal.
#pragma once

#include <poll.h>

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "server/net/connection.h"
#include "server/net/name_server.h"

namespace snapvm::server::net {

// It never waits. For one thread at a time.
class Router {
 public:
  // `link` and `names` must outlive it. `lost` are connections that only the guest still has.
  Router(Link& link, NameTable& names, EgressDeps deps, const std::vector<Flow>& lost,
         std::function<void()> wake);

  // Does what can be done. Takes back from poll(2) what it last left in `wanted`, and returns when
  // it must be called again at the latest.
  Deadline Advance(std::vector<pollfd>& wanted);

  // Advance must follow these two.
  void Recheck();
  void Cut(std::string_view detail);

  // The connections that the guest may believe to be open.
  std::vector<Flow> Flows() const;

 private:
  struct Doubt {
    Deadline next_probe;
    int probes = 0;
  };

  void Take(std::monostate /*nothing*/) {}
  void Take(ArpRequest request);
  void Take(const Datagram& datagram);
  void Take(const UnsupportedPacket& packet);
  void Take(const Segment& segment);
  void Connect(const Segment& opening);
  std::string HostAt(uint32_t address);

  void AdvanceConnections(Deadline now);
  Deadline ProbeDoubts(Deadline now);

  Link& link_;
  NameTable& names_;
  const EgressDeps deps_;
  NameServer name_server_{link_, names_, deps_};
  Resolver resolver_{deps_.egress->options()};
  Connection::Shared shared_;

  std::map<Flow, std::unique_ptr<Connection>> connections_;
  std::vector<Connection*> polled_;  // In the order of the first entries of `wanted`.
  Flow last_served_;                 // The one that filled the link.
  // Connections that have ended here, until the guest shows that it knows.
  std::map<Flow, Doubt> doubts_;
  Deadline hold_until_;
};

}  // namespace snapvm::server::net
