#include "server/records/request.h"

#include "audit/entry.h"
#include "server/core/locks.h"
#include "server/core/validation.h"

namespace snapvm::server {

StatusOr<Request> Request::Open(Database& db, const Caller& caller, const std::string& id,
                                const google::protobuf::Message& message, const Status& quota) {
  Request request;
  request.caller_ = caller;
  request.id_ = id;
  request.type_ = message.GetTypeName();
  request.bytes_ = audit::Canonical(message);

  if (id.empty()) {
    RETURN_IF_ERROR(quota);
    return request;
  }
  RETURN_IF_ERROR(CheckRequestId(id));
  std::optional<Lease> lease =
      db.locks().LockExclusive({LockKind::kRequest, request.key()}, After(kMaxWait));
  if (!lease) {
    return Error(v1::SESSION_BUSY, Cat("the call with request id ", Quoted(id),
                                       " is still running; try again later"));
  }
  request.fingerprint_ = storage::ObjectId::Of(request.type_ + '\0' + request.bytes_).bytes();
  request.lease_ = *std::move(lease);
  ASSIGN_OR_RETURN(request.earlier_, db.catalog().Find(snapshot::kRequests, request.key()));
  if (request.earlier_ && request.earlier_->fingerprint() != request.fingerprint_) {
    return Error(v1::REQUEST_ID_REUSED, Cat("the request id ", Quoted(id),
                                            " was used for a different call; use a new one"));
  }
  if (!request.earlier_) RETURN_IF_ERROR(quota);
  return request;
}

void Request::Record(snapshot::Transaction& transaction, records::Request outcome) const {
  if (id_.empty()) return;
  outcome.set_fingerprint(fingerprint_);
  *outcome.mutable_time() = TimestampNow();
  transaction.Put(snapshot::kRequests, key(), outcome);
}

records::Request Made(const std::string& resource) {
  records::Request outcome;
  outcome.set_resource(resource);
  return outcome;
}

}  // namespace snapvm::server
