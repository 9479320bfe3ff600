#include "snapshot/import/spool.h"

#include <algorithm>

#include "base/units.h"

namespace snapvm::snapshot {
namespace {

constexpr uint64_t kPieceBytes = 256 * kKiB;

}  // namespace

Status Spool::Append(Content& content, uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const uint64_t within = offset % kBlockBytes;
    const std::string_view part = bytes.substr(0, kBlockBytes - within);
    if (offset - within != partial_offset_) RETURN_IF_ERROR(Finish(content));
    if (part.size() == kBlockBytes) {
      RETURN_IF_ERROR(AddBlock(content, offset, part));
    } else {
      partial_offset_ = offset - within;
      partial_.resize(within);
      partial_.append(part);
    }
    offset += part.size();
    bytes.remove_prefix(part.size());
  }
  return OkStatus();
}

Status Spool::Finish(Content& content) {
  if (partial_.empty()) return OkStatus();
  partial_.resize(std::min(kBlockBytes, content.size - partial_offset_));
  Status status = AddBlock(content, partial_offset_, partial_);
  partial_.clear();
  return status;
}

Status Spool::AddBlock(Content& content, uint64_t offset, std::string_view block) {
  if (IsAllZeros(block)) return OkStatus();
  std::vector<Content::Run>& runs = content.runs;
  if (runs.empty() || runs.back().file_offset + runs.back().size != offset) {
    runs.push_back({offset, flushed_bytes_ + unflushed_.size(), 0});
  }
  runs.back().size += block.size();
  unflushed_.append(block);
  return unflushed_.size() >= kPieceBytes ? Flush() : OkStatus();
}

Status Spool::Flush() {
  RETURN_IF_ERROR(file_.Write(flushed_bytes_, unflushed_));
  flushed_bytes_ += unflushed_.size();
  unflushed_.clear();
  return OkStatus();
}

Status Spool::Read(uint64_t spool_offset, std::span<char> buffer) {
  if (spool_offset + buffer.size() > flushed_bytes_) RETURN_IF_ERROR(Flush());
  return file_.Read(spool_offset, buffer);
}

Stream Spool::Open(const Content& content) {
  return [this, &content, offset = uint64_t{0}, run = content.runs.begin(),
          piece = std::string()]() mutable -> StatusOr<std::string_view> {
    piece.assign(std::min(kPieceBytes, content.size - offset), '\0');
    const uint64_t end = offset + piece.size();
    for (; run != content.runs.end() && run->file_offset < end; ++run) {
      const uint64_t run_end = run->file_offset + run->size;
      const uint64_t from = std::max(offset, run->file_offset);
      RETURN_IF_ERROR(Read(run->spool_offset + (from - run->file_offset),
                           std::span(piece).subspan(from - offset, std::min(end, run_end) - from)));
      if (run_end > end) break;
    }
    offset = end;
    return std::string_view(piece);
  };
}

}  // namespace snapvm::snapshot
