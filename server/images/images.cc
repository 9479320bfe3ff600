#include "server/images/images.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "base/log.h"
#include "proto/times.h"
#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/core/validation.h"
#include "server/records/names.h"
#include "snapshot/roots.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxPrivateImages = 1000;

bool NamesToken(const v1::Image& image, const std::string& name) {
  return std::ranges::find(image.tokens(), name) != image.tokens().end();
}

Status NoSuchImage(const std::string& name) {
  return Error(v1::IMAGE_NOT_FOUND,
               Cat("there is no image ", Quoted(name),
                   "; 'snapctl image ls' lists them, and 'snapctl image build' makes one"));
}

PinnedImage Pinned(Database& db, records::Image image) {
  snapshot::Pin pin = db.volumes().pins().Add(snapshot::RootsOf(image));
  return {std::move(image), std::move(pin)};
}

// For the commit that removes or replaces the image of this name, if there is one.
Status EraseImage(Database& db, const std::string& name, const Request& request,
                  snapshot::Transaction& transaction) {
  ASSIGN_OR_RETURN(const auto image, db.catalog().Find(snapshot::kImages, name));
  if (!image) return OkStatus();
  transaction.Erase(snapshot::kImages, name);
  if (request.caller().is_admin())
    transaction.Put(kScrubs, image->id(), snapshot::LinkTo(image->id()));
  const std::string prefix = snapshot::Key(image->id(), "");
  return db.catalog().Scan(snapshot::kBootedSnapshots, prefix, "",
                           [&](std::string_view recipe, const records::Link&) {
                             transaction.Erase(snapshot::kBootedSnapshots, Cat(prefix, recipe));
                             return true;
                           });
}

Status CheckRoomForImage(Database& db, const std::string& name) {
  const std::string prefix = snapshot::Key(OwnerOfImage(name), "");
  size_t others = 0;
  RETURN_IF_ERROR(db.catalog().reader().ScanKeys(Cat(snapshot::kImages.prefix, prefix),
                                                 [&](std::string_view rest) {
                                                   others += Cat(prefix, rest) != name ? 1 : 0;
                                                   return OkStatus();
                                                 }));
  if (others < kMaxPrivateImages) return OkStatus();
  return Error(v1::QUOTA_EXCEEDED,
               Cat("a token may have ", kMaxPrivateImages, " images; remove one first"));
}

// So that a kernel's modules are not lost with the one image that was sent with them.
Status AdoptModuleArchive(Database& db, records::Image& image) {
  return db.catalog().Scan(
      snapshot::kImages, "", "",
      [&](std::string_view, const records::Image& other) -> StatusOr<bool> {
        if (!other.has_module_archive() ||
            other.info().kernel_release() != image.info().kernel_release())
          return true;
        records::System ours;
        records::System theirs;
        RETURN_IF_ERROR(snapshot::ReadBlob(db.volumes(), image.system(), ours));
        RETURN_IF_ERROR(snapshot::ReadBlob(db.volumes(), other.system(), theirs));
        if (ours.kernel().SerializeAsString() != theirs.kernel().SerializeAsString()) return true;
        *image.mutable_module_archive() = other.module_archive();
        return false;
      });
}

// The lock on a new image's name, so that we cannot take its successor for it.
StatusOr<std::pair<Lease, records::Image>> LockImage(Database& db, const std::string& name) {
  std::optional<Lease> lock = db.locks().LockExclusive({LockKind::kImageName, name}, Clock::now());
  ASSIGN_OR_RETURN(records::Image image, FindImage(db, Caller(), name));
  if (lock) return std::pair(*std::move(lock), std::move(image));
  return Error(v1::SESSION_BUSY, Cat("another call is using image ", Quoted(name), "; try again"));
}

}  // namespace

std::string OwnerOfImage(const std::string& name) {
  const size_t slash = name.find('/');
  return slash == std::string::npos ? "" : name.substr(0, slash);
}

StatusOr<std::string> OwnImageName(const Caller& caller, const std::string& name) {
  const std::string prefix = caller.is_admin() ? "" : snapshot::Key(caller.name(), "");
  const std::string bare = name.starts_with(prefix) ? name.substr(prefix.size()) : name;
  RETURN_IF_ERROR(CheckName("image", bare));
  return prefix + bare;
}

StatusOr<records::Image> FindImage(Database& db, const Caller& caller, const std::string& name) {
  std::optional<records::Image> image;
  const bool is_agent = caller.role() == v1::ROLE_AGENT;
  if (is_agent) {
    ASSIGN_OR_RETURN(image,
                     db.catalog().Find(snapshot::kImages, OwnImageName(caller, name).value_or("")));
  }
  if (!image && (!is_agent || OwnerOfImage(name).empty())) {
    ASSIGN_OR_RETURN(image, db.catalog().Find(snapshot::kImages, name));
  }
  if (!image) return NoSuchImage(name);
  return *std::move(image);
}

