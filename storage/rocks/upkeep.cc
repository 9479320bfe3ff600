#include "storage/rocks/upkeep.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "base/text.h"
#include "proto/errors.h"
#include "storage/format_file.h"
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

StatusOr<uint64_t> RocksUpkeep::Locate(const ObjectId& id) const {
  ASSIGN_OR_RETURN(const std::optional<Location> location, FindLocation(database_, id));
  if (location && location->blob_file == 0) return location->bytes();
  if (struct stat file{};
      location && stat(BlobFilePath(database_, location->blob_file).c_str(), &file) == 0 &&
      location->offset + location->value_bytes <= static_cast<uint64_t>(file.st_size)) {
    return location->bytes();
  }
  if (const ObjectSource* source = objects_.source(); !location && source != nullptr) {
    ASSIGN_OR_RETURN(const bool on_its_way, source->Has(id));
    if (on_its_way) return 0;
  }
  // A read says what is wrong, or finds that it has just been moved.
  ASSIGN_OR_RETURN(const std::string content, objects_.Get(id));
  return ObjectId::kBytes + EncodeObject(content).size();
}

Status RocksUpkeep::CheckKeys(const Progress& progress) const {
  return ListLocations(database_, {}, [&](std::span<const Location> locations) {
    return progress("Reading the index", IdRange::PrefixOf(locations.back().id), IdRange::kAll);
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
    std::vector<Location> unmarked;
    std::ranges::copy_if(locations, std::back_inserter(unmarked),
                         [&](const Location& location) { return !marks.Has(location.id); });
    if (dry_run) {
      garbage.objects += unmarked.size();
      for (const Location& location : unmarked) garbage.bytes += location.bytes();
    } else {
      RETURN_IF_ERROR(objects_.DeleteUnmarked(unmarked, garbage));
    }
    const ObjectId& last = locations.back().id;
    if (garbage.objects >= compacted_objects + kDeletionsPerCompaction) {
      RETURN_IF_ERROR(compact(last.bytes()));
    }
    return progress("Sweeping", IdRange::PrefixOf(last), IdRange::kAll);
  };
  RETURN_IF_ERROR(ListLocations(database_, marks.range(), visit));
  RETURN_IF_ERROR(compact(KeyBounds(marks.range()).second));
  return garbage;
}

StatusOr<uint64_t> RocksUpkeep::Shrink(bool thorough, const Progress& progress) {
  // RocksDB keeps what an open view could see. What one still holds goes with the next collection.
  if (thorough) RETURN_IF_ERROR(AwaitGuards(progress));
  guards_.AwaitFirst(guards_.count(), After(kMaxViewWait));
  ASSIGN_OR_RETURN(const uint64_t waste_bytes, ShrinkFiles(database_, thorough, progress));
  if (!thorough || (waste_bytes == 0 && !database_.keeps_files())) return waste_bytes;
  return Error(
      v1::SESSION_BUSY,
      "some of what was deleted is still in the store's files, since a backup, an export or "
      "a check is reading them, or the volume is too full; try again");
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
