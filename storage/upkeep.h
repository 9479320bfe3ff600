// A store's maintenance interface, for garbage collection, fsck and backup.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/guards.h"
#include "storage/marks.h"

namespace snapvm::storage {

// Is called often during long work, under no lock. An error ends the work, and loses nothing. With
// no stage, there is nothing new to tell.
using Progress = std::function<Status(std::string_view stage, uint64_t done, uint64_t total)>;

struct Garbage {
  uint64_t objects = 0;
  uint64_t bytes = 0;  // Their keys, and their shares of their runs.
};

// Something that the store keeps for an object's sake. Objects that share it give it one name.
struct StoredPart {
  ObjectId name;
  uint64_t bytes = 0;
};

// Takes the next piece of a file. Each file comes whole, in at least one piece, before the next.
using FileSink = std::function<Status(const std::string& name, std::string_view data)>;

// Supplies objects that records name but that are not in the store yet, as during a pull.
// Thread-safe.
class ObjectSource {
 public:
  virtual ~ObjectSource() = default;

  // Whether there may be such objects at all.
  virtual bool active() const = 0;
  virtual StatusOr<bool> Has(const ObjectId& id) const = 0;
  // Its content, checked against its id, or nothing if this source lacks it. It may take long.
  virtual StatusOr<std::optional<std::string>> Fetch(const ObjectId& id) = 0;
};

// snapshot/collector.h puts the parts of a collection in a safe order. Thread-safe, but for one
// collection at a time.
class Upkeep {
 public:
  virtual ~Upkeep() = default;

  // An object's key, its content and, if it is a delta, its bases, found without reading them.
  // STORE_DAMAGED if one is missing, or its file is; none if it has yet to arrive.
  virtual StatusOr<std::vector<StoredPart>> Locate(const ObjectId& id) const = 0;

  // What Put counts for it with Sizing::kAlsoAlone, or 0 if it has yet to arrive. Unless it was put
  // so, that means reading it.
  virtual StatusOr<uint64_t> SizeAlone(const ObjectId& id) const = 0;

  // So that the reads that follow find what is in the files now.
  virtual void DropCaches() = 0;

  // Whether the object can be read from the store itself.
  virtual bool Contains(const ObjectId& id) const = 0;

  // Has Get and Locate turn to `source` for what is missing. It may be null, and is changed only
  // while no other thread reads objects.
  virtual void SetFallbackSource(ObjectSource* source) = 0;

  // Whether a Get may have to wait for that source.
  virtual bool MayFetch() const = 0;

  // Reads every key of an object, and every header of a run. STORE_DAMAGED if some cannot be.
  virtual Status CheckKeys(const Progress& progress) const = 0;

  // Returns once every guard that is in force now has gone. SESSION_BUSY if that takes too long.
  virtual Status AwaitGuards(const Progress& progress) const = 0;

  // While the result is held, Put adds to `marks` all that it is given, stored already or not.
  virtual Guard MarkWrites(Marks& marks) = 0;

  // Deletes the objects that `marks` lacks, which MarkWrites must have been given. A Put either
  // marks an object in time, or finds it gone and writes it again.
  virtual StatusOr<Garbage> Sweep(const Marks& marks, bool dry_run, const Progress& progress) = 0;

  // Reclaims the disk space of deleted objects, and returns how much waste is left. They leave
  // their runs, and the deltas on them get other bases. Then files are rewritten, the emptiest
  // first, until a twentieth of them is waste, or the volume has no room to go on, or they are
  // being copied. If `thorough` it leaves no waste, or fails.
  virtual StatusOr<uint64_t> Shrink(bool thorough, const Progress& progress) = 0;

  // Passes on the files of a store that has all that was committed before this call, and of each
  // later commit all or nothing. `start` is told their total size first.
  virtual Status CopyFiles(const std::function<Status(uint64_t total_bytes)>& start,
                           const FileSink& sink) = 0;
};

}  // namespace snapvm::storage
