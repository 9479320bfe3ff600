// E2B's paged lists: the parameters `limit` and `nextToken`, and the header X-Next-Token.
#pragma once

#include <google/protobuf/timestamp.pb.h>

#include <map>
#include <string>
#include <string_view>

#include "clients/gateway/call.h"

namespace snapvm::gateway {

// Entries by their PageKey.
using Listing = std::map<std::string, Json>;

// It sorts by time, and stays valid as a token when its own entry has gone.
std::string PageKey(const google::protobuf::Timestamp& time, std::string_view id);

Status RespondWithPage(const Call& call, Listing listing, bool newest_first);

}  // namespace snapvm::gateway
