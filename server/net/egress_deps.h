// What a guest's network is opened onto.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/net/connection_log.h"
#include "server/net/connection_policy.h"
#include "server/net/egress.h"
#include "server/net/inspector.h"

namespace snapvm::server::net {

struct EgressDeps {
  std::shared_ptr<Egress> egress;
  std::shared_ptr<ConnectionPolicy> policy;
  std::shared_ptr<ConnectionLog> log;
  // The steps that started the guest's running commands. May be empty.
  std::function<std::vector<uint64_t>()> command_steps;
  // May be null if the policy inspects nothing.
  std::shared_ptr<Inspector> inspector;
  // Whose share its connections take.
  std::string tenant;

  // The record of an attempt that begins now.
  v1::Connection Attempt(v1::Connection::Protocol protocol, const std::string& host,
                         uint16_t port) const;

  // Puts on record an attempt that is refused as it begins.
  void Refuse(v1::Connection::Protocol protocol, const std::string& host, uint16_t port,
              const NetworkVerdict& verdict) const;
};

// What a throw-away copy is told.
NetworkVerdict NoNetwork();

// One that refuses everything.
EgressDeps DenyAllEgress(std::shared_ptr<ConnectionLog> log);

NetworkVerdict Refusal(v1::Connection::Refusal refusal, std::string detail);

// Copies into `connection` what `verdict` says of it.
void NoteVerdict(const NetworkVerdict& verdict, v1::Connection& connection);

}  // namespace snapvm::server::net
