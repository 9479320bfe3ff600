#include "server/access/ceiling.h"

#include "policy/compare.h"
#include "policy/policy.h"
#include "policy/rulebook.h"

namespace snapvm::server {

StatusOr<v1::Policy> PolicyCeilings::Permit(const Caller& caller, const std::string& owner,
                                            const v1::Policy& wanted,
                                            const v1::Policy* present) const {
  ASSIGN_OR_RETURN(v1::Policy permitted, policy::Normalised(wanted));
  ASSIGN_OR_RETURN(const std::optional<v1::Token> agent, tokens_.FindAgent(owner));
  if (agent) {
    StatusOr<v1::Policy> capped = policy::UnderCeiling(std::move(permitted), agent->ceiling());
    RETURN_IF_ERROR(
        Annotate(capped.status(),
                 Cat("the policy does not fit under the ceiling of token ", Quoted(owner))));
    permitted = *std::move(capped);
  }
  if (present != nullptr && !caller.is_admin()) {
    RETURN_IF_ERROR(Annotate(policy::CheckNoWider(permitted, *present),
                             "only an admin may widen the policy of a session or of its forks"));
  }
  // A name that is new here is more likely a slip than a secret that is yet to be set.
  const policy::Rulebook before(present != nullptr ? *present : v1::Policy());
  const policy::Rulebook after(permitted);
  for (const std::string& name : after.secrets()) {
    if (!before.secrets().contains(name)) RETURN_IF_ERROR(vault_.Find(name).status());
  }
  for (const std::string& name : permitted.exclusive_secrets()) {
    if (std::ranges::count(before.policy().exclusive_secrets(), name) == 0)
      RETURN_IF_ERROR(vault_.Find(name).status());
  }
  return permitted;
}

}  // namespace snapvm::server
