#include "server/api/images.h"

#include <functional>
#include <optional>

#include "server/core/lease.h"
#include "server/images/image_upload.h"
#include "server/images/images.h"
#include "server/records/names.h"
#include "server/records/paging.h"
#include "server/records/request.h"
#include "server/session/refs.h"

namespace snapvm::server {
namespace {

StatusOr<v1::Image> MadeEarlier(Database& db, const Request& request) {
  ASSIGN_OR_RETURN(const records::Image image, FindImage(db, request.earlier()->resource()));
  return image.info();
}

StatusOr<v1::Image> ExplainingScratchErrors(const std::function<StatusOr<v1::Image>()>& make) {
  StatusOr<v1::Image> image = make();
  return image.ok() ? image : storage::ExplainScratchError(image.status());
}

}  // namespace

StatusOr<v1::Image> ImageApi::Import(const Caller& caller,
                                     const StreamReader<v1::ImportImageRequest>& read,
                                     const BuildWatcher& watcher) {
  return ExplainingScratchErrors([&]() -> StatusOr<v1::Image> {
    ASSIGN_OR_RETURN(const auto start, ReadStart(read));
    ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, start));
    if (request.earlier()) return MadeEarlier(db_, request);
    ASSIGN_OR_RETURN(ImageUpload upload, ImageUpload::Begin(db_, helpers_, start));
    RETURN_IF_ERROR(ReadUntilFinish(read, [&](const auto& part) { return upload.Add(part); }));
    return upload.Finish(request, watcher);
  });
}

StatusOr<v1::Image> ImageApi::Commit(const Caller& caller, const v1::CommitImageRequest& in,
                                     const BuildWatcher& watcher) {
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, in));
  if (request.earlier()) return MadeEarlier(db_, request);
  return ExplainingScratchErrors([&]() -> StatusOr<v1::Image> {
    RETURN_IF_ERROR(CheckCommit(db_, in));
    ASSIGN_OR_RETURN(const Lease name, ReserveImageName(db_, in.name()));
    ASSIGN_OR_RETURN(const ResolvedRef source,
                     ResolveRef(db_, sessions_, caller, in.ref(), RefTime::kPresent));
    return CommitImage(db_, helpers_, in, source.snapshot, request, watcher);
  });
}

Status ImageApi::Get(const Caller& caller, const v1::GetImageRequest& in, v1::Image& out) {
  ASSIGN_OR_RETURN(const records::Image image, FindImage(db_, in.name()));
  out = DescribeImage(caller, image.info());
  return OkStatus();
}

Status ImageApi::List(const Caller& caller, const v1::ListImagesRequest& in,
                      v1::ListImagesResponse& out) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(in));
  const auto describe = [&](const records::Image& image) -> std::optional<v1::Image> {
    if (caller.role() == v1::ROLE_AGENT && !CheckMayStart(caller, image.info()).ok()) return {};
    return DescribeImage(caller, image.info());
  };
  return ListPage(db_.catalog(), snapshot::kImages, "", page, out, *out.mutable_images(), describe);
}

Status ImageApi::Delete(const Caller& caller, const v1::DeleteImageRequest& in) {
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, in));
  return request.earlier() ? OkStatus() : DeleteImage(db_, in.name(), request);
}

}  // namespace snapvm::server
