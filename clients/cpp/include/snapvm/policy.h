// Sessions' policies, and the requests that they hold for approval. policy_service.proto and
// approval_service.proto say what each call does, and client.h what the client adds.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "snapvm/client.h"
#include "snapvm/v1/approval_service.pb.h"
#include "snapvm/v1/policy_service.pb.h"

namespace snapvm {

// Safe to use from many threads.
class PolicyClient {
 public:
  explicit PolicyClient(const Client& client) : transport_(client.transport()) {}

  absl::StatusOr<v1::GetPolicyResponse> GetPolicy(const std::string& session) const;
  absl::StatusOr<v1::SetPolicyResponse> SetPolicy(v1::SetPolicyRequest request) const;
  absl::StatusOr<v1::SuggestPolicyResponse> SuggestPolicy(
      const v1::SuggestPolicyRequest& request) const;

  // An empty `session` stands for all that the caller sees.
  absl::StatusOr<std::vector<v1::Approval>> ListApprovals(const std::string& session = "") const;

  // Passes each update to `take`, on this thread, until that returns false or the call fails. It is
  // not repeated if the daemon goes away, since the requests that waited there go with it.
  absl::Status WatchApprovals(
      const std::string& session,
      const std::function<bool(const v1::WatchApprovalsResponse&)>& take) const;

  // Not repeated either.
  absl::StatusOr<v1::Approval> DecideApproval(const v1::DecideApprovalRequest& request) const;

 private:
  std::shared_ptr<sdk::Transport> transport_;
};

// The policy that the TOML `text` spells, or POLICY_INVALID with `file_name` and the line of each
// error. Needs no daemon.
absl::StatusOr<v1::Policy> ParsePolicy(std::string_view text, std::string_view file_name);

// The TOML that ParsePolicy reads back as `policy`, which came from it or from a daemon.
std::string FormatPolicy(const v1::Policy& policy);

}  // namespace snapvm
