// Works out a terminal's state from the record of a command's output, without printing that.
#pragma once

#include <cstdint>
#include <string>

#include "base/status.h"
#include "clients/cli/run/screen.h"
#include "snapvm/client.h"

namespace snapvm::cli {

struct PastOutput {
  Screen screen;
  uint64_t end = 0;  // The offset from which to follow the command.
};

// Reads only the first MiB, where a program sets its modes, and the last 4. Does not wake the
// session.
StatusOr<PastOutput> ReadPastOutput(const Client& client, const std::string& session,
                                    const v1::Command& command);

}  // namespace snapvm::cli
