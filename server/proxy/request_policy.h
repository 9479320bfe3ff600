// What the inspection of a guest's requests asks of its session's policy.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "policy/request_rules.h"
#include "server/core/lease.h"
#include "server/net/connection_policy.h"
#include "server/proxy/redactor.h"
#include "server/proxy/secret.h"

namespace snapvm::server {

struct GuestRequest {
  Destination destination;
  bool secure = false;  // Whether it came by TLS, as it will go on.
  policy::Request line;

  // "https://example.com:8443", without the scheme's own port.
  std::string Origin() const;
};

// As ConnectionPolicy. Thread-safe.
class RequestPolicy {
 public:
  virtual ~RequestPolicy() = default;

  // Quick.
  virtual NetworkVerdict JudgeRequest(const GuestRequest& request) const = 0;

  // As ConnectionPolicy::Ask, but one yes is for this request alone. `shown` is what the approver
  // sees of it: a subject, and then details.
  virtual Lease AskAboutRequest(const GuestRequest& request, const std::vector<std::string>& shown,
                                std::function<void(NetworkVerdict)> decided) = 0;

  // Quick.
  virtual std::vector<SecretOffer> SecretsFor(const Destination& destination) const = 0;

  // The policy's exclusive secrets that are for this host, on any port. Quick.
  virtual std::vector<std::shared_ptr<const Secret>> ExclusiveSecretsFor(
      const std::string& host) const = 0;

  // As the Rulebook's. Quick.
  virtual bool BeginsTurn(const GuestRequest& request) const = 0;
  virtual bool TakesMarksAt(const std::string& host) const = 0;

  // For what is shown and recorded of a request that goes there. Quick.
  virtual Redactor RedactorFor(const Destination& destination) const = 0;

  // As Policy.record_answers_bytes. Quick.
  virtual uint64_t AnswerLimit() const = 0;
};

inline std::string GuestRequest::Origin() const {
  const bool usual = destination.port == (secure ? 443 : 80);
  return (secure ? "https://" : "http://") + destination.host +
         (usual ? "" : ":" + std::to_string(destination.port));
}

}  // namespace snapvm::server
