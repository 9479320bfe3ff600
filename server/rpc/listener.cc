#include "server/rpc/listener.h"

#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <array>
#include <vector>

#include "base/log.h"
#include "server/rpc/handlers.h"

namespace snapvm::server::rpc {
namespace {

// Each call in progress has a thread. Past this, gRPC refuses with RESOURCE_EXHAUSTED.
constexpr int kMaxCalls = 4096;

constexpr std::array kServices = {MakeApprovalService,   MakeAuditService,   MakeCommandService,
                                  MakeDiskService,       MakeFileService,    MakeImageService,
                                  MakeInspectionService, MakePolicyService,  MakePortService,
                                  MakeReplayService,     MakeSessionService, MakeSnapshotService,
                                  MakeTokenService};

class GrpcListener final : public Listener {
 public:
  ~GrpcListener() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
  }

  Status Listen(const std::string& address, Sessions& sessions, const v1::Daemon& daemon) {
    services_.push_back(MakeDaemonService(sessions, daemon));
    for (const auto make : kServices) services_.push_back(make(sessions));
    grpc::ServerBuilder builder;
    for (const auto& service : services_) builder.RegisterService(service.get());
    builder.AddListeningPort(address, grpc::InsecureServerCredentials());
    builder.SetMaxReceiveMessageSize(4 * kMiB);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCalls));
    // Left to grow its windows, gRPC would buffer as much of an upload as the client cares to send.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, static_cast<int>(kMiB));
    server_ = builder.BuildAndStart();
    return server_ ? OkStatus() : absl::UnavailableError(Cat("cannot listen on ", Quoted(address)));
  }

 private:
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

StatusOr<std::unique_ptr<Listener>> Listener::Start(const std::string& address, Sessions& sessions,
                                                    const v1::Daemon& daemon) {
  auto listener = std::make_unique<GrpcListener>();
  RETURN_IF_ERROR(listener->Listen(address, sessions, daemon));
  return listener;
}

}  // namespace snapvm::server::rpc
