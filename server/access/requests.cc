#include "server/access/requests.h"

#include "snapvm/v1/command.pb.h"
#include "snapvm/v1/image.pb.h"
#include "snapvm/v1/snapshot.pb.h"

namespace snapvm::server {
namespace {

// Past its quota, a token can still stop its commands and sessions, and let go of what they have
// stored.
bool NeedsRoom(const google::protobuf::Message& message) {
  const google::protobuf::Descriptor* type = message.GetDescriptor();
  return type != v1::SignalCommandRequest::descriptor() &&
         type != v1::PauseSessionRequest::descriptor() &&
         type != v1::DeleteSessionRequest::descriptor() &&
         type != v1::DeleteImageRequest::descriptor() &&
         type != v1::DeleteSnapshotRequest::descriptor();
}

}  // namespace

StatusOr<Request> Requests::Open(const Caller& caller, const std::string& id,
                                 const google::protobuf::Message& message) {
  const Status quota = NeedsRoom(message) ? stored_bytes_.CheckRoom(caller.tenant()) : OkStatus();
  return Request::Open(db_, caller, id, message, quota);
}

}  // namespace snapvm::server
