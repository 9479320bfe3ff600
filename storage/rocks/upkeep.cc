#include "storage/rocks/upkeep.h"

#include <fcntl.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "base/text.h"
#include "proto/errors.h"
#include "storage/format_file.h"
#include "storage/rocks/run_collector.h"
#include "storage/rocks/shrink.h"

namespace snapvm::storage {
namespace {

constexpr std::chrono::minutes kMaxGuardWait(10);
constexpr std::chrono::seconds kMaxViewWait(5);
constexpr std::chrono::milliseconds kGuardTick(100);

// A deletion takes room until it is compacted away, so only so many are left to pile up.
constexpr uint64_t kDeletionsPerCompaction = 1 << 18;

constexpr uint64_t kCopyPieceBytes = kMiB;

Status CopyFile(const rocksdb::LiveFileStorageInfo& info, const FileSink& sink) {
  const std::string& name = info.relative_filename;
  if (!info.replacement_contents.empty()) return sink(name, info.replacement_contents);
  const std::string path = Cat(info.directory, "/", name);
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  std::string piece;
  uint64_t offset = 0;
  do {
    piece.resize(std::min(kCopyPieceBytes, info.size - offset));
    RETURN_IF_ERROR(Annotate(ReadExactlyAt(file.get(), piece, offset), Quoted(path)));
    RETURN_IF_ERROR(sink(name, piece));
    offset += piece.size();
  } while (offset < info.size);
  return OkStatus();
}

}  // namespace

void RocksUpkeep::DropCaches() {
  parts_.runs.DropCaches();
  parts_.bases.DropCache();
}

Status RocksUpkeep::CheckKeys(const Progress& progress) const {
  RETURN_IF_ERROR(
      ListLocations(database_, database_.objects(), {}, [&](std::span<const Location> locations) {
        for (const Location& location : locations) RETURN_IF_ERROR(IdOf(location).status());
        return progress("Reading the index", locations.back().prefix(), IdRange::kAll);
      }));
  return parts_.runs.ScanHeaders(0, parts_.totals.Get().runs(),
                                 [&](uint64_t, const RunHeader&) -> StatusOr<bool> {
                                   RETURN_IF_ERROR(progress("", 0, 0));
                                   return true;
                                 });
}

Status RocksUpkeep::AwaitGuards(const Progress& progress) const {
  const uint64_t count = guards_.count();
  const Deadline deadline = After(kMaxGuardWait);
  while (!guards_.AwaitFirst(count, After(kGuardTick))) {
    RETURN_IF_ERROR(progress("Waiting for calls in progress", 0, 0));
    if (Clock::now() < deadline) continue;
    return Error(v1::SESSION_BUSY,
                 Cat("an import, an export or a check has been using the store for ",
                     FormatDuration(kMaxGuardWait), "; try again when it ends"));
  }
  return OkStatus();
}

StatusOr<Garbage> RocksUpkeep::Sweep(const Marks& marks, bool dry_run, const Progress& progress) {
  const auto reserve = dry_run ? nullptr : database_.space().OpenReserve(kReserveBytes);
  Garbage garbage;
  uint64_t compacted_objects = 0;
  std::string compacted_key = KeyBounds(marks.range()).first;
  const auto compact = [&](std::string_view key) {
    if (dry_run || garbage.objects == std::exchange(compacted_objects, garbage.objects)) {
      return OkStatus();
    }
    return database_.Compact(database_.objects(), std::exchange(compacted_key, key), key);
  };
  const auto visit = [&](std::span<const Location> locations) -> Status {
    RETURN_IF_ERROR(parts_.writer.DeleteUnmarked(locations, marks, dry_run, garbage));
    if (garbage.objects >= compacted_objects + kDeletionsPerCompaction) {
      RETURN_IF_ERROR(compact(locations.back().key));
    }
    return progress("Sweeping", locations.back().prefix(), IdRange::kAll);
  };
  RETURN_IF_ERROR(ListLocations(database_, database_.objects(), marks.range(), visit));
  RETURN_IF_ERROR(compact(KeyBounds(marks.range()).second));
  return garbage;
}

StatusOr<uint64_t> RocksUpkeep::Shrink(bool thorough, const Progress& progress) {
  // RocksDB keeps what an open view could see. What one still holds goes with the next collection.
  if (thorough) RETURN_IF_ERROR(AwaitGuards(progress));
  guards_.AwaitFirst(guards_.count(), After(kMaxViewWait));
  const auto reserve = database_.space().OpenReserve(kReserveBytes);
  ASSIGN_OR_RETURN(uint64_t waste_bytes, ShrinkFiles(database_, database_.objects(), thorough,
                                                     /*compact=*/thorough, progress));
  ASSIGN_OR_RETURN(const uint64_t run_waste_bytes, ShrinkRuns(thorough, progress));
  waste_bytes += run_waste_bytes;
  RETURN_IF_ERROR(CompactRecords(database_, thorough));
  database_.AwaitRemovals();
  if (!thorough || (waste_bytes == 0 && !database_.keeps_files())) return waste_bytes;
  return Error(
      v1::SESSION_BUSY,
      "some of what was deleted is still in the store's files, since a backup, an export or "
      "a check is reading them, or the volume is too full; try again");
}

// With little room it takes several rounds, each of which makes room for the next.
StatusOr<uint64_t> RocksUpkeep::ShrinkRuns(bool thorough, const Progress& progress) {
  const RunCollection collection{database_, parts_.totals, parts_.runs, parts_.bases, thorough};
  while (true) {
    ASSIGN_OR_RETURN(const CollectedRuns runs, CollectRuns(collection, progress));
    ASSIGN_OR_RETURN(const uint64_t file_waste_bytes,
                     ShrinkFiles(database_, database_.runs(), thorough,
                                 /*compact=*/thorough || runs.changed, progress));
    if (runs.waste_bytes == 0 || !runs.changed || database_.keeps_files()) {
      return runs.waste_bytes + file_waste_bytes;
    }
  }
}

Status RocksUpkeep::CopyFiles(const std::function<Status(uint64_t total_bytes)>& start,
                              const FileSink& sink) {
  const Guard kept = database_.KeepFiles();
  // The log is copied in place of a flush, for which there may be no room.
  const rocksdb::LiveFilesStorageInfoOptions options{.wal_size_for_flush =
                                                         std::numeric_limits<uint64_t>::max()};
  std::vector<rocksdb::LiveFileStorageInfo> files;
  RETURN_IF_ERROR(FromRocks(database_.db().GetLiveFilesStorageInfo(options, &files)));
  const std::string format = FormatText();
  uint64_t total_bytes = format.size();
  for (const auto& file : files) total_bytes += file.size;
  RETURN_IF_ERROR(start(total_bytes));
  for (const auto& file : files) RETURN_IF_ERROR(CopyFile(file, sink));
  return sink(kFormatFileName, format);
}

}  // namespace snapvm::storage
