// A command's output as the host keeps it: its start, up to a cap, and its last megabyte.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "snapshot/blob.h"

namespace snapvm::server {

namespace records = ::snapvm::store::v1;

// The latest output is in memory. As more comes, the oldest of that retires: into the store while
// the log is under its cap, and after that into nothing. A copy is cheap, and is the log at that
// instant. Not thread-safe.
class OutputLog {
 public:
  using Piece = std::shared_ptr<const v1::Output>;
  using StoredSegments = google::protobuf::RepeatedPtrField<records::Command::Segment>;

  // Consecutive pieces.
  struct Segment {
    uint64_t offset = 0;
    uint64_t size_bytes = 0;
    std::vector<Piece> pieces;

    uint64_t end() const { return offset + size_bytes; }
    StatusOr<records::Command::Segment> Store(snapshot::Volumes& volumes) const;
    static StatusOr<Segment> Load(snapshot::Volumes& volumes, const records::Command::Segment&);
  };

  // The output from an offset on: in memory, or in the store, or neither if there is none yet. It
  // may begin before that offset, or after it if some was dropped.
  struct Found {
    std::vector<Piece> pieces;
    std::optional<records::Command::Segment> stored;
  };

  // Goes on from what Record gave.
  OutputLog(uint64_t cap_bytes, const StoredSegments& stored);

  uint64_t end() const { return end_; }
  uint64_t dropped_bytes() const;

  // `piece` begins at end().
  void Append(v1::Output piece);

  // The segment that must retire before the next Append, if one must.
  const Segment* NextToRetire() const;

  // Whether that segment should be stored.
  bool UnderCap() const;

  // Takes that segment out of memory. Without `stored` it is dropped.
  void Retire(std::optional<records::Command::Segment> stored);

  Found Find(uint64_t offset) const;

  // Stores what is in memory too, and returns all the segments.
  StatusOr<StoredSegments> Record(snapshot::Volumes& volumes) const;

 private:
  uint64_t cap_bytes_;
  uint64_t end_ = 0;
  std::vector<std::shared_ptr<const records::Command::Segment>> stored_;
  std::deque<Segment> recent_;
};

}  // namespace snapvm::server
