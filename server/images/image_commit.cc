#include "server/images/image_commit.h"

#include <algorithm>
#include <set>

#include "server/core/validation.h"
#include "server/images/images.h"

namespace snapvm::server {
namespace {

constexpr int kMaxImageTokens = 1000;

}  // namespace

Status CheckCommit(Database& db, const Caller& caller, const v1::CommitImageRequest& commit) {
  if (!caller.is_admin() && !commit.tokens().empty()) {
    return Error(v1::NOT_PERMITTED, "an agent's images are private; only an admin can name tokens");
  }
  if (!commit.with_memory() && !commit.tokens().empty()) {
    return Error(v1::INVALID_REQUEST,
                 "tokens are named only for an image with memory; any token can start another");
  }
  if (commit.tokens_size() > kMaxImageTokens) {
    return Error(v1::LIMIT_EXCEEDED, Cat("an image may name at most ", kMaxImageTokens, " tokens"));
  }
  // A name that is still free would give the image to whoever came to have it.
  for (const std::string& name : commit.tokens()) {
    ASSIGN_OR_RETURN(const auto token, db.catalog().Find(kTokens, name));
    if (!token) {
      return Error(v1::TOKEN_NOT_FOUND,
                   Cat("there is no token ", Quoted(name), "; 'snapctl token ls' lists them"));
    }
  }
  return OkStatus();
}

StatusOr<v1::Image> CommitImage(Database& db, HelperLauncher& helpers,
                                const v1::CommitImageRequest& commit,
                                const LockedSnapshot& snapshot, const Request& request,
                                const BuildWatcher& watcher) {
  const v1::Snapshot& source = snapshot.info();
  records::Image image;
  v1::Image& info = *image.mutable_info();
  info.set_name(commit.name());
  info.set_source(source.session_name().empty()
                      ? Cat("snapshot ", source.id())
                      : Cat("session ", source.session_name(), "@", source.step()));
  *info.mutable_machine() = source.machine();
  *info.mutable_labels() = commit.options().labels();
  // The kernel and the defaults of the session's own image. No command adds to them.
  records::System system;
  RETURN_IF_ERROR(snapshot::ReadBlob(db.volumes(), snapshot.record.system(), system));
  ASSIGN_OR_RETURN(v1::ImageConfig config, ApplyImageOptions(system.config(), commit.options()));
  // An empty one is left out, so that the same settings have the same bytes.
  if (system.has_config() || config.ByteSizeLong() > 0)
    *system.mutable_config() = std::move(config);
  if (commit.with_memory()) {
    info.set_snapshot(source.id());
    const std::set<std::string> tokens(commit.tokens().begin(), commit.tokens().end());
    info.mutable_tokens()->Assign(tokens.begin(), tokens.end());
    *image.mutable_disk() = snapshot.record.disk();
    if (watcher.storing) RETURN_IF_ERROR(watcher.storing(system.ByteSizeLong()));
    return AddImage(db, std::move(image), system, request);
  }

  if (!source.disk_synced() && !commit.allow_unsynced()) {
    return Error(v1::DISK_NOT_SYNCED,
                 Cat("the guest had not synced the disk of ", Quoted(commit.ref()),
                     ", so its latest writes may be missing; commit an earlier step, or take it as "
                     "it is with --allow-unsynced"));
  }
  ASSIGN_OR_RETURN(const snapshot::Volume used, snapshot::FromRecord(snapshot.record.disk()));
  const ImageBuilder builder(helpers, db.scratch_directory(), watcher);
  ASSIGN_OR_RETURN(const BuiltDisk built, builder.FromLiveFiles(db.volumes(), used));
  // The files of a full disk need a larger one, since a new file system has room to spare.
  info.mutable_machine()->set_disk_bytes(std::max(source.machine().disk_bytes(), built.size_bytes));
  const storage::Guard guard = db.store().TakeGuard();
  ASSIGN_OR_RETURN(const snapshot::Volume disk, builder.Store(db.volumes(), built));
  *image.mutable_disk() = snapshot::ToRecord(disk);
  return AddImage(db, std::move(image), system, request);
}

}  // namespace snapvm::server
