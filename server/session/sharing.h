// Passing one session from one daemon to another.
//
// Only a daemon whose copy is not `released` adds to the record. It marks its copy before it tells
// the bucket that the session is free, and the bucket accepts its claim before it takes the mark
// off. So whatever fails between the two, at most one copy is unmarked.
#pragma once

#include <functional>
#include <string>

#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/records/request.h"
#include "server/session/operation_lock.h"
#include "server/session/ownership.h"
#include "server/session/policy.h"
#include "server/session/record.h"

namespace snapvm::server {

// Thread-safe.
class SessionSharing {
 public:
  SessionSharing(Database& db, Ownership& ownership, SessionRecord& record,
                 OperationLock& operation, SessionPolicy& policy)
      : db_(db), ownership_(ownership), record_(record), operation_(operation), policy_(policy) {}

  // Makes this the bucket that says who owns the session, if this daemon does.
  Status Share(const std::string& bucket_id);

  // If it is paused by request, and shared through this bucket: gives it up, and has `publish` tell
  // the bucket. If that fails, it stays released, and this can be called again.
  Status Release(const Caller& caller, const std::string& bucket_id, const std::string& remote_name,
                 const std::function<Status()>& publish);

  // Claims it, if it is released. SESSION_ELSEWHERE if another daemon has been quicker.
  Status Claim(const Caller& caller);
  Status Claim(const OperationLock::Held&, const Caller& caller);

  // For a pull. As SessionRecord::Replace.
  Status Replace(const records::Session& expected, records::Session next,
                 const std::function<Status()>& store);

  // Turns a released copy into a read-only one.
  Status RemoveReleased(const Request& request);

 private:
  Database& db_;
  Ownership& ownership_;
  SessionRecord& record_;
  OperationLock& operation_;
  SessionPolicy& policy_;
};

}  // namespace snapvm::server
