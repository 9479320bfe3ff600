#include "server/net/name_server.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "server/net/address.h"
#include "server/net/dns.h"
#include "server/net/gateway.h"

namespace snapvm::server::net {
namespace {

constexpr size_t kMaxClients = 32;
constexpr size_t kClientBufferBytes = 8 << 10;
constexpr size_t kMaxAnswerBytes = 512;
constexpr std::chrono::milliseconds kSameAttemptWithin(200);

// Where Debian has a host's own name lead.
constexpr uint32_t kOwnAddress = 0x7f000101;
constexpr char kOwnAddressReversed[] = "1.1.0.127.in-addr.arpa";

// Whether it is one of the questions that programs ask in passing about a host that they may reach,
// and do as well without: apt's for "_http._tcp.NAME", or for the name of a made-up address.
bool IsIncidental(std::string_view name, const ConnectionPolicy& policy) {
  if (name.ends_with(".18.198.in-addr.arpa") || name.ends_with(".19.198.in-addr.arpa")) return true;
  constexpr std::string_view kService = "._tcp.";
  const size_t dot = name.find('.');
  if (!name.starts_with('_') || dot == std::string_view::npos) return false;
  return name.substr(dot).starts_with(kService) &&
         policy.JudgeLookup(std::string(name.substr(dot + kService.size()))).action !=
             v1::ACTION_DENY;
}

}  // namespace

void NameServer::Receive(const Datagram& datagram) {
  const std::string answer = AnswerTo(datagram.data);
  if (!answer.empty()) link_.Send(DatagramFrame(datagram.flow, answer));
}

void NameServer::Receive(const Segment& segment) {
  const auto known = clients_.find(segment.flow);
  if (known != clients_.end()) {
    if (!known->second.IsReplacedBy(segment)) return known->second.Receive(segment);
    clients_.erase(known);
  }
  if (!segment.opens() || clients_.size() == kMaxClients) return Reject(link_, segment);
  clients_.try_emplace(segment.flow, link_, segment, kClientBufferBytes).first->second.Accept();
}

Deadline NameServer::Advance(Deadline now) {
  Deadline deadline = kNoDeadline;
  for (auto& [flow, client] : clients_) {
    Serve(client);
    client.Flush(now);
    deadline = std::min(deadline, client.deadline());
  }
  std::erase_if(clients_,
                [](const auto& entry) { return entry.second.closed() || entry.second.broken(); });
  return deadline;
}

void NameServer::Serve(TcpStream& client) {
  while (client.room() >= kMaxAnswerBytes) {
    Reader in(client.received().view());
    const std::string_view message = in.Counted(2);
    if (!in.ok()) {
      if (client.guest_finished()) client.Finish();
      if (client.received().size() == kClientBufferBytes) client.Reset();
      return;
    }
    const std::string answer = AnswerTo(message);
    client.received().Drop(2 + message.size());
    if (answer.empty()) return client.Reset();
    std::string size;
    PutNumber(size, 2, answer.size());
    client.Send(size + answer);
  }
}

std::string NameServer::AnswerTo(std::string_view message) {
  const std::optional<Query> query = ParseQuery(message);
  if (!query) {
    deps_.Refuse(v1::Connection::DNS, "?", 0,
                 Refusal(v1::Connection::MALFORMED, "it is not a DNS query"));
    return NotUnderstood(message);
  }
  const std::string& own_name = names_.own_name();
  if (!own_name.empty() && (absl::EqualsIgnoreCase(query->name, own_name) ||
                            absl::EqualsIgnoreCase(query->name, kBootHostName))) {
    return Answer(*query, query->wants_address ? std::optional(kOwnAddress) : std::nullopt);
  }
  if (!own_name.empty() && query->name == kOwnAddressReversed)
    return AnswerWithName(*query, own_name);
  const std::optional<std::string> name = CanonicalName(query->name);
  const NetworkVerdict verdict = name ? deps_.policy->JudgeLookup(*name)
                                      : Refusal(v1::Connection::MALFORMED, "it is not a host name");
  if (name && verdict.action != v1::ACTION_DENY) {
    if (!query->wants_address) return Answer(*query, std::nullopt);
    return Answer(*query, names_.AddressOf(*name));
  }
  if (name && !query->wants_address && IsIncidental(*name, *deps_.policy)) {
    return NoSuchName(*query);
  }
  if (query->name == last_refusal_.name && query->type != last_refusal_.type &&
      Clock::now() < last_refusal_.until) {
    last_refusal_ = {};
  } else {
    last_refusal_ = {query->name, query->type, After(kSameAttemptWithin)};
    deps_.Refuse(v1::Connection::DNS, name.value_or(query->name + "."), 0, verdict);
  }
  return NoSuchName(*query);
}

}  // namespace snapvm::server::net
