// RocksDB removes a blob file once compactions have dropped every key that points into it. Its own
// way to empty files takes them by age and all at once, which a full volume has no room for. So we
// choose files by their waste, and write their live values again.

#include "storage/rocks/shrink.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "storage/rocks/inventory.h"

namespace snapvm::storage {
namespace {

using Family = rocksdb::ColumnFamilyHandle;

constexpr uint64_t kBlobHeaderBytes = 32;
constexpr uint64_t kWasteShare = 20;
constexpr uint64_t kKeyBytesPerCompaction = 32 * kMiB;
constexpr uint64_t kRewriteBatchBytes = 4 * kMiB;
// Records are rewritten once more than one in so many is a deletion.
constexpr uint64_t kMinDeletedShare = 20;
// A compaction can miss a file that has only just been flushed, and leaves what a view could see.
constexpr int kMaxFruitlessRounds = 3;

struct BlobFile {
  uint64_t number = 0;
  uint64_t bytes = 0;
  uint64_t live_bytes = 0;

  uint64_t waste_bytes() const { return bytes - std::min(bytes, live_bytes); }
};

rocksdb::ColumnFamilyMetaData FilesOf(Database& database, Family* family) {
  rocksdb::ColumnFamilyMetaData files;
  database.db().GetColumnFamilyMetaData(family, &files);
  return files;
}

struct Waste {
  std::vector<BlobFile> files;  // Those that are worth emptying, the emptiest first.
  uint64_t bytes = 0;           // In all files.
};

StatusOr<Waste> FindWaste(Database& database, Family* family, bool thorough,
                          const Progress& progress) {
  std::map<uint64_t, BlobFile> by_number;
  for (const rocksdb::BlobMetaData& file : FilesOf(database, family).blob_files) {
    by_number[file.blob_file_number] = {file.blob_file_number, file.total_blob_bytes};
  }
  if (by_number.empty()) return Waste();
  RETURN_IF_ERROR(ListLocations(database, family, {}, [&](std::span<const Location> locations) {
    for (const Location& location : locations) {
      const auto file = by_number.find(location.blob_file);
      if (file != by_number.end()) file->second.live_bytes += kBlobHeaderBytes + location.bytes();
    }
    return progress("Measuring files", locations.back().prefix(), IdRange::kAll);
  }));

  std::vector<BlobFile> files;
  uint64_t live_bytes = 0;
  uint64_t waste_bytes = 0;
  for (const auto& [number, file] : by_number) {
    live_bytes += file.live_bytes;
    waste_bytes += file.waste_bytes();
    if (file.waste_bytes() > 0) files.push_back(file);
  }
  std::ranges::sort(files, {}, [](const BlobFile& file) {
    return static_cast<double>(file.live_bytes) / static_cast<double>(file.bytes);
  });
  const uint64_t allowed_bytes = thorough ? 0 : live_bytes / (kWasteShare - 1);
  auto end = files.begin();
  for (uint64_t left = waste_bytes;
       end != files.end() && (left > allowed_bytes || end->live_bytes == 0); ++end) {
    left -= end->waste_bytes();
  }
  return Waste{{files.begin(), end}, waste_bytes};
}

// They skip the log: until they are flushed, the old files stay.
Status RewriteValuesIn(Database& database, Family* family, const std::set<uint64_t>& files,
                       const Progress& progress) {
  rocksdb::WriteBatch batch;
  const auto write = [&] {
    const Status status =
        database.Write(batch, DiskSpace::Use::kFreeing, Database::Durability::kBuffered);
    batch.Clear();
    return status;
  };
  RETURN_IF_ERROR(
      ListLocations(database, family, {}, [&](std::span<const Location> locations) -> Status {
        for (const Location& location : locations) {
          if (!files.contains(location.blob_file)) continue;
          rocksdb::PinnableSlice value;
          RETURN_IF_ERROR(FromRocks(database.db().Get({}, family, location.key, &value)));
          RETURN_IF_ERROR(FromRocks(batch.Put(family, location.key, value)));
          if (batch.GetDataSize() >= kRewriteBatchBytes) RETURN_IF_ERROR(write());
        }
        return progress("Rewriting files", locations.back().prefix(), IdRange::kAll);
      }));
  RETURN_IF_ERROR(write());
  return database.Flush();
}

// A part at a time, so that it needs little room and can be stopped.
Status CompactFamily(Database& database, Family* family, const Progress& progress) {
  std::multimap<std::string, uint64_t> sizes;  // Of the files, by their first keys.
  for (const auto& level : FilesOf(database, family).levels) {
    for (const rocksdb::SstFileMetaData& file : level.files)
      sizes.emplace(file.smallestkey, file.size);
  }
  std::vector<std::string> bounds = {""};
  uint64_t part_bytes = 0;
  for (const auto& [key, bytes] : sizes) {
    if (part_bytes >= kKeyBytesPerCompaction) {
      bounds.push_back(key);
      part_bytes = 0;
    }
    part_bytes += bytes;
  }
  bounds.emplace_back();
  for (size_t part = 0; part + 1 < bounds.size(); ++part) {
    RETURN_IF_ERROR(progress("Compacting", part, bounds.size() - 1));
    RETURN_IF_ERROR(database.Compact(family, bounds[part], bounds[part + 1]));
  }
  return OkStatus();
}

// As many as there is room for.
Status RewriteBlobFiles(Database& database, Family* family, const std::vector<BlobFile>& files,
                        const Progress& progress) {
  // The other half is for the compaction, and for the sessions.
  uint64_t room_bytes = database.space().free_bytes() / 2;
  std::set<uint64_t> chosen;
  for (const BlobFile& file : files) {
    if (file.live_bytes > room_bytes) break;
    room_bytes -= file.live_bytes;
    if (file.live_bytes > 0) chosen.insert(file.number);
  }
  if (!chosen.empty()) RETURN_IF_ERROR(RewriteValuesIn(database, family, chosen, progress));
  RETURN_IF_ERROR(CompactFamily(database, family, progress));
  database.AwaitRemovals();
  return OkStatus();
}

}  // namespace

StatusOr<uint64_t> ShrinkFiles(Database& database, Family* family, bool thorough, bool compact,
                               const Progress& progress) {
  RETURN_IF_ERROR(database.Flush());
  if (compact) RETURN_IF_ERROR(CompactFamily(database, family, progress));
  ASSIGN_OR_RETURN(Waste waste, FindWaste(database, family, thorough, progress));
  for (int fruitless = 0;
       !waste.files.empty() && fruitless < kMaxFruitlessRounds && !database.keeps_files();) {
    const uint64_t bytes_before = waste.bytes;
    RETURN_IF_ERROR(RewriteBlobFiles(database, family, waste.files, progress));
    ASSIGN_OR_RETURN(waste, FindWaste(database, family, thorough, progress));
    fruitless = waste.bytes < bytes_before ? 0 : fruitless + 1;
  }
  database.AwaitRemovals();
  return waste.bytes;
}

Status CompactRecords(Database& database, bool thorough) {
  uint64_t entries = 0;
  uint64_t deletions = 0;
  for (const auto& level : FilesOf(database, database.records()).levels) {
    for (const rocksdb::SstFileMetaData& file : level.files) {
      entries += file.num_entries;
      deletions += file.num_deletions;
    }
  }
  if (!thorough && deletions <= entries / kMinDeletedShare) return OkStatus();
  return database.Compact(database.records(), "", "");
}

}  // namespace snapvm::storage
