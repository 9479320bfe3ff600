#include <memory>

#include "server/api/dockerfile_builds.h"
#include "server/api/images.h"
#include "server/core/caller.h"
#include "server/core/shutdown.h"
#include "server/images/images.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/image.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class ImageService final : public v1::ImageService::Service, Handlers {
 public:
  ImageService(Gate& gate, ImageApi& api, DockerfileBuilds& builds)
      : Handlers(gate), api_(api), builds_(builds) {}

  grpc::Status ImportImage(
      Call* call,
      grpc::ServerReaderWriter<v1::ImportImageResponse, v1::ImportImageRequest>* stream) override {
    return Handle(call, stream, [&](const Caller& caller) -> Status {
      const auto progress = [&](auto... state) {
        return shutdown().is_set() ? ShuttingDown() : UploadProgress(stream)(state...);
      };
      v1::ImportImageResponse response;
      ASSIGN_OR_RETURN(*response.mutable_image(),
                       api_.Import(caller, ReaderOf(stream), {progress, ClientOf(call).cancelled}));
      return WriterOf(stream)(response);
    });
  }

  grpc::Status CommitImage(Call* call, const v1::CommitImageRequest* in, v1::Image* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return Reply(out, api_.Commit(caller, *in, {Watched(call), ClientOf(call).cancelled}));
    });
  }

  grpc::Status BuildImage(
      Call* call,
      grpc::ServerReaderWriter<v1::BuildImageResponse, v1::BuildImageRequest>* stream) override {
    return Handle(call, stream, [&](const Caller& caller) -> Status {
      const ClientCall client = ClientOf(call);
      const BuildWatcher watcher{Watched(call, UploadProgress(stream)), client.cancelled};
      v1::BuildImageResponse response;
      ASSIGN_OR_RETURN(*response.mutable_image(),
                       builds_.Build(caller, ReaderOf(stream), WriterOf(stream), client, watcher));
      return WriterOf(stream)(response);
    });
  }

  grpc::Status RenameImage(Call* call, const v1::RenameImageRequest* in, v1::Image* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return Reply(out, api_.Rename(caller, *in)); });
  }

  grpc::Status GetImage(Call* call, const v1::GetImageRequest* in, v1::Image* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Get(caller, *in, *out); });
  }

  grpc::Status ListImages(Call* call, const v1::ListImagesRequest* in,
                          v1::ListImagesResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.List(caller, *in, *out); });
  }

  grpc::Status DeleteImage(Call* call, const v1::DeleteImageRequest* in,
                           v1::DeleteImageResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Delete(caller, *in); });
  }

 private:
  ImageApi& api_;
  DockerfileBuilds& builds_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeImageService(Gate& gate, ImageApi& api,
                                                DockerfileBuilds& builds) {
  return std::make_shared<ImageService>(gate, api, builds);
}

}  // namespace snapvm::server::rpc
