#include "server/proxy/dial.h"

#include "server/net/address.h"
#include "server/net/resolver.h"

namespace snapvm::server::proxy {
namespace {

StatusOr<egress::Lookup> LookUp(const EgressOptions& options, const std::string& host,
                                const Alarm& alarm) {
  egress::Resolver resolver(options);
  const std::shared_ptr<const egress::Lookup> lookup = resolver.Find(host);
  while (!lookup->done) {
    std::vector<pollfd> wanted;
    const Deadline deadline = resolver.AddWanted(wanted);
    alarm.Wait(wanted, deadline).IgnoreError();  // The resolver has its own timeouts.
    RETURN_IF_ERROR(alarm.Check());
    resolver.Advance(wanted);
  }
  return *lookup;
}

StatusOr<Fd> DialAddress(const std::string& address, uint16_t port, const Alarm& alarm,
                         Deadline deadline) {
  ASSIGN_OR_RETURN(Fd server, egress::StartDialling(address, port));
  std::vector<pollfd> wanted = {{server.get(), POLLOUT, 0}};
  while (wanted[0].revents == 0) {
    if (!alarm.Wait(wanted, deadline).ok())
      return absl::UnavailableError("the server did not answer");
  }
  RETURN_IF_ERROR(egress::DialOutcome(server.get()));
  return server;
}

}  // namespace

StatusOr<Fd> Dial(const EgressOptions& options, const Destination& destination, const Alarm& alarm,
                  const std::function<bool(const std::string& address)>& may_dial) {
  ASSIGN_OR_RETURN(const egress::Lookup lookup, LookUp(options, destination.host, alarm));
  if (lookup.addresses.empty()) return absl::UnavailableError(lookup.failure);
  Status failure = absl::PermissionDeniedError("");
  for (const std::string& address : lookup.addresses) {
    if (!may_dial(address)) continue;
    const Duration timeout = egress::DialTimeout(/*last=*/&address == &lookup.addresses.back());
    StatusOr<Fd> server = DialAddress(address, destination.port, alarm, After(timeout));
    RETURN_IF_ERROR(alarm.Check());
    if (server.ok()) return server;
    failure = absl::UnavailableError(server.status().message());
  }
  return failure;
}

}  // namespace snapvm::server::proxy
