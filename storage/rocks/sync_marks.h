// Where each of RocksDB's logs was last synced. The logs are the write-ahead log and the manifest.
//
// After a loss of power, what follows a log's last sync may be cut short, zeroed or there in any
// order, and RocksDB cannot tell that from damage. So each log has a mark: a file with the size and
// the checksum of its synced part, durable before the sync returns. storage/README.md has its
// format.
#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>

namespace snapvm::storage {

// `base`, with a mark kept for each log that is made through it.
std::shared_ptr<rocksdb::FileSystem> WithSyncMarks(
    const std::shared_ptr<rocksdb::FileSystem>& base);

// For a database that is not open. Cuts each log back to its mark. If what was synced is damaged or
// missing, that is a corruption, and nothing has been changed.
rocksdb::IOStatus DropUnsyncedWrites(rocksdb::FileSystem& files, const std::string& directory);

// For a database that does not open. Release 0.1 kept no marks, and of its logs only a run of zeros
// at the end is known to be the work of a power cut. Returns whether it dropped one.
bool DropZerosOfUnmarkedLog(rocksdb::FileSystem& files, const std::string& directory);

}  // namespace snapvm::storage
