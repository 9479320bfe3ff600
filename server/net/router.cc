#include "server/net/router.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "server/net/dns.h"
#include "vmm/addresses.h"

namespace snapvm::server::net {
namespace {

using namespace std::chrono_literals;

// Then the connections, and any thread that waits for the gateway, have their turn.
constexpr int kFramesAtOnce = 64;

constexpr int kMaxInspectedOfGuest = 256;

constexpr Duration kHoldAfterCut = 2s;

// Linux answers at most two stray segments of a connection each second.
constexpr Duration kProbeInterval = 600ms;
constexpr int kMaxProbes = 8;
constexpr size_t kMaxDoubts = 1024;

// The first few connections get enough for full speed, and many together no more than is safe.
size_t BufferBytes(size_t connections) {
  return std::clamp(4 * kMiB / (connections + 1), 32 * kKiB, 256 * kKiB);
}

bool IsOwn(uint32_t address) { return (address & vmm::kOwnNetworkMask) == vmm::kOwnNetwork; }

}  // namespace

Router::Router(Link& link, NameTable& names, EgressDeps deps, const std::vector<Flow>& lost,
               std::function<void()> wake)
    : link_(link),
      names_(names),
      deps_(std::move(deps)),
      shared_{link_, deps_, resolver_, std::move(wake)} {
  for (const Flow& flow : lost) {
    if (doubts_.size() < kMaxDoubts) doubts_[flow] = {Clock::now()};
  }
}

Deadline Router::Advance(std::vector<pollfd>& wanted) {
  for (size_t i = 0; i < polled_.size(); ++i) polled_[i]->SetReady(wanted[i].revents);
  resolver_.Advance(std::span(wanted).subspan(polled_.size()));
  link_.Flush();
  for (int i = 0; i < kFramesAtOnce; ++i) {
    const std::optional<std::string_view> frame = link_.Receive();
    if (!frame) break;
    std::visit([this](const auto& packet) { Take(packet); }, ParseFrame(*frame));
  }
  const Deadline now = Clock::now();
  AdvanceConnections(now);
  Deadline deadline = std::min(name_server_.Advance(now), ProbeDoubts(now));

  wanted.clear();
  polled_.clear();
  for (const auto& [flow, connection] : connections_) {
    wanted.push_back(connection->wanted());
    polled_.push_back(connection.get());
    deadline = std::min(deadline, connection->deadline());
  }
  return std::min(deadline, resolver_.AddWanted(wanted));
}

void Router::AdvanceConnections(Deadline now) {
  // In turn, since the first to be served can fill the link.
  auto next = connections_.upper_bound(last_served_);
  for (size_t left = connections_.size(); left > 0; --left) {
    if (next == connections_.end()) next = connections_.begin();
    const auto& [flow, connection] = *next;
    const bool had_room = !link_.full();
    connection->Advance(now);
    if (had_room && link_.full()) last_served_ = flow;
    if (!connection->done()) {
      ++next;
      continue;
    }
    // A reset can be lost, and a guest that only reads would then wait for ever.
    if (connection->guest().answered() && !connection->guest().closed() &&
        doubts_.size() < kMaxDoubts) {
      doubts_[flow] = {now + kProbeInterval};
    }
    next = connections_.erase(next);
  }
}

Deadline Router::ProbeDoubts(Deadline now) {
  Deadline deadline = kNoDeadline;
  for (auto& [flow, doubt] : doubts_) {
    if (now >= doubt.next_probe) {
      Probe(link_, flow, doubt.probes++);
      doubt.next_probe = now + kProbeInterval;
    }
    deadline = std::min(deadline, doubt.next_probe);
  }
  std::erase_if(doubts_, [](const auto& entry) { return entry.second.probes == kMaxProbes; });
  return deadline;
}

void Router::Take(ArpRequest /*request*/) { link_.Send(ArpReply()); }

void Router::Take(const Datagram& datagram) {
  // At any address, for the programs that have a name server of their own in mind.
  if (datagram.flow.port == kDnsPort) return name_server_.Receive(datagram);
  deps_.Refuse(v1::Connection::UDP, HostAt(datagram.flow.address), datagram.flow.port,
               Refusal(v1::Connection::NOT_CARRIED, "UDP is not carried, only TCP"));
  link_.Send(Unreachable(datagram.packet, Obstacle::kPortClosed));
}

void Router::Take(const UnsupportedPacket& packet) {
  deps_.Refuse(v1::Connection::OTHER,
               packet.address ? HostAt(*packet.address) : packet.ipv6_address, 0,
               Refusal(v1::Connection::NOT_CARRIED,
                       Cat(packet.what, " is not carried, only TCP over IPv4")));
  if (!packet.packet.empty()) link_.Send(Unreachable(packet.packet, Obstacle::kProhibited));
}

void Router::Take(const Segment& segment) {
  const Flow& flow = segment.flow;
  if (flow.address == vmm::kGatewayAddress && flow.port == kDnsPort) {
    return name_server_.Receive(segment);
  }
  if (const auto known = connections_.find(flow); known != connections_.end()) {
    Connection& connection = *known->second;
    if (!connection.done() && !connection.guest().IsReplacedBy(segment)) {
      return connection.Receive(segment);
    }
    if (!segment.opens()) return Reject(link_, segment);
    connection.Supersede();
    connections_.erase(known);
  }
  if (segment.opens() || segment.has(Segment::kReset)) doubts_.erase(flow);
  if (!segment.opens()) return Reject(link_, segment);
  if (Clock::now() >= hold_until_) Connect(segment);
}

void Router::Connect(const Segment& opening) {
  const std::optional<std::string> name = names_.NameAt(opening.flow.address);
  Destination destination{name.value_or(AddressText(opening.flow.address)), opening.flow.port};
  const auto refuse = [&](const NetworkVerdict& verdict) {
    deps_.Refuse(v1::Connection::TCP, destination.host, destination.port, verdict);
    Reject(link_, opening);
  };
  const auto over_limit = [&](std::string detail) {
    refuse(Refusal(v1::Connection::OVER_LIMIT, std::move(detail)));
  };
  if (!name && IsOwn(opening.flow.address)) {
    return refuse(Refusal(v1::Connection::NOT_CARRIED, "this address stands for no name"));
  }
  const NetworkVerdict verdict = deps_.policy->Judge(destination);
  if (verdict.action != v1::ACTION_ALLOW && verdict.action != v1::ACTION_ASK)
    return refuse(verdict);
  if (connections_.size() >= deps_.egress->MaxConnectionsOfOneGuest()) {
    return over_limit(Cat("the session has ", connections_.size(), " connections open"));
  }
  const auto inspected = [](const auto& entry) { return entry.second->inspected(); };
  if (verdict.inspect && std::ranges::count_if(connections_, inspected) >= kMaxInspectedOfGuest) {
    return over_limit(Cat("the session has ", kMaxInspectedOfGuest, " inspected connections open"));
  }
  StatusOr<Lease> room = deps_.egress->Reserve(deps_.tenant, verdict.inspect);
  if (!room.ok()) return over_limit(std::string(room.status().message()));
  if (!deps_.log->Admit()) return over_limit("they come faster than they can be recorded");
  auto connection = std::make_unique<Connection>(shared_, opening, BufferBytes(connections_.size()),
                                                 std::move(destination), verdict, *std::move(room));
  connections_[opening.flow] = std::move(connection);
}

std::string Router::HostAt(uint32_t address) {
  return names_.NameAt(address).value_or(AddressText(address));
}

void Router::Recheck() {
  for (const auto& [flow, connection] : connections_) connection->Recheck();
}

void Router::Cut(std::string_view detail) {
  hold_until_ = After(kHoldAfterCut);
  for (const auto& [flow, connection] : connections_) connection->Cut(detail);
}

std::vector<Flow> Router::Flows() const {
  std::vector<Flow> flows;
  for (const auto& [flow, connection] : connections_) {
    if (connection->guest().answered()) flows.push_back(flow);
  }
  for (const auto& [flow, doubt] : doubts_) flows.push_back(flow);
  return flows;
}

}  // namespace snapvm::server::net
