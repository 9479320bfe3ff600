#include "server/images/image_upload.h"
#include "server/images/images.h"
#include "server/records/names.h"
#include "server/records/paging.h"
#include "server/rpc/handlers.h"
#include "server/session/refs.h"
#include "snapvm/v1/image.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

using ImportStream = grpc::ServerReaderWriter<v1::ImportImageResponse, v1::ImportImageRequest>;

StatusOr<v1::Image> MadeEarlier(Context& context, const Request& request) {
  ASSIGN_OR_RETURN(const records::Image image, FindImage(context, request.earlier()->resource()));
  return image.info();
}

StatusOr<v1::Image> Import(Context& context, Call* call, const Caller& caller,
                           ImportStream* stream) {
  ASSIGN_OR_RETURN(const auto start, ReadStart<v1::ImportImageRequest>(stream));
  ASSIGN_OR_RETURN(const Request request,
                   Request::Open(context, caller, start.request_id(), start));
  if (request.earlier()) return MadeEarlier(context, request);
  ASSIGN_OR_RETURN(ImageUpload upload, ImageUpload::Begin(context, start));
  RETURN_IF_ERROR(ReadUntilFinish<v1::ImportImageRequest>(
      stream, [&](v1::ImportImageRequest& part) { return upload.Add(part); }));
  const auto progress = [&](std::string_view stage, uint64_t done, uint64_t total) {
    v1::ImportImageResponse response;
    response.mutable_progress()->set_stage(std::string(stage));
    response.mutable_progress()->set_done_bytes(done);
    response.mutable_progress()->set_total_bytes(total);
    return context.stopping ? ShuttingDown() : Send(stream, response);
  };
  return upload.Finish(request, {progress, CancelledFn(call)});
}

class ImageService final : public v1::ImageService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status ImportImage(Call* call, ImportStream* stream) override {
    return Handle(call, stream, [&](const Caller& caller) -> Status {
      v1::ImportImageResponse response;
      StatusOr<v1::Image> image = Import(context(), call, caller, stream);
      if (!image.ok()) return storage::ExplainScratchError(image.status());
      *response.mutable_image() = *std::move(image);
      return Send(stream, response);
    });
  }

  grpc::Status CommitImage(Call* call, const v1::CommitImageRequest* in, v1::Image* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const Request request,
                       Request::Open(context(), caller, in->request_id(), *in));
      StatusOr<v1::Image> image =
          request.earlier() ? MadeEarlier(context(), request) : Commit(call, *in, request);
      if (!image.ok()) return storage::ExplainScratchError(image.status());
      *out = *std::move(image);
      return OkStatus();
    });
  }

  grpc::Status GetImage(Call* call, const v1::GetImageRequest* in, v1::Image* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const records::Image image, FindImage(context(), in->name()));
      *out = DescribeImage(caller, image.info());
      return OkStatus();
    });
  }

  grpc::Status ListImages(Call* call, const v1::ListImagesRequest* in,
                          v1::ListImagesResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      const auto describe = [&](const records::Image& image) -> std::optional<v1::Image> {
        if (caller.role() == v1::ROLE_AGENT && !CheckMayStart(caller, image.info()).ok()) return {};
        return DescribeImage(caller, image.info());
      };
      return ListPage(context().catalog, snapshot::kImages, "", page, *out, *out->mutable_images(),
                      describe);
    });
  }

  grpc::Status DeleteImage(Call* call, const v1::DeleteImageRequest* in,
                           v1::DeleteImageResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const Request request,
                       Request::Open(context(), caller, in->request_id(), *in));
      return request.earlier() ? OkStatus() : server::DeleteImage(context(), in->name(), request);
    });
  }

 private:
  StatusOr<v1::Image> Commit(Call* call, const v1::CommitImageRequest& in, const Request& request) {
    RETURN_IF_ERROR(CheckCommit(context(), in));
    ASSIGN_OR_RETURN(const Lease name, ClaimImageName(context(), in.name()));
    ASSIGN_OR_RETURN(const ResolvedRef source,
                     ResolveRef(sessions_, request.caller(), in.ref(), Moment::kPresent));
    return server::CommitImage(context(), in, source.snapshot, request,
                               {Watched(context(), call), CancelledFn(call)});
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeImageService(Sessions& sessions) {
  return std::make_unique<ImageService>(sessions);
}

}  // namespace snapvm::server::rpc
