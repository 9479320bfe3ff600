#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "server/core/caller.h"
#include "server/core/shutdown.h"
#include "server/evidence/audit.h"
#include "server/helper/process.h"
#include "server/records/database.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "server/session/registry.h"
#include "snapvm/v1/audit.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class AuditService final : public v1::AuditService::Service, Handlers {
 public:
  AuditService(Gate& gate, Database& db, SessionRegistry& sessions, HelperLauncher& helpers)
      : Handlers(gate), db_(db), sessions_(sessions), helpers_(helpers) {}

  grpc::Status GetSigningKey(Call* call, const v1::GetSigningKeyRequest* in,
                             v1::SigningKey* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) {
      out->set_key(Hex(db_.signer().key()));
      return OkStatus();
    });
  }

  grpc::Status VerifyRecord(Call* call, const v1::VerifyRecordRequest* in,
                            v1::Verification* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return Reply(out, server::VerifyRecord(db_, sessions_, caller, *in, Watched(call)));
    });
  }

  grpc::Status ListDaemonEvents(Call* call, const v1::ListDaemonEventsRequest* in,
                                v1::ListDaemonEventsResponse* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) {
      return server::ListDaemonEvents(db_, *in, *out);
    });
  }

  grpc::Status ExportBundle(Call* call, const v1::ExportBundleRequest* in,
                            grpc::ServerWriter<v1::ExportBundleResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      v1::ExportBundleResponse response;
      const auto send = [&](std::string_view data) {
        response.set_data(std::string(data));
        return shutdown().is_set() ? ShuttingDown() : WriterOf(out)(response);
      };
      ASSIGN_OR_RETURN(*response.mutable_bundle(),
                       server::ExportBundle(db_, sessions_, caller, *in, send));
      return WriterOf(out)(response);
    });
  }

  grpc::Status ImportBundle(Call* call,
                            grpc::ServerReaderWriter<v1::ImportBundleResponse,
                                                     v1::ImportBundleRequest>* stream) override {
    return Handle(call, stream, [&](const Caller& caller) -> Status {
      v1::ImportBundleResponse response;
      ASSIGN_OR_RETURN(*response.mutable_result(),
                       ReceiveBundle(db_, sessions_, helpers_, shutdown(), caller, ReaderOf(stream),
                                     Watched(call, UploadProgress(stream))));
      return WriterOf(stream)(response);
    });
  }

 private:
  Database& db_;
  SessionRegistry& sessions_;
  HelperLauncher& helpers_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeAuditService(Gate& gate, Database& db, SessionRegistry& sessions,
                                                HelperLauncher& helpers) {
  return std::make_shared<AuditService>(gate, db, sessions, helpers);
}

}  // namespace snapvm::server::rpc
