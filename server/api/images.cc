#include "server/api/images.h"

#include <functional>
#include <optional>

#include "server/core/lease.h"
#include "server/core/validation.h"
#include "server/images/image_commit.h"
#include "server/images/image_upload.h"
#include "server/images/images.h"
#include "server/records/names.h"
#include "server/records/paging.h"
#include "server/records/request.h"
#include "server/records/session_state.h"
#include "server/session/refs.h"

namespace snapvm::server {
namespace {

// An import needs room for the archive, its files unpacked, and the disk.
constexpr uint64_t kScratchCopies = 3;

constexpr std::chrono::hours kMaxBuilderWait(1);

}  // namespace

StatusOr<v1::Image> ImageApi::Import(const Caller& caller,
                                     const StreamReader<v1::ImportImageRequest>& read,
                                     const BuildWatcher& watcher) {
  ASSIGN_OR_RETURN(const auto start, ReadStart(read));
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, start));
  return ImportFrom(start, request, watcher, [&](ImageUpload& upload) {
    return ReadUntilFinish(read, [&](const auto& part) { return upload.Add(part); });
  });
}

StatusOr<v1::Image> ImageApi::ImportFrom(v1::ImportImageRequest::Start start,
                                         const Request& request, const BuildWatcher& watcher,
                                         const std::function<Status(ImageUpload&)>& produce) {
  if (request.earlier()) return MadeEarlier(request);
  ASSIGN_OR_RETURN(*start.mutable_name(), OwnImageName(request.caller(), start.name()));
  return UnderQuota(
      request.caller(), watcher, [&](const BuildWatcher& counted) -> StatusOr<v1::Image> {
        ASSIGN_OR_RETURN(ImageUpload upload, ImageUpload::Begin(db_, helpers_, start, counted));
        RETURN_IF_ERROR(produce(upload));
        return upload.Finish(request);
      });
}

StatusOr<v1::Image> ImageApi::Commit(const Caller& caller, const v1::CommitImageRequest& in,
                                     const BuildWatcher& watcher) {
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, in));
  if (request.earlier()) return MadeEarlier(request);
  RETURN_IF_ERROR(CheckCommit(db_, caller, in));
  v1::CommitImageRequest commit = in;
  ASSIGN_OR_RETURN(*commit.mutable_name(), OwnImageName(caller, in.name()));
  ASSIGN_OR_RETURN(const Lease name, ReserveImageName(db_, commit.name(), in.options().replace()));
  ASSIGN_OR_RETURN(const ResolvedRef source,
                   ResolveRef(db_, sessions_, caller, in.ref(), RefTime::kPresent));
  if (source.session != nullptr)
    RETURN_IF_ERROR(CheckNotPausedAgainst(caller, source.session->Describe()));
  return UnderQuota(caller, watcher, [&](const BuildWatcher& counted) {
    return CommitImage(db_, helpers_, commit, source.snapshot, request, counted);
  });
}

StatusOr<v1::Image> ImageApi::Rename(const Caller& caller, const v1::RenameImageRequest& in) {
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, in));
  if (request.earlier()) return MadeEarlier(request);
  ASSIGN_OR_RETURN(const std::string name, FindOwn(caller, in.name()));
  const std::string owner = OwnerOfImage(name);
  const bool has_owner = owner.empty() || OwnerOfImage(in.new_name()) == owner;
  const std::string new_name = has_owner ? in.new_name() : snapshot::Key(owner, in.new_name());
  RETURN_IF_ERROR(CheckName("image", new_name.substr(owner.empty() ? 0 : owner.size() + 1)));
  ASSIGN_OR_RETURN(v1::Image image,
                   RenameImage(db_, name, new_name, in.replace(), in.keep_old_name(), request));
  if (in.replace()) stored_bytes_.Recount(owner);
  return image;
}

Status ImageApi::Get(const Caller& caller, const v1::GetImageRequest& in, v1::Image& out) {
  ASSIGN_OR_RETURN(const records::Image image, FindImage(db_, caller, in.name()));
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
  if (request.earlier()) return OkStatus();
  ASSIGN_OR_RETURN(const std::string name, FindOwn(caller, in.name()));
  RETURN_IF_ERROR(DeleteImage(db_, name, request));
  stored_bytes_.Recount(OwnerOfImage(name));
  return OkStatus();
}

StatusOr<v1::Image> ImageApi::UnderQuota(
    const Caller& caller, BuildWatcher watcher,
    const std::function<StatusOr<v1::Image>(const BuildWatcher&)>& make) {
  const std::string tenant = caller.tenant();
  ScratchCharge charge(stored_bytes_, tenant);
  if (!tenant.empty()) {
    watcher.scratch = [&](uint64_t bytes) { return charge.Update(bytes / kScratchCopies); };
    watcher.storing = [&](uint64_t bytes) {
      Status room = charge.Update(bytes);
      if (room.ok()) stored_bytes_.NoteImage(tenant, bytes);
      return room;
    };
    watcher.admit = [&] {
      return builders_.Take(tenant, After(kMaxBuilderWait),
                            [&] { return watcher.progress("Waiting for a builder", 0, 0); });
    };
  }
  StatusOr<v1::Image> image = make(watcher);
  if (!image.ok()) return storage::ExplainScratchError(image.status());
  if (image->snapshot().empty()) stored_bytes_.Charge(tenant, image->data_bytes());
  stored_bytes_.Recount(tenant);
  return image;
}

StatusOr<v1::Image> ImageApi::MadeEarlier(const Request& request) {
  ASSIGN_OR_RETURN(const records::Image image,
                   FindImage(db_, request.caller(), request.earlier()->resource()));
  return image.info();
}

StatusOr<std::string> ImageApi::FindOwn(const Caller& caller, const std::string& name) {
  ASSIGN_OR_RETURN(const records::Image image, FindImage(db_, caller, name));
  if (caller.is_admin() || !OwnerOfImage(image.info().name()).empty()) return image.info().name();
  return Error(v1::NOT_PERMITTED,
               Cat("image ", Quoted(name), " is shared, so only an admin can change it"));
}

}  // namespace snapvm::server