Status CheckMayStart(const Caller& caller, const v1::Image& image) {
  const std::string owner = OwnerOfImage(image.name());
  if (caller.is_admin() || owner == caller.name()) return OkStatus();
  if (!owner.empty()) return NoSuchImage(image.name());
  if (image.snapshot().empty() || NamesToken(image, caller.name())) return OkStatus();
  return Error(v1::NOT_PERMITTED,
               Cat("image ", Quoted(image.name()), " holds a session's memory, and token ",
                   Quoted(caller.name()),
                   " is not among those that may start it; an admin can commit it again, with its "
                   "files alone or with --with-memory --token ",
                   caller.name()));
}

v1::Image DescribeImage(const Caller& caller, v1::Image image) {
  if (caller.role() != v1::ROLE_AGENT || !OwnerOfImage(image.name()).empty()) return image;
  if (image.has_machine()) image.set_source("commit");
  // These may hold secrets, as its memory may.
  if (!CheckMayStart(caller, image).ok()) {
    image.clear_config();
    image.clear_labels();
  }
  const bool named = NamesToken(image, caller.name());
  image.clear_tokens();
  if (named) image.add_tokens(caller.name());
  return image;
}

StatusOr<PinnedImage> PinImage(Database& db, const Caller& caller, const std::string& name) {
  const storage::Guard guard = db.store().TakeGuard();
  ASSIGN_OR_RETURN(records::Image image, FindImage(db, caller, name));
  return Pinned(db, std::move(image));
}

StatusOr<PinnedImage> PinNewestKernel(Database& db) {
  const auto rank = [](const records::Image& image) {
    return std::tuple(image.has_module_archive(), Between({}, image.info().create_time()));
  };
  const storage::Guard guard = db.store().TakeGuard();
  std::optional<records::Image> newest;
  RETURN_IF_ERROR(db.catalog().Scan(
      snapshot::kImages, "", "", [&](std::string_view, const records::Image& image) {
        if (OwnerOfImage(image.info().name()).empty() && (!newest || rank(image) > rank(*newest)))
          newest = image;
        return true;
      }));
  if (newest) return Pinned(db, *std::move(newest));
  return Error(v1::INVALID_REQUEST,
               "no kernel was sent, and there is no shared image to take one from; an admin makes "
               "one with 'snapctl image build base --preset busybox'");
}

StatusOr<v1::Image> AddImage(Database& db, records::Image image, const records::System& system,
                             const Request& request) {
  v1::Image& info = *image.mutable_info();
  *info.mutable_config() = system.config();
  info.set_kernel_release(system.kernel().release());
  info.set_disk_bytes(image.disk().size_bytes());
  info.set_data_bytes(image.disk().data_pages() * kPageBytes);
  *info.mutable_create_time() = TimestampNow();
  image.set_id(snapshot::NewId());
  const storage::Guard guard = db.store().TakeGuard();
  ASSIGN_OR_RETURN(*image.mutable_system(),
                   snapshot::WriteBlob(db.volumes(), system.SerializeAsString()));
  if (!OwnerOfImage(info.name()).empty()) {
    RETURN_IF_ERROR(CheckRoomForImage(db, info.name()));
    image.clear_module_archive();
  } else if (!image.has_module_archive()) {
    RETURN_IF_ERROR(AdoptModuleArchive(db, image));
  }
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(EraseImage(db, info.name(), request, transaction));
  transaction.Put(snapshot::kImages, info.name(), image);
  request.Record(transaction, Made(info.name()));
  RETURN_IF_ERROR(db.catalog().Commit(transaction));
  Log(LogLevel::kInfo, "image ", info.name(), ": added: ", info.source());
  return info;
}

StatusOr<v1::Image> RenameImage(Database& db, const std::string& name, const std::string& new_name,
                                bool replace, bool keep_old_name, const Request& request) {
  if (name == new_name)
    return Error(v1::INVALID_REQUEST, Cat(Quoted(name), " is the image's name already"));
  ASSIGN_OR_RETURN(auto locked, LockImage(db, name));
  ASSIGN_OR_RETURN(const Lease reserved, ReserveImageName(db, new_name, replace));
  records::Image& image = locked.second;
  image.mutable_info()->set_name(new_name);
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(EraseImage(db, new_name, request, transaction));
  if (keep_old_name) {
    if (!OwnerOfImage(new_name).empty()) RETURN_IF_ERROR(CheckRoomForImage(db, new_name));
    // Removing either must leave the other's booted snapshots, which are filed by this id.
    image.set_id(snapshot::NewId());
  } else {
    transaction.Erase(snapshot::kImages, name);
  }
  transaction.Put(snapshot::kImages, new_name, image);
  request.Record(transaction, Made(new_name));
  RETURN_IF_ERROR(db.catalog().Commit(transaction));
  return image.info();
}

Status DeleteImage(Database& db, const std::string& name, const Request& request) {
  ASSIGN_OR_RETURN(const auto locked, LockImage(db, name));
  snapshot::Transaction transaction;
  RETURN_IF_ERROR(EraseImage(db, name, request, transaction));
  request.Record(transaction);
  return db.catalog().Commit(transaction);
}

}  // namespace snapvm::server
