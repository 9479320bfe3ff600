// Reads a volume for one guest, and prefetches on other threads while the reads are sequential.
#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <span>
#include <string>

#include "snapshot/volume.h"

namespace snapvm::snapshot {

// Holds at most 4 MiB. For one thread at a time.
class ReadAhead {
 public:
  ReadAhead(Volumes& volumes, const Volume& volume) : volumes_(&volumes), volume_(volume) {}

  const Volume& volume() const { return volume_; }

  // As Volumes::Read. Damage to a page fails only the reads that ask for it.
  Status Read(uint64_t offset, std::span<char> buffer);

 private:
  void Follow(Extent read);

  Volumes* volumes_;
  Volume volume_;
  Extent streak_;  // What the latest reads have covered, each beginning where the last ended.
  std::map<uint64_t, std::shared_future<StatusOr<std::string>>> windows_;  // By offset.
};

}  // namespace snapvm::snapshot
