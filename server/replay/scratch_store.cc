#include "server/replay/scratch_store.h"

#include <unordered_map>
#include <utility>

#include "base/extent.h"
#include "base/fd.h"
#include "base/mutex.h"

namespace snapvm::server {
namespace {

using storage::ObjectId;

class ScratchStore final : public storage::Store {
 public:
  ScratchStore(const storage::Store& base, std::string directory, Fd file)
      : base_(base), directory_(std::move(directory)), file_(std::move(file)) {}

  StatusOr<storage::PutSizes> Put(std::span<const storage::Object> objects,
                                  storage::Sizing) override {
    RETURN_IF_ERROR(storage::CheckScratchSpace(directory_, objects.size() * kPageBytes));
    const MutexLock lock(mutex_);
    const uint64_t size_before = size_bytes_;
    for (const auto& [id, content, previous] : objects) {
      if (id.zero() || places_.contains(id)) continue;
      if (const Status status = WriteAllAt(file_.get(), content, size_bytes_); !status.ok()) {
        return storage::ExplainScratchError(status);
      }
      places_[id] = {size_bytes_, content.size()};
      size_bytes_ += content.size();
    }
    return storage::PutSizes{size_bytes_ - size_before, size_bytes_ - size_before};
  }

  StatusOr<std::string> Get(const ObjectId& id) const override {
    MutexLock lock(mutex_);
    const auto found = places_.find(id);
    if (found == places_.end()) {
      lock.unlock();
      return base_.Get(id);
    }
    const auto [offset, size] = found->second;
    lock.unlock();
    std::string content(size, '\0');
    RETURN_IF_ERROR(ReadExactlyAt(file_.get(), content, offset));
    return content;
  }

  Status Commit(const storage::Batch& /*batch*/) override {
    return absl::FailedPreconditionError("a throw-away copy keeps no records");
  }

  StatusOr<std::optional<std::string>> Read(std::string_view key) const override {
    return base_.Read(key);
  }

  Status Scan(std::string_view prefix, std::string_view after,
              const Visitor& visit) const override {
    return base_.Scan(prefix, after, visit);
  }

  Status ScanKeys(std::string_view prefix,
                  const std::function<Status(std::string_view rest)>& visit) const override {
    return base_.ScanKeys(prefix, visit);
  }

  storage::Guard TakeGuard() const override { return base_.TakeGuard(); }

  std::unique_ptr<storage::RecordReader> View() const override { return base_.View(); }

  storage::Upkeep& upkeep() const override { return base_.upkeep(); }

  storage::StoreStats Stats() const override { return base_.Stats(); }

 private:
  const storage::Store& base_;
  const std::string directory_;
  const Fd file_;

  mutable Mutex mutex_;
  std::unordered_map<ObjectId, Extent, ObjectId::Hash> places_ ABSL_GUARDED_BY(mutex_);
  uint64_t size_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

StatusOr<std::unique_ptr<storage::Store>> MakeScratchStore(const storage::Store& base,
                                                           const std::string& directory) {
  ASSIGN_OR_RETURN(Fd file, MakeScratchFile(directory));
  return std::make_unique<ScratchStore>(base, directory, std::move(file));
}

}  // namespace snapvm::server
