#include "server/upkeep/stats.h"

#include <algorithm>

namespace snapvm::server {

StatusOr<v1::Stats> MeasureStore(Database& db, SessionRegistry& sessions) {
  v1::Stats stats;
  uint64_t data_bytes = 0;
  const auto count = [&](const records::Volume& volume) {
    const uint64_t bytes = volume.data_pages() * kPageBytes;
    data_bytes += bytes;
    stats.set_zero_bytes(stats.zero_bytes() + std::max(volume.size_bytes(), bytes) - bytes);
  };
  RETURN_IF_ERROR(db.catalog().Scan(snapshot::kSnapshots, "", "",
                                    [&](std::string_view, const records::Snapshot& snapshot) {
                                      stats.set_snapshots(stats.snapshots() + 1);
                                      count(snapshot.memory());
                                      count(snapshot.disk());
                                      count(snapshot.devices().volume());
                                      return true;
                                    }));
  RETURN_IF_ERROR(db.catalog().Scan(snapshot::kImages, "", "",
                                    [&](std::string_view, const records::Image& image) {
                                      stats.set_images(stats.images() + 1);
                                      count(image.disk());
                                      return true;
                                    }));
  RETURN_IF_ERROR(db.catalog().Scan(snapshot::kSessionNames, "", "",
                                    [&](std::string_view, const records::Link&) {
                                      stats.set_sessions(stats.sessions() + 1);
                                      return true;
                                    }));
  stats.set_running_sessions(sessions.CountRunning());

  const storage::StoreStats store = db.store().Stats();
  stats.set_unique_bytes(store.pages * kPageBytes);
  // The distinct pages include kernels, output and removed snapshots, which the records above do
  // not count. So this understates what sharing saves, and never overstates it.
  stats.set_shared_bytes(std::max(data_bytes, stats.unique_bytes()) - stats.unique_bytes());
  stats.set_logical_bytes(stats.zero_bytes() + stats.shared_bytes() + stats.unique_bytes());
  stats.set_compressed_bytes(store.page_bytes);
  stats.set_index_bytes(store.index_bytes);
  stats.set_disk_bytes(store.disk_bytes);
  stats.set_memory_bytes(store.memory_bytes + db.volumes().cached_bytes());
  stats.set_memory_limit_bytes(db.memory_limit_bytes());
  stats.set_pages_read(store.pages_read);
  return stats;
}

}  // namespace snapvm::server
