#include "server/records/database.h"

#include <filesystem>
#include <utility>

namespace snapvm::server {
namespace {

// The share of --store-memory that goes to decoded nodes and pages.
constexpr uint64_t kVolumeCacheShare = 4;

StatusOr<std::string> EmptyScratchDirectory(const std::string& home) {
  const std::string path = home + "/scratch";
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (!error) std::filesystem::create_directory(path, error);
  if (error) return ErrnoError(error.value(), Cat("make ", Quoted(path)));
  return path;
}

}  // namespace

StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& home,
                                                   storage::StoreOptions options) {
  const uint64_t memory_bytes = options.memory_bytes;
  options.directory = Cat(home, "/", kStoreDirectory);
  options.memory_bytes -= memory_bytes / kVolumeCacheShare;
  ASSIGN_OR_RETURN(std::unique_ptr<storage::Store> store, storage::Store::Open(options));
  std::unique_ptr<Database> db(new Database(std::move(store), memory_bytes));
  ASSIGN_OR_RETURN(db->scratch_directory_, EmptyScratchDirectory(home));
  ASSIGN_OR_RETURN(db->daemon_log_, DaemonLog::Open(db->catalog_, home));
  return db;
}

Database::Database(std::unique_ptr<storage::Store> store, uint64_t memory_bytes)
    : memory_limit_bytes_(memory_bytes),
      store_(std::move(store)),
      volumes_(*store_, memory_bytes / kVolumeCacheShare),
      catalog_(*store_) {}

}  // namespace snapvm::server
