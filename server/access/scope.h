// What the scope of a scoped token allows within a call. methods.h says which calls it may make.
#pragma once

#include <string>

#include "server/core/caller.h"

namespace snapvm::server {

// A client's scope, checked and in its one spelling, with no session.
StatusOr<v1::Scope> NormalisedScope(const v1::Scope& given);

// Such as "port 8000".
std::string DescribeScope(const v1::Scope& scope);

// NOT_PERMITTED, with what the scope does allow. `refused` is a clause such as "call Exec".
Status OutOfScope(const v1::Scope& scope, std::string_view refused);

// The caller once its request, or the `start` of its stream, has been found within its scope. Until
// then a scope that is narrower than `guest` sees no session.
StatusOr<Caller> AdmitRequest(const Caller& caller, const google::protobuf::Message& request);

// A signed URL is handed to strangers, who must not learn the session's variables or labels.
v1::Session ShownTo(const Caller& caller, v1::Session session);

}  // namespace snapvm::server
