// POST /execute: one cell, as one step.
#pragma once

#include "clients/gateway/call.h"

namespace snapvm::gateway {

Status ExecuteCell(Call& call);

}  // namespace snapvm::gateway
