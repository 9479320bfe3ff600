// Finds the real addresses of the names that one guest is allowed to connect to. It never waits.
#pragma once

#include <poll.h>

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/time.h"
#include "server/net/options.h"

struct ares_channeldata;

namespace snapvm::server::net {

struct Lookup {
  bool done = false;
  std::vector<std::string> addresses;  // Canonical. Those of IPv4 come first.
  std::string failure;                 // If there are none.
  Deadline expiry = kNoDeadline;
};

// For one thread at a time.
class Resolver {
 public:
  explicit Resolver(const EgressOptions& options) : options_(options) {}

  // The result is done at once, or by a later Advance. `host` is a canonical name or address.
  std::shared_ptr<const Lookup> Find(const std::string& host);

  // Adds what it waits for, and returns until when.
  Deadline AddWanted(std::vector<pollfd>& wanted);

  // Takes those entries back from poll(2).
  void Advance(std::span<const pollfd> polled);

 private:
  Status Start();

  const EgressOptions& options_;
  std::map<std::string, std::shared_ptr<Lookup>> recent_;
  std::unique_ptr<ares_channeldata, void (*)(ares_channeldata*)> channel_{nullptr, nullptr};
};

}  // namespace snapvm::server::net
