#include "server/proxy/dial.h"

#include "server/net/address.h"
#include "server/net/resolver.h"

namespace snapvm::server::proxy {
namespace {

StatusOr<net::Lookup> LookUp(const EgressOptions& options, const std::string& host,
                             const Poller& poller) {
  net::Resolver resolver(options);
  const std::shared_ptr<const net::Lookup> lookup = resolver.Find(host);
  while (!lookup->done) {
    std::vector<pollfd> wanted;
    const Deadline deadline = resolver.AddWanted(wanted);
    poller.Wait(wanted, deadline).IgnoreError();  // The resolver has its own timeouts.
    RETURN_IF_ERROR(poller.Check());
    resolver.Advance(wanted);
  }
  return *lookup;
}

StatusOr<Fd> DialAddress(const std::string& address, uint16_t port, const Poller& poller,
                         Deadline deadline) {
  ASSIGN_OR_RETURN(Fd server, net::StartDialling(address, port));
  std::vector<pollfd> wanted = {{server.get(), POLLOUT, 0}};
  while (wanted[0].revents == 0) {
    if (!poller.Wait(wanted, deadline).ok())
      return absl::UnavailableError("the server did not answer");
  }
  RETURN_IF_ERROR(net::DialOutcome(server.get()));
  return server;
}

}  // namespace

StatusOr<Fd> Dial(const EgressOptions& options, const Destination& destination,
                  const Poller& poller,
                  const std::function<bool(const std::string& address)>& may_dial) {
  ASSIGN_OR_RETURN(const net::Lookup lookup, LookUp(options, destination.host, poller));
  if (lookup.addresses.empty()) return absl::UnavailableError(lookup.failure);
  Status failure = absl::PermissionDeniedError("");
  for (const std::string& address : lookup.addresses) {
    if (!may_dial(address)) continue;
    const Duration timeout = net::DialTimeout(/*last=*/&address == &lookup.addresses.back());
    StatusOr<Fd> server = DialAddress(address, destination.port, poller, After(timeout));
    RETURN_IF_ERROR(poller.Check());
    if (server.ok()) return server;
    failure = absl::UnavailableError(server.status().message());
  }
  return failure;
}

}  // namespace snapvm::server::proxy
