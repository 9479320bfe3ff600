// snapctl log.
#pragma once

#include <google/protobuf/timestamp.pb.h>

#include <ctime>
#include <string>

#include "clients/cli/command.h"

namespace snapvm::cli {

Command LogCommand();

// Reads "2026-03-01", "2026-03-01 14:05:09" or "14:05" (today) in the local time zone, RFC 3339, or
// a time before `now` such as "10m". `what` names it in the UsageError.
StatusOr<google::protobuf::Timestamp> ParseTimestamp(const std::string& what,
                                                     const std::string& text, std::time_t now);

}  // namespace snapvm::cli
