// A command's output or input as the host keeps it: its start, up to a cap, and its last megabyte.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "server/records/tables.h"
#include "snapshot/blob.h"

namespace snapvm::v1 {
class Input;
}

namespace snapvm::server {

// The latest pieces are in memory. As more come, the oldest of those retire: into the store while
// the log is under its cap, and after that into nothing. A copy is cheap, and is the log at that
// instant. Not thread-safe.
template <typename Message>
class PieceLog {
 public:
  using Piece = std::shared_ptr<const Message>;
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

  // Reads a log from its start, with one segment in memory at a time.
  class Cursor {
   public:
    Cursor(snapshot::Volumes& volumes, PieceLog log) : volumes_(&volumes), log_(std::move(log)) {}

    // Null at the end. A piece begins after the end of the last where some were dropped. Segments
    // that end before `wanted` are passed over unread.
    StatusOr<Piece> Next(uint64_t wanted = 0);

   private:
    snapshot::Volumes* volumes_;
    PieceLog log_;
    size_t next_segment_ = 0;
    std::deque<Piece> pieces_;
  };

  // Goes on from what Record gave.
  PieceLog(uint64_t cap_bytes, const StoredSegments& stored);

  uint64_t end() const { return end_; }
  uint64_t dropped_bytes() const;

  // `piece` begins at end().
  void Append(Message piece);

  // The latest piece, if it is in memory.
  Piece last() const { return recent_.empty() ? nullptr : recent_.back().pieces.back(); }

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

using OutputLog = PieceLog<v1::Output>;
// Its pieces may have no data, as for a signal. Find passes those over.
using InputLog = PieceLog<v1::Input>;

}  // namespace snapvm::server
