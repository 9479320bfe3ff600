#include "server/rpc/handlers.h"

namespace snapvm::server::rpc {

std::unique_ptr<grpc::Service> MakeApprovalService(Sessions& /*sessions*/) {
  return std::make_unique<grpc::Service>();  // UNWRITTEN
}

}  // namespace snapvm::server::rpc
