#include <memory>

#include "server/core/caller.h"
#include "server/records/database.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "server/session/registry.h"
#include "server/upkeep/stats.h"
#include "snapvm/v1/daemon.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class DaemonService final : public v1::DaemonService::Service, Handlers {
 public:
  DaemonService(Gate& gate, Database& db, SessionRegistry& sessions, const v1::Daemon& report)
      : Handlers(gate), db_(db), sessions_(sessions), report_(report) {}

  grpc::Status GetDaemon(Call* call, const v1::GetDaemonRequest* in, v1::Daemon* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) {
      *out = report_;
      return OkStatus();
    });
  }

  grpc::Status GetStats(Call* call, const v1::GetStatsRequest* in, v1::Stats* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) {
      return Reply(out, MeasureStore(db_, sessions_));
    });
  }

 private:
  Database& db_;
  SessionRegistry& sessions_;
  const v1::Daemon& report_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeDaemonService(Gate& gate, Database& db,
                                                 SessionRegistry& sessions,
                                                 const v1::Daemon& report) {
  return std::make_shared<DaemonService>(gate, db, sessions, report);
}

}  // namespace snapvm::server::rpc
