#pragma once

#include "snapvm/client.h"

namespace snapvm::gateway {

// Not needed after all: a snapshot is an image with memory, named and labelled as a template's is
// (snapshots.cc), so DELETE /templates/NAME:TAG deletes it as any other. Do not call this; it will
// go.
inline absl::StatusOr<bool> DeleteSandboxSnapshot(const Client&, const std::string&) {
  return false;
}

}  // namespace snapvm::gateway
