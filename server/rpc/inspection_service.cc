#include "server/api/throw_away_copy.h"
#include "server/rpc/handlers.h"
#include "snapvm/v1/inspection.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class InspectionService final : public v1::InspectionService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status OpenCopy(
      Call* call,
      grpc::ServerReaderWriter<v1::OpenCopyResponse, v1::OpenCopyRequest>* stream) override {
    return Handle(call, stream, [&](const Caller& caller) -> Status {
      v1::OpenCopyRequest in;
      if (!stream->Read(&in)) return Error(v1::INVALID_REQUEST, "the stream must begin with a ref");
      ASSIGN_OR_RETURN(const Request request, Request::Open(context(), caller, "", in));
      ASSIGN_OR_RETURN(const auto copy, ThrowAwayCopy::Open(sessions_, in.ref(), request));
      v1::OpenCopyResponse out;
      *out.mutable_session() = copy->Describe();
      RETURN_IF_ERROR(Send(stream, out));
      // Returns when the client closes its side or vanishes, its token ends, or the daemon stops.
      if (!stream->Read(&in)) return OkStatus();
      return Error(v1::INVALID_REQUEST, "a stream opens one copy; open another for the next");
    });
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInspectionService(Sessions& sessions) {
  return std::make_unique<InspectionService>(sessions);
}

}  // namespace snapvm::server::rpc
