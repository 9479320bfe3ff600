// The archives that COPY steps unpack. They arrive before a build says what it is, and name no
// build, so they wait in a session that all of a token's builds share.
#pragma once

#include <string>

#include "clients/gateway/call.h"

namespace snapvm::gateway {

// GET /templates/*/files/*
Status AnswerUploadLink(Call& call, const Caller& caller);

// PUT to such a link, which carries its own permission.
Status ReceiveUpload(Call& call);

// Streams the archive with this hash to `path` in a session.
Status CopyUpload(const Caller& caller, const std::string& hash, const std::string& session,
                  const std::string& path);

}  // namespace snapvm::gateway
