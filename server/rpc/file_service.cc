#include <memory>

#include "server/api/files.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/file.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class FileService final : public v1::FileService::Service, Handlers {
 public:
  FileService(Gate& gate, FileApi& api) : Handlers(gate), api_(api) {}

  grpc::Status StatFile(Call* call, const v1::StatFileRequest* in, v1::FileInfo* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Stat(caller, *in, *out, ClientOf(call));
    });
  }

  grpc::Status ListFiles(Call* call, const v1::ListFilesRequest* in,
                         v1::ListFilesResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.List(caller, *in, *out, ClientOf(call));
    });
  }

  grpc::Status ReadFile(Call* call, const v1::ReadFileRequest* in,
                        grpc::ServerWriter<v1::ReadFileResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Read(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

  grpc::Status CopyOut(Call* call, const v1::CopyOutRequest* in,
                       grpc::ServerWriter<v1::TreeChunk>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.CopyOut(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

  grpc::Status WatchFiles(Call* call, const v1::WatchFilesRequest* in,
                          grpc::ServerWriter<v1::WatchFilesResponse>* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Watch(caller, *in, WriterOf(out), ClientOf(call));
    });
  }

  grpc::Status WriteFile(Call* call, grpc::ServerReader<v1::WriteFileRequest>* in,
                         v1::FileChange* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Write(caller, ReaderOf(in), *out, ClientOf(call));
    });
  }

  grpc::Status CopyIn(Call* call, grpc::ServerReader<v1::CopyInRequest>* in,
                      v1::FileChange* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.CopyIn(caller, ReaderOf(in), *out, ClientOf(call));
    });
  }

  grpc::Status MakeDirectory(Call* call, const v1::MakeDirectoryRequest* in,
                             v1::FileChange* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.MakeDirectory(caller, *in, *out, ClientOf(call));
    });
  }

  grpc::Status MoveFile(Call* call, const v1::MoveFileRequest* in, v1::FileChange* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Move(caller, *in, *out, ClientOf(call));
    });
  }

  grpc::Status RemoveFile(Call* call, const v1::RemoveFileRequest* in,
                          v1::FileChange* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return api_.Remove(caller, *in, *out, ClientOf(call));
    });
  }

 private:
  FileApi& api_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeFileService(Gate& gate, FileApi& api) {
  return std::make_shared<FileService>(gate, api);
}

}  // namespace snapvm::server::rpc
