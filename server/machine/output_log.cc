#include "server/machine/output_log.h"

#include <algorithm>
#include <type_traits>

#include "base/units.h"
#include "proto/errors.h"
#include "snapvm/store/v1/input.pb.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kSegmentBytes = 256 * kKiB;
constexpr size_t kSegmentPieces = 4096;

// Four full ones, and the one that is being filled.
constexpr size_t kRecentSegments = 5;

// A piece costs more than its bytes, so output that comes a few bytes at a time reaches the cap
// sooner: each segment counts as at least this much.
constexpr uint64_t kMinSegmentCostBytes = 32 * kKiB;

// Far above what is ever written, and a bound on what an imported record can make a reader hold.
constexpr uint64_t kMaxStoredSegmentBytes = 4 * kMiB;

template <typename Message>
using Content = std::conditional_t<std::is_same_v<Message, v1::Output>, records::OutputSegment,
                                   records::InputSegment>;

uint64_t EndOf(const records::Command::Segment& segment) {
  return segment.offset() + segment.size_bytes();
}

}  // namespace

template <typename Message>
StatusOr<records::Command::Segment> PieceLog<Message>::Segment::Store(
    snapshot::Volumes& volumes) const {
  Content<Message> content;
  for (const Piece& piece : pieces) *content.add_pieces() = *piece;
  records::Command::Segment stored;
  stored.set_offset(offset);
  stored.set_size_bytes(size_bytes);
  ASSIGN_OR_RETURN(*stored.mutable_content(),
                   snapshot::WriteBlob(volumes, content.SerializeAsString()));
  return stored;
}

template <typename Message>
StatusOr<typename PieceLog<Message>::Segment> PieceLog<Message>::Segment::Load(
    snapshot::Volumes& volumes, const records::Command::Segment& stored) {
  Content<Message> content;
  if (stored.content().volume().size_bytes() > kMaxStoredSegmentBytes) {
    return Error(v1::STORE_DAMAGED, "the store is damaged: a command has an oversized segment");
  }
  RETURN_IF_ERROR(snapshot::ReadBlob(volumes, stored.content(), content));
  Segment segment{stored.offset(), stored.size_bytes(), {}};
  for (Message& piece : *content.mutable_pieces()) {
    segment.pieces.push_back(std::make_shared<const Message>(std::move(piece)));
  }
  return segment;
}

template <typename Message>
StatusOr<typename PieceLog<Message>::Piece> PieceLog<Message>::Cursor::Next(uint64_t wanted) {
  const auto& stored = log_.stored_;
  while (pieces_.empty()) {
    if (next_segment_ == stored.size() + log_.recent_.size()) return Piece();
    const size_t index = next_segment_++;
    if (index >= stored.size()) {
      const Segment& segment = log_.recent_[index - stored.size()];
      pieces_.assign(segment.pieces.begin(), segment.pieces.end());
    } else if (EndOf(*stored[index]) >= wanted) {
      ASSIGN_OR_RETURN(const Segment segment, Segment::Load(*volumes_, *stored[index]));
      pieces_.assign(segment.pieces.begin(), segment.pieces.end());
    }
  }
  Piece piece = std::move(pieces_.front());
  pieces_.pop_front();
  return piece;
}

template <typename Message>
PieceLog<Message>::PieceLog(uint64_t cap_bytes, const StoredSegments& stored)
    : cap_bytes_(cap_bytes) {
  for (const records::Command::Segment& segment : stored) {
    stored_.push_back(std::make_shared<const records::Command::Segment>(segment));
    end_ = EndOf(segment);
  }
}

template <typename Message>
uint64_t PieceLog<Message>::dropped_bytes() const {
  uint64_t dropped = recent_.empty() ? end_ : recent_.front().offset;
  for (const auto& segment : stored_) dropped -= segment->size_bytes();
  return dropped;
}

template <typename Message>
void PieceLog<Message>::Append(Message piece) {
  SNAPVM_CHECK(piece.offset() == end_);
  if (recent_.empty() || recent_.back().size_bytes >= kSegmentBytes ||
      recent_.back().pieces.size() >= kSegmentPieces) {
    recent_.push_back({.offset = end_});
  }
  end_ += piece.data().size();
  recent_.back().size_bytes += piece.data().size();
  recent_.back().pieces.push_back(std::make_shared<const Message>(std::move(piece)));
}

template <typename Message>
const typename PieceLog<Message>::Segment* PieceLog<Message>::NextToRetire() const {
  return recent_.size() > kRecentSegments ? &recent_.front() : nullptr;
}

template <typename Message>
bool PieceLog<Message>::UnderCap() const {
  return recent_.front().offset < cap_bytes_ && stored_.size() * kMinSegmentCostBytes < cap_bytes_;
}

template <typename Message>
void PieceLog<Message>::Retire(std::optional<records::Command::Segment> stored) {
  recent_.pop_front();
  if (stored) {
    stored_.push_back(std::make_shared<const records::Command::Segment>(*std::move(stored)));
    return;
  }
  // What was the end of the output at a restore is now a part of its middle.
  while (!stored_.empty() && stored_.back()->offset() >= cap_bytes_) stored_.pop_back();
}

template <typename Message>
typename PieceLog<Message>::Found PieceLog<Message>::Find(uint64_t offset) const {
  const auto stored = std::partition_point(
      stored_.begin(), stored_.end(), [&](const auto& each) { return EndOf(*each) <= offset; });
  if (stored != stored_.end()) return {.stored = **stored};
  for (const Segment& segment : recent_) {
    if (segment.end() <= offset) continue;
    const auto first = std::partition_point(
        segment.pieces.begin(), segment.pieces.end(),
        [&](const Piece& piece) { return piece->offset() + piece->data().size() <= offset; });
    return {.pieces = {first, segment.pieces.end()}};
  }
  return {};
}

template <typename Message>
StatusOr<typename PieceLog<Message>::StoredSegments> PieceLog<Message>::Record(
    snapshot::Volumes& volumes) const {
  StoredSegments all;
  for (const auto& segment : stored_) *all.Add() = *segment;
  for (const Segment& segment : recent_) {
    ASSIGN_OR_RETURN(*all.Add(), segment.Store(volumes));
  }
  return all;
}

template class PieceLog<v1::Output>;
template class PieceLog<v1::Input>;

}  // namespace snapvm::server
