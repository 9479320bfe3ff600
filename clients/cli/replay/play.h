// snapctl play.
#pragma once

#include <cstdint>

#include "clients/cli/command.h"
#include "clients/cli/context.h"

namespace snapvm::cli {

Status Play(Context& context);

// Copies SESSION, --from and --to into a request.
template <typename Request>
Status SelectSteps(const Context& context, Request& request) {
  ASSIGN_OR_RETURN(const auto from, context.Number("from", 0, UINT64_MAX));
  ASSIGN_OR_RETURN(const auto to, context.Number("to", 0, UINT64_MAX));
  if (from && to && *to < *from) return UsageError("--to comes before --from; swap them");
  request.set_session(context.operand(0));
  request.set_from_step(from.value_or(0));
  if (to) request.set_to_step(*to);
  return OkStatus();
}

}  // namespace snapvm::cli
