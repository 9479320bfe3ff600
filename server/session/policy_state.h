// What SessionPolicy's files share.
#pragma once

#include <memory>
#include <string>

#include "policy/rulebook.h"
#include "server/net/connection_policy.h"
#include "server/records/tables.h"
#include "snapvm/store/v1/grants.pb.h"

namespace snapvm::server {

// What is on record. Never changed, only replaced.
struct SessionPolicy::State {
  std::shared_ptr<const policy::Rulebook> rules;
  records::Decisions decisions;

  // The decision that stands on requests with this key, or null.
  const v1::Approval* DecisionOn(const std::string& key) const;
};

// All that an answer to the guest depends on, at one instant.
struct SessionPolicy::View {
  std::shared_ptr<const State> state;
  policy::RunningTools running;
  // Why the guest has no network at all, if it has none.
  std::string closed;

  NetworkVerdict Rule(const std::function<policy::Verdict(const policy::Rulebook&)>& judge) const;
};

// ApprovalRequest::key for a request of this kind, where `identity` is all that makes it what it
// is.
std::string ApprovalKey(v1::Approval::Kind kind, std::string_view identity);

}  // namespace snapvm::server
