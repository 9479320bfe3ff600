#include <memory>

#include "server/api/throw_away_copy.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/inspection.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class InspectionService final : public v1::InspectionService::Service, Handlers {
 public:
  InspectionService(Gate& gate, ThrowAwayCopies& copies) : Handlers(gate), copies_(copies) {}

  grpc::Status OpenCopy(
      Call* call,
      grpc::ServerReaderWriter<v1::OpenCopyResponse, v1::OpenCopyRequest>* stream) override {
    return Handle(call, stream, [&](const Caller& caller) {
      return copies_.Serve(caller, ReaderOf(stream), WriterOf(stream));
    });
  }

 private:
  ThrowAwayCopies& copies_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeInspectionService(Gate& gate, ThrowAwayCopies& copies) {
  return std::make_shared<InspectionService>(gate, copies);
}

}  // namespace snapvm::server::rpc
