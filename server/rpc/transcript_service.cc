#include <memory>

#include "server/api/transcripts.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/transcript.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class TranscriptService final : public v1::TranscriptService::Service, Handlers {
 public:
  TranscriptService(Gate& gate, Database& db, SessionRegistry& sessions)
      : Handlers(gate), db_(db), sessions_(sessions) {}

  grpc::Status ReadTranscript(Call* call, const v1::ReadTranscriptRequest* in,
                              grpc::ServerWriter<v1::ReadTranscriptResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return server::ReadTranscript(db_, sessions_, caller, *in, WriterOf(out), Watched(call));
    });
  }

 private:
  Database& db_;
  SessionRegistry& sessions_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeTranscriptService(Gate& gate, Database& db,
                                                     SessionRegistry& sessions) {
  return std::make_shared<TranscriptService>(gate, db, sessions);
}

}  // namespace snapvm::server::rpc
