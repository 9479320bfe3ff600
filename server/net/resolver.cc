#include "server/net/resolver.h"

// Later releases have other ways to wait, which Debian 12's lacks.
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <netdb.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "server/net/address.h"

namespace snapvm::server::net {
namespace {

constexpr int kTimeoutMilliseconds = 2000;  // Doubled for the second try.
constexpr int kTries = 2;
constexpr size_t kMaxRecent = 256;
constexpr int kMaxLifeSeconds = 30;
constexpr int kMaxAddressesOfFamily = 4;

void TakeAddresses(const ares_addrinfo& found, Lookup& lookup) {
  int life_seconds = kMaxLifeSeconds;
  for (const int family : {AF_INET, AF_INET6}) {
    int count = 0;
    for (const ares_addrinfo_node* node = found.nodes; node != nullptr; node = node->ai_next) {
      char text[NI_MAXHOST] = {};
      if (node->ai_family != family || ++count > kMaxAddressesOfFamily) continue;
      getnameinfo(node->ai_addr, node->ai_addrlen, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
      if (const auto address = CanonicalAddress(text)) lookup.addresses.push_back(*address);
      life_seconds = std::min(life_seconds, node->ai_ttl);
    }
  }
  lookup.expiry = After(std::chrono::seconds(life_seconds));
}

// c-ares calls this exactly once for each look-up, at the latest when its channel is destroyed.
void Finish(void* argument, int status, int /*timeouts*/, ares_addrinfo* found) {
  const std::unique_ptr<std::shared_ptr<Lookup>> held(
      static_cast<std::shared_ptr<Lookup>*>(argument));
  Lookup& lookup = **held;
  lookup.done = true;
  lookup.expiry = Clock::now();
  if (found != nullptr) {
    if (status == ARES_SUCCESS) TakeAddresses(*found, lookup);
    ares_freeaddrinfo(found);
  }
  if (!lookup.addresses.empty()) return;
  lookup.failure =
      Cat("cannot look it up: ", ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status));
}

}  // namespace

std::shared_ptr<const Lookup> Resolver::Find(const std::string& host) {
  if (CanonicalAddress(host)) return std::make_shared<Lookup>(Lookup{true, {host}});
  if (const auto fixed = options_.hosts.find(host); fixed != options_.hosts.end()) {
    return std::make_shared<Lookup>(Lookup{true, fixed->second});
  }
  const Deadline now = Clock::now();
  std::erase_if(recent_, [now](const auto& entry) { return entry.second->expiry <= now; });
  if (const auto known = recent_.find(host); known != recent_.end()) return known->second;
  if (const Status started = Start(); !started.ok()) {
    return std::make_shared<Lookup>(Lookup{true, {}, Cat(started.message())});
  }
  auto lookup = std::make_shared<Lookup>();
  if (recent_.size() < kMaxRecent) recent_[host] = lookup;
  const ares_addrinfo_hints hints{
      .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  ares_getaddrinfo(channel_.get(), host.c_str(), nullptr, &hints, Finish,
                   std::make_unique<std::shared_ptr<Lookup>>(lookup).release());
  return lookup;
}

Status Resolver::Start() {
  if (channel_ != nullptr) return OkStatus();
  // With a search list or an alias, the resolver would be asked for a name that nobody allowed.
  char dns_only[] = "b";
  ares_options settings{.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
                        .timeout = kTimeoutMilliseconds,
                        .tries = kTries,
                        .ndomains = 0,
                        .lookups = dns_only};
  const bool chosen = !options_.resolvers.empty();
  const int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS |
                    (chosen ? ARES_OPT_LOOKUPS : 0);
  ares_channel channel = nullptr;
  int status = ares_init_options(&channel, &settings, given);
  if (status == ARES_SUCCESS) {
    channel_ = {channel, ares_destroy};
    const std::string servers = absl::StrJoin(options_.resolvers, ",");
    if (chosen) status = ares_set_servers_ports_csv(channel, servers.c_str());
  }
  if (status == ARES_SUCCESS) return OkStatus();
  channel_.reset();
  return absl::InternalError(Cat("cannot start the resolver: ", ares_strerror(status)));
}

Deadline Resolver::AddWanted(std::vector<pollfd>& wanted) {
  if (channel_ == nullptr) return kNoDeadline;
  timeval left{};
  if (ares_timeout(channel_.get(), nullptr, &left) == nullptr) {
    channel_.reset();  // The next one reads the host's files again, which may have changed.
    return kNoDeadline;
  }
  ares_socket_t sockets[ARES_GETSOCK_MAXNUM];
  const auto bits =
      static_cast<unsigned>(ares_getsock(channel_.get(), sockets, std::size(sockets)));
  for (unsigned i = 0; i < std::size(sockets); ++i) {
    const short events = ((bits >> i & 1) != 0 ? POLLIN : 0) |
                         ((bits >> (i + ARES_GETSOCK_MAXNUM) & 1) != 0 ? POLLOUT : 0);
    if (events != 0) wanted.push_back({sockets[i], events, 0});
  }
  return After(std::chrono::seconds(left.tv_sec) + std::chrono::microseconds(left.tv_usec));
}

void Resolver::Advance(std::span<const pollfd> polled) {
  if (channel_ == nullptr) return;
  for (const pollfd& entry : polled) {
    if (entry.revents == 0) continue;
    ares_process_fd(channel_.get(), (entry.revents & ~POLLOUT) != 0 ? entry.fd : ARES_SOCKET_BAD,
                    (entry.revents & POLLOUT) != 0 ? entry.fd : ARES_SOCKET_BAD);
  }
  ares_process_fd(channel_.get(), ARES_SOCKET_BAD, ARES_SOCKET_BAD);  // For its timeouts.
}

}  // namespace snapvm::server::net
