#include "server/sharing/uploader.h"

#include "base/thread.h"
namespace snapvm::server {
namespace {

constexpr uint64_t kUploadingMemoryBytes = 16 * kMiB;

}  // namespace

Uploader::Uploader(storage::Store& store, const RemoteHandle& handle, bool everything)
    : store_(store),
      handle_(handle),
      tracer_(store, snapshot::Tracer::Pages::kTrust, kUploadingMemoryBytes,
              [this](const storage::ObjectId& id) { return Take(id); }) {
  tracer_.SkipKnown([this, everything](const storage::ObjectId& id) -> StatusOr<bool> {
    RETURN_IF_ERROR(handle_.transfer->Tick());
    if (building_.contains(id) || sending_.contains(id)) return true;
    if (everything) return false;
    ASSIGN_OR_RETURN(const auto place, handle_.ledger().Find(kPlaces, id.bytes()));
    return place.has_value();
  });
}

StatusOr<records::Pack> Uploader::Finish() {
  RETURN_IF_ERROR(AwaitSent());
  return builder_.empty() ? records::Pack() : Send(std::exchange(builder_, {}));
}

Status Uploader::Take(const storage::ObjectId& id) {
  ASSIGN_OR_RETURN(const std::string content, store_.Get(id));
  builder_.Add(id, content);
  building_.insert(id);
  if (!builder_.full()) return OkStatus();
  RETURN_IF_ERROR(AwaitSent());
  sending_ = std::exchange(building_, {});
  sent_ = Async([this, full = std::exchange(builder_, {})]() mutable {
    StatusOr<records::Pack> pack = Send(std::move(full));
    RETURN_IF_ERROR(pack.status());
    records::LedgerEntry entry;
    *entry.mutable_pack() = *std::move(pack);
    return handle_.ledger().Append([&] { return entry; }, *handle_.transfer);
  });
  return OkStatus();
}

StatusOr<records::Pack> Uploader::Send(storage::PackBuilder builder) const {
  records::Pack pack;
  const std::string file = std::move(builder).Seal(handle_.ledger().sealer(), pack);
  // The name is random, so a file that has it is ours.
  RETURN_IF_ERROR(handle_.ledger()
                      .bucket()
                      ->Create(storage::PackPath(pack.name()), file, *handle_.transfer)
                      .status());
  return pack;
}

Status Uploader::AwaitSent() { return sent_.valid() ? sent_.get() : OkStatus(); }

}  // namespace snapvm::server
