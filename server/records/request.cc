#include "server/records/request.h"

#include "audit/entry.h"
#include "server/core/validation.h"

namespace snapvm::server {
namespace {

// Past its quota, a token can still stop its commands and sessions, and let go of what they have
// stored.
bool NeedsRoom(const google::protobuf::Message& message) {
  const google::protobuf::Descriptor* type = message.GetDescriptor();
  return type != v1::SignalCommandRequest::descriptor() &&
         type != v1::PauseSessionRequest::descriptor() &&
         type != v1::DeleteSessionRequest::descriptor() &&
         type != v1::DeleteSnapshotRequest::descriptor();
}

}  // namespace

StatusOr<Request> Request::Open(Context& context, const Caller& caller, const std::string& id,
                                const google::protobuf::Message& message) {
  Request request;
  request.caller_ = caller;
  request.id_ = id;
  request.type_ = message.GetTypeName();
  request.bytes_ = audit::Canonical(message);
  const Status room =
      NeedsRoom(message) ? context.stored_bytes.CheckRoom(caller.tenant()) : OkStatus();
  if (id.empty()) {
    RETURN_IF_ERROR(room);
    return request;
  }
  RETURN_IF_ERROR(CheckRequestId(id));
  std::optional<Lease> lease =
      context.claims.Exclusive(Cat("request/", request.key()), After(kMaxWait));
  if (!lease) {
    return Error(v1::SESSION_BUSY, Cat("the call with request id ", Quoted(id),
                                       " is still running; try again later"));
  }
  request.fingerprint_ = storage::ObjectId::Of(request.type_ + '\0' + request.bytes_).bytes();
  request.lease_ = *std::move(lease);
  ASSIGN_OR_RETURN(request.earlier_, context.catalog.Find(snapshot::kRequests, request.key()));
  if (request.earlier_ && request.earlier_->fingerprint() != request.fingerprint_) {
    return Error(v1::REQUEST_ID_REUSED, Cat("the request id ", Quoted(id),
                                            " was used for a different call; use a new one"));
  }
  if (!request.earlier_) RETURN_IF_ERROR(room);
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
