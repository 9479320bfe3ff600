// Opens the Request of a call that changes something, if its caller may still store more.
#pragma once

#include <string>

#include "server/access/stored_bytes.h"
#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/records/request.h"

namespace snapvm::server {

// Thread-safe.
class Requests {
 public:
  Requests(Database& db, StoredBytes& stored_bytes) : db_(db), stored_bytes_(stored_bytes) {}

  // As Request::Open. QUOTA_EXCEEDED if it is no retry, and the caller is over its quota.
  StatusOr<Request> Open(const Caller& caller, const std::string& id,
                         const google::protobuf::Message& message);

  template <typename Message>
  StatusOr<Request> Open(const Caller& caller, const Message& message) {
    return Open(caller, message.request_id(), message);
  }

 private:
  Database& db_;
  StoredBytes& stored_bytes_;
};

}  // namespace snapvm::server
