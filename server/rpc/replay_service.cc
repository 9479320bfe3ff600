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
    return Handle(call, in, [&](const Caller& caller) {
      return server::ReadRecording(deps_.db, sessions_, caller, *in, WriterOf(out));
    });
  }

  grpc::Status Replay(Call* call, const v1::ReplayRequest* in,
                      grpc::ServerWriter<v1::ReplayResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return server::Replay(deps_, sessions_, caller, *in, WriterOf(out), ClientOf(call).cancelled);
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
