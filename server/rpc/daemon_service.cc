#include "server/rpc/handlers.h"
#include "server/upkeep/stats.h"
#include "snapvm/v1/daemon.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class DaemonService final : public v1::DaemonService::Service, Handlers {
 public:
  DaemonService(Sessions& sessions, v1::Daemon daemon)
      : Handlers(sessions), daemon_(std::move(daemon)) {}

  grpc::Status GetDaemon(Call* call, const v1::GetDaemonRequest* in, v1::Daemon* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) {
      *out = daemon_;
      return OkStatus();
    });
  }

  grpc::Status GetStats(Call* call, const v1::GetStatsRequest* in, v1::Stats* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) -> Status {
      ASSIGN_OR_RETURN(*out, MeasureStore(sessions_));
      return OkStatus();
    });
  }

 private:
  const v1::Daemon daemon_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeDaemonService(Sessions& sessions, const v1::Daemon& daemon) {
  return std::make_unique<DaemonService>(sessions, daemon);
}

}  // namespace snapvm::server::rpc
