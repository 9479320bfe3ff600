#include <memory>

#include "server/core/caller.h"
#include "server/replay/deps.h"
#include "server/replay/recording.h"
#include "server/replay/replay.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "server/session/registry.h"
#include "snapvm/v1/replay.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class ReplayService final : public v1::ReplayService::Service, Handlers {
 public:
  ReplayService(Gate& gate, SessionRegistry& sessions, const ReplayDeps& deps)
      : Handlers(gate), sessions_(sessions), deps_(deps) {}

  grpc::Status ReadRecording(Call* call, const v1::ReadRecordingRequest* in,
                             grpc::ServerWriter<v1::RecordingPart>* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      return server::ReadRecording(deps_.db, *session, *in, WriterOf(out));
    });
  }

  grpc::Status Replay(Call* call, const v1::ReplayRequest* in,
                      grpc::ServerWriter<v1::ReplayResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      return server::Replay(deps_, *session, caller, *in, WriterOf(out), ClientOf(call).cancelled);
    });
  }

 private:
  SessionRegistry& sessions_;
  const ReplayDeps& deps_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeReplayService(Gate& gate, SessionRegistry& sessions,
                                                 const ReplayDeps& deps) {
  return std::make_shared<ReplayService>(gate, sessions, deps);
}

}  // namespace snapvm::server::rpc
