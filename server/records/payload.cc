#include "server/records/payload.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>

#include "proto/errors.h"
#include "server/core/validation.h"
#include "snapshot/roots.h"
#include "snapshot/volume_writer.h"

namespace snapvm::server {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr uint64_t kMaxPayloadBytes = kGiB;  // As for any blob.
constexpr size_t kPieceBytes = 256 * kKiB;
constexpr size_t kMaxLengthBytes = 5;

std::string Delimited(const v1::TreeChunk& chunk) {
  std::array<uint8_t, kMaxLengthBytes> length{};
  uint8_t* end = CodedOutputStream::WriteVarint32ToArray(chunk.ByteSizeLong(), length.data());
  std::string bytes(length.data(), end);
  chunk.AppendToString(&bytes);
  return bytes;
}

// Moves `offset` past the chunk.
Status ReadChunk(snapshot::Volumes& volumes, const store::v1::Blob& blob, uint64_t& offset,
                 v1::TreeChunk& chunk) {
  ASSIGN_OR_RETURN(const std::string start, ReadPart(volumes, blob, offset, kMaxLengthBytes));
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(start.data()),
                          static_cast<int>(start.size()));
  if (uint32_t size = 0; stream.ReadVarint32(&size) && size <= 2 * kMaxDataBytes) {
    offset += stream.CurrentPosition();
    ASSIGN_OR_RETURN(const std::string bytes, ReadPart(volumes, blob, offset, size));
    offset += size;
    if (bytes.size() == size && chunk.ParseFromString(bytes)) return OkStatus();
  }
  return Error(v1::STORE_DAMAGED, "the store is damaged: a step has a malformed tree of files");
}

}  // namespace

PayloadWriter::PayloadWriter(snapshot::Volumes& volumes, uint64_t cap_bytes, size_t batch_bytes)
    : volumes_(volumes),
      cap_bytes_(std::min(cap_bytes, kMaxPayloadBytes)),
      batch_bytes_(batch_bytes) {}

void PayloadWriter::Add(const guest::v1::Input& piece) {
  piece.has_tree() ? Append(Delimited(piece.tree())) : Append(piece.data());
}

void PayloadWriter::Append(std::string_view bytes) {
  const uint64_t room = dropped_bytes_ > 0 ? 0 : cap_bytes_ - stored_.size_bytes - pending_.size();
  const std::string_view kept = bytes.substr(0, room);
  pending_ += kept;
  dropped_bytes_ += bytes.size() - kept.size();
  if (pending_.size() >= batch_bytes_) Flush(pending_.size() / batch_bytes_ * batch_bytes_);
}

store::v1::StepInput PayloadWriter::Finish() {
  const storage::Guard guard = volumes_.store().TakeGuard();
  store::v1::StepInput input;
  if (stored_.size_bytes > 0) {
    Flush(pending_.size());
    *input.mutable_payload()->mutable_volume() = snapshot::ToRecord(stored_);
  } else if (StatusOr<store::v1::Blob> blob = snapshot::WriteBlob(volumes_, pending_); blob.ok()) {
    *input.mutable_payload() = *std::move(blob);
  } else {
    dropped_bytes_ += pending_.size();
  }
  input.set_dropped_bytes(dropped_bytes_);
  pin_ = volumes_.pins().Add(snapshot::RootsOf(input));
  return input;
}

void PayloadWriter::Flush(size_t bytes) {
  if (bytes == 0 || Store(std::string_view(pending_).substr(0, bytes)).ok()) {
    pending_.erase(0, bytes);
  } else {
    dropped_bytes_ += pending_.size();
    pending_.clear();
  }
}

// Only the last call may end inside a page. A file's pages then have the same ids as they will on
// the guest's disk, so its payload costs little more than a tree.
Status PayloadWriter::Store(std::string_view data) {
  const storage::Guard guard = volumes_.store().TakeGuard();
  ASSIGN_OR_RETURN(const snapshot::Volume grown,
                   volumes_.Grow(stored_, stored_.size_bytes + data.size()));
  snapshot::VolumeWriter writer(volumes_, grown);
  RETURN_IF_ERROR(writer.Write(stored_.size_bytes, data));
  ASSIGN_OR_RETURN(const snapshot::WrittenVolume written, writer.Finish());
  stored_ = written.volume;
  pin_ = volumes_.pins().Add(snapshot::RootsOf(snapshot::ToRecord(stored_)));
  return OkStatus();
}

uint64_t SizeOf(const store::v1::Blob& blob) {
  return blob.has_volume() ? blob.volume().size_bytes() : blob.content().size();
}

StatusOr<std::string> ReadPart(snapshot::Volumes& volumes, const store::v1::Blob& blob,
                               uint64_t offset, uint64_t size) {
  if (!blob.has_volume()) return blob.content().substr(offset, size);
  ASSIGN_OR_RETURN(const snapshot::Volume volume, snapshot::FromRecord(blob.volume()));
  std::string part(std::min(size, volume.size_bytes - offset), '\0');
  RETURN_IF_ERROR(volumes.Read(volume, offset, part));
  return part;
}

Status ReadPayload(snapshot::Volumes& volumes, const store::v1::Blob& payload, bool tree,
                   const std::function<Status(const guest::v1::Input&)>& take) {
  for (uint64_t offset = 0; offset < SizeOf(payload);) {
    guest::v1::Input piece;
    if (tree) {
      RETURN_IF_ERROR(ReadChunk(volumes, payload, offset, *piece.mutable_tree()));
    } else {
      ASSIGN_OR_RETURN(*piece.mutable_data(), ReadPart(volumes, payload, offset, kPieceBytes));
      offset += piece.data().size();
    }
    RETURN_IF_ERROR(take(piece));
  }
  return OkStatus();
}

}  // namespace snapvm::server
