// Which roles, and which scoped tokens, may call each method of the API.
#pragma once

#include <string_view>

#include "server/core/caller.h"

namespace snapvm::server {

// The method that takes this request. Each request type serves one method, in its own file.
const google::protobuf::MethodDescriptor& MethodOf(const google::protobuf::Descriptor& request);

bool IsMethod(std::string_view name);

// The caller that `token` is in a call of `method`, or NOT_PERMITTED. Nobody may call a method that
// the table leaves out. A scoped caller's request must then pass AdmitRequest.
StatusOr<Caller> Admit(v1::Token token, std::string_view method, std::string secret_hash = "");

}  // namespace snapvm::server
