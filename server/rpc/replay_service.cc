#include "server/replay/recording.h"
#include "server/replay/replay.h"
#include "server/rpc/handlers.h"
#include "snapvm/v1/replay.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class ReplayService final : public v1::ReplayService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status ReadRecording(Call* call, const v1::ReadRecordingRequest* in,
                             grpc::ServerWriter<v1::RecordingPart>* writer) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      return server::ReadRecording(
          *session, *in, [&](const v1::RecordingPart& part) { return Send(writer, part); });
    });
  }

  grpc::Status Replay(Call* call, const v1::ReplayRequest* in,
                      grpc::ServerWriter<v1::ReplayResponse>* writer) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      const auto send = [&](const v1::ReplayResponse& update) { return Send(writer, update); };
      return server::Replay(*session, caller, *in, send, CancelledFn(call));
    });
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeReplayService(Sessions& sessions) {
  return std::make_unique<ReplayService>(sessions);
}

}  // namespace snapvm::server::rpc
