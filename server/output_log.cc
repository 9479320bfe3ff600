#include "server/output_log.h"

#include <algorithm>

#include "base/units.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kSegmentBytes = 256 * kKiB;
constexpr size_t kSegmentPieces = 4096;

// Four full ones, and the one that is being filled.
constexpr size_t kRecentSegments = 5;

// A piece costs more than its bytes, so output that comes a few bytes at a time reaches the cap
// sooner: each segment counts as at least this much.
constexpr uint64_t kMinSegmentCostBytes = 32 * kKiB;

uint64_t EndOf(const records::Command::Segment& segment) {
  return segment.offset() + segment.size_bytes();
}

}  // namespace

StatusOr<records::Command::Segment> OutputLog::Segment::Store(snapshot::Volumes& volumes) const {
  records::OutputSegment content;
  for (const Piece& piece : pieces) *content.add_pieces() = *piece;
  records::Command::Segment stored;
  stored.set_offset(offset);
  stored.set_size_bytes(size_bytes);
  ASSIGN_OR_RETURN(*stored.mutable_content(),
                   snapshot::WriteBlob(volumes, content.SerializeAsString()));
  return stored;
}

StatusOr<OutputLog::Segment> OutputLog::Segment::Load(snapshot::Volumes& volumes,
                                                      const records::Command::Segment& stored) {
  records::OutputSegment content;
  RETURN_IF_ERROR(snapshot::ReadBlob(volumes, stored.content(), content));
  Segment segment{stored.offset(), stored.size_bytes(), {}};
  for (v1::Output& piece : *content.mutable_pieces()) {
    segment.pieces.push_back(std::make_shared<const v1::Output>(std::move(piece)));
  }
  return segment;
}

OutputLog::OutputLog(uint64_t cap_bytes, const StoredSegments& stored) : cap_bytes_(cap_bytes) {
  for (const records::Command::Segment& segment : stored) {
    stored_.push_back(std::make_shared<const records::Command::Segment>(segment));
    end_ = EndOf(segment);
  }
}

uint64_t OutputLog::dropped_bytes() const {
  uint64_t dropped = recent_.empty() ? end_ : recent_.front().offset;
  for (const auto& segment : stored_) dropped -= segment->size_bytes();
  return dropped;
}

void OutputLog::Append(v1::Output piece) {
  SNAPVM_CHECK(piece.offset() == end_);
  if (recent_.empty() || recent_.back().size_bytes >= kSegmentBytes ||
      recent_.back().pieces.size() >= kSegmentPieces) {
    recent_.push_back({.offset = end_});
  }
  end_ += piece.data().size();
  recent_.back().size_bytes += piece.data().size();
  recent_.back().pieces.push_back(std::make_shared<const v1::Output>(std::move(piece)));
}

const OutputLog::Segment* OutputLog::NextToRetire() const {
  return recent_.size() > kRecentSegments ? &recent_.front() : nullptr;
}

bool OutputLog::UnderCap() const {
  return recent_.front().offset < cap_bytes_ && stored_.size() * kMinSegmentCostBytes < cap_bytes_;
}

void OutputLog::Retire(std::optional<records::Command::Segment> stored) {
  recent_.pop_front();
  if (stored) {
    stored_.push_back(std::make_shared<const records::Command::Segment>(*std::move(stored)));
    return;
  }
  // What was the end of the output at a restore is now a part of its middle.
  while (!stored_.empty() && stored_.back()->offset() >= cap_bytes_) stored_.pop_back();
}

OutputLog::Found OutputLog::Find(uint64_t offset) const {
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

StatusOr<OutputLog::StoredSegments> OutputLog::Record(snapshot::Volumes& volumes) const {
  StoredSegments all;
  for (const auto& segment : stored_) *all.Add() = *segment;
  for (const Segment& segment : recent_) {
    ASSIGN_OR_RETURN(*all.Add(), segment.Store(volumes));
  }
  return all;
}

}  // namespace snapvm::server
