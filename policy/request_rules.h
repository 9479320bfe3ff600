// Matches HTTP requests against a list of rules.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "policy/rule.h"
#include "policy/target.h"

namespace snapvm::policy {

struct Request {
  // In upper case, or kWebSocket.
  std::string method;
  Target target;
};

// A normalised rule on requests, which must outlive this.
class RequestRule {
 public:
  // Segments of a path. An unset one stands for any.
  using Pattern = std::vector<std::optional<std::string>>;

  explicit RequestRule(const v1::NetworkRule& rule);

  const v1::NetworkRule& rule() const { return *rule_; }
  const Host& host() const { return host_; }
  const std::vector<Ports>& ports() const { return ports_; }
  bool HasPort(uint32_t port) const;

  const Pattern& segments() const { return segments_; }
  // The same, after LenientSegments.
  const Pattern& loose() const { return loose_; }
  // Decoded, or empty for any query.
  const std::string& parameter() const { return parameter_; }

  bool Matches(const Request& request) const;
  // Whether a lenient server might take `request` for one that matches.
  bool MatchesLeniently(const Request& request) const;

  // Whether it decides a request that both match.
  bool Outranks(const RequestRule& other) const;

 private:
  bool HasMethod(const std::string& method) const;

  const v1::NetworkRule* rule_;
  Host host_;
  std::vector<Ports> ports_;
  Pattern segments_;
  Pattern loose_;
  bool open_ = false;
  std::string parameter_;
};

// The rules about one host and port.
using RequestRules = std::vector<const RequestRule*>;

// The rule that decides `request`, or null. `plain` is the one that decides connections there. A
// rule allows only the requests that match it exactly, but denies or asks about those that match
// leniently too.
const v1::NetworkRule* DecideRequest(const RequestRules& rules, const v1::NetworkRule* plain,
                                     const Request& request);

// Gives `take` one request of each kind that `rules` tell apart, until it fails. A "*" in such a
// request's path, and the method "other", stand for what no rule names.
Status ForEachExample(const RequestRules& rules, const std::function<Status(const Request&)>& take);

}  // namespace snapvm::policy
