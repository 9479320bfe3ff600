// Chooses what a new object is stored as a delta against.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "storage/guards.h"
#include "storage/lru_cache.h"
#include "storage/rocks/objects.h"

namespace snapvm::storage {

struct Delta {
  std::string bytes;
  Place base;
  Place root;
  int chain_length = 0;  // With this one.
};

// An object's base is its previous version. When that chain is full, it is the chain's root: a page
// that changes at every step mostly changes in the same places, so it is seldom stored whole again.
// Thread-safe.
class DeltaBases {
 public:
  // For the objects of one Put, in their order. It must last until they are written.
  class Chooser {
   public:
    explicit Chooser(DeltaBases& bases)
        : bases_(bases), guard_(bases.choosers_.Take()), first_run_(bases.first_run_) {}

    struct Choice {
      std::optional<Delta> delta;  // Nothing if it is better stored whole.
      bool compared = false;       // Whether there was a version to compare it with.
    };
    Choice Choose(const Object& object);

   private:
    std::shared_ptr<const Version> FindPrevious(const ObjectId& id);

    DeltaBases& bases_;
    const Guard guard_;
    const uint64_t first_run_;
    int failures_ = 0;  // In a row.
    int skips_left_ = 0;
  };

  DeltaBases(RocksObjects& objects, RocksRuns& runs, uint64_t cache_bytes)
      : objects_(objects), runs_(runs), latest_(cache_bytes) {}

  // For an object that was just written, and is likely to be replaced in its turn.
  void Remember(const Object& object, Version version);

  // Runs are collected under this, one collection at a time. Once no earlier Put is under way, it
  // asks `last_run` for the number of the latest run. While the result is held, no new delta has
  // its base in that one or an earlier one.
  Guard Exclude(const std::function<uint64_t()>& last_run);

  void DropCache() { latest_.Clear(); }
  uint64_t cached_bytes() const { return latest_.used_bytes(); }

 private:
  RocksObjects& objects_;
  RocksRuns& runs_;
  LruCache<ObjectId, Version, ObjectId::Hash> latest_;
  Guards choosers_;
  std::atomic<uint64_t> first_run_ = 0;  // In which a base may be.
};

}  // namespace snapvm::storage
