#include "server/policy/ceiling.h"

#include "policy/compare.h"
#include "policy/policy.h"
#include "server/context.h"

namespace snapvm::server {

StatusOr<v1::Policy> CheckCeiling(const v1::Policy& ceiling) { return policy::Normalised(ceiling); }

StatusOr<v1::Policy> PermittedPolicy(Context& context, const Caller& caller,
                                     const std::string& owner, const v1::Policy& wanted,
                                     const v1::Policy* present) {
  ASSIGN_OR_RETURN(v1::Policy permitted, policy::Normalised(wanted));
  ASSIGN_OR_RETURN(const std::optional<records::Token> token, context.catalog.Find(kTokens, owner));
  if (token && token->info().role() == v1::ROLE_AGENT) {
    StatusOr<v1::Policy> capped =
        policy::UnderCeiling(std::move(permitted), token->info().ceiling());
    RETURN_IF_ERROR(
        Annotate(capped.status(),
                 Cat("the policy does not fit under the ceiling of token ", Quoted(owner))));
    permitted = *std::move(capped);
  }
  if (present != nullptr && !caller.is_admin()) {
    RETURN_IF_ERROR(Annotate(policy::CheckNoWider(permitted, *present),
                             "only an admin may widen the policy of a session or of its forks"));
  }
  return permitted;
}

}  // namespace snapvm::server
