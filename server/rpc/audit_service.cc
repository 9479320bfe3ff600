#include "server/evidence/audit.h"
#include "server/records/chain.h"
#include "server/records/paging.h"
#include "server/rpc/handlers.h"
#include "snapvm/v1/audit.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

using BundleStream = grpc::ServerReaderWriter<v1::ImportBundleResponse, v1::ImportBundleRequest>;

// Returns its size. What is too large or no bundle at all is refused as soon as that shows.
StatusOr<uint64_t> Receive(Context& context, BundleStream* stream, const Fd& file) {
  uint64_t size = 0;
  const auto take = [&](v1::ImportBundleRequest& part) -> Status {
    const std::string& data = part.data();
    if (context.stopping) return ShuttingDown();
    if (!part.has_data()) return Error(v1::INVALID_REQUEST, "only `data` may follow `start`");
    RETURN_IF_ERROR(CheckSize("a piece of the bundle", data.size(), kMaxDataBytes));
    if (size == 0 && data.size() >= audit::kBundleStartBytes) {
      RETURN_IF_ERROR(audit::CheckBundleStart(data.substr(0, audit::kBundleStartBytes)));
    }
    RETURN_IF_ERROR(audit::CheckBundleSize(size + data.size()));
    RETURN_IF_ERROR(storage::CheckScratchRoom(context.scratch_directory, data.size()));
    return WriteAllAt(file.get(), data, std::exchange(size, size + data.size()));
  };
  RETURN_IF_ERROR(ReadUntilFinish<v1::ImportBundleRequest>(stream, take));
  return size;
}

StatusOr<v1::BundleImport> ReceiveBundle(Sessions& sessions, const Caller& caller, Call* call,
                                         BundleStream* stream) {
  Context& context = sessions.context();
  ASSIGN_OR_RETURN(const auto start, ReadStart<v1::ImportBundleRequest>(stream));
  RETURN_IF_ERROR(audit::Verifier::Create(start.trust()).status());
  RETURN_IF_ERROR(audit::CheckBundleSize(start.size_bytes()));
  // Once for the file, and once for its pages in the store.
  RETURN_IF_ERROR(storage::CheckScratchRoom(context.scratch_directory, 2 * start.size_bytes()));
  ASSIGN_OR_RETURN(const Fd file, MakeScratchFile(context.scratch_directory));
  ASSIGN_OR_RETURN(const uint64_t size, Receive(context, stream, file));
  const auto report = [&](std::string_view stage, uint64_t done, uint64_t total) {
    v1::ImportBundleResponse response;
    response.mutable_progress()->set_stage(std::string(stage));
    response.mutable_progress()->set_done_bytes(done);
    response.mutable_progress()->set_total_bytes(total);
    return Send(stream, response);
  };
  return ImportBundle(sessions, caller, file, size, start.trust(), Watched(context, call, report));
}

class AuditService final : public v1::AuditService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status GetSigningKey(Call* call, const v1::GetSigningKeyRequest* in,
                             v1::SigningKey* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) {
      out->set_key(Hex(context().notary->signer().key()));
      return OkStatus();
    });
  }

  grpc::Status VerifyRecord(Call* call, const v1::VerifyRecordRequest* in,
                            v1::Verification* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(*out,
                       server::VerifyRecord(sessions_, caller, *in, Watched(context(), call)));
      return OkStatus();
    });
  }

  grpc::Status ListDaemonEvents(Call* call, const v1::ListDaemonEventsRequest* in,
                                v1::ListDaemonEventsResponse* out) override {
    return Handle(call, in, [&](const Caller& /*caller*/) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      return ListPage(context().catalog, snapshot::kEvents, snapshot::Key(audit::kDaemonRecord, ""),
                      page, *out, *out->mutable_events(), std::identity());
    });
  }

  grpc::Status ExportBundle(Call* call, const v1::ExportBundleRequest* in,
                            grpc::ServerWriter<v1::ExportBundleResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      v1::ExportBundleResponse response;
      const auto send = [&](std::string_view data) {
        response.set_data(std::string(data));
        return context().stopping ? ShuttingDown() : Send(out, response);
      };
      ASSIGN_OR_RETURN(*response.mutable_bundle(),
                       server::ExportBundle(sessions_, caller, *in, send));
      return Send(out, response);
    });
  }

  grpc::Status ImportBundle(Call* call, BundleStream* stream) override {
    return Handle(call, stream, [&](const Caller& caller) -> Status {
      StatusOr<v1::BundleImport> result = ReceiveBundle(sessions_, caller, call, stream);
      if (!result.ok()) return storage::ExplainScratchError(result.status());
      v1::ImportBundleResponse response;
      *response.mutable_result() = *std::move(result);
      return Send(stream, response);
    });
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeAuditService(Sessions& sessions) {
  return std::make_unique<AuditService>(sessions);
}

}  // namespace snapvm::server::rpc
