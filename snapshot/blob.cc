#include "snapshot/blob.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/fd.h"
#include "base/text.h"
#include "proto/errors.h"
#include "snapshot/volume_writer.h"

namespace snapvm::snapshot {
namespace {

using storage::ObjectId;

constexpr size_t kMaxInlineBytes = 256;
constexpr uint64_t kMaxVolumeBytes = 1024 * kTiB;
constexpr uint64_t kMaxBlobBytes = kGiB;

Status Malformed(std::string_view what) {
  return Error(v1::STORE_DAMAGED, Cat("the store is damaged: a record has a malformed ", what));
}

}  // namespace

records::Volume ToRecord(const Volume& volume) {
  records::Volume record;
  if (!volume.root.zero()) record.set_root(std::string(volume.root.bytes()));
  record.set_size_bytes(volume.size_bytes);
  record.set_data_pages(volume.data_pages);
  return record;
}

StatusOr<Volume> FromRecord(const records::Volume& record) {
  const std::string& root = record.root();
  if ((!root.empty() && root.size() != ObjectId::kBytes) || record.size_bytes() > kMaxVolumeBytes) {
    return Malformed("volume");
  }
  return Volume{root.empty() ? ObjectId() : ObjectId::FromBytes(root), record.size_bytes(),
                record.data_pages()};
}

StatusOr<records::Blob> WriteBlob(Volumes& volumes, std::string_view content) {
  storage::PutSizes sizes;
  return RewriteBlob(volumes, {}, content, storage::Sizing::kStoredOnly, sizes);
}

StatusOr<records::Blob> RewriteBlob(Volumes& volumes, const records::Blob& previous,
                                    std::string_view content, storage::Sizing sizing,
                                    storage::PutSizes& sizes) {
  records::Blob blob;
  if (content.size() <= kMaxInlineBytes) {
    blob.set_content(std::string(content));
    return blob;
  }
  const Volume empty{.size_bytes = content.size()};
  ASSIGN_OR_RETURN(Volume base, FromRecord(previous.volume()));
  if (base.pages() != empty.pages()) base = empty;
  base.size_bytes = content.size();
  VolumeWriter writer(volumes, base, {.sizing = sizing});
  RETURN_IF_ERROR(writer.Write(0, content));
  ASSIGN_OR_RETURN(const WrittenVolume written, writer.Finish());
  sizes.added_bytes += written.added_bytes;
  sizes.alone_bytes += written.changed_bytes;
  *blob.mutable_volume() = ToRecord(written.volume);
  return blob;
}

StatusOr<std::string> ReadBlob(Volumes& volumes, const records::Blob& blob) {
  if (!blob.has_volume()) return blob.content();
  ASSIGN_OR_RETURN(const Volume volume, FromRecord(blob.volume()));
  if (volume.size_bytes > kMaxBlobBytes) return Malformed("blob");
  std::string content(volume.size_bytes, '\0');
  RETURN_IF_ERROR(volumes.Read(volume, 0, content));
  return content;
}

Status ReadBlob(Volumes& volumes, const records::Blob& blob, google::protobuf::Message& message) {
  ASSIGN_OR_RETURN(const std::string content, ReadBlob(volumes, blob));
  return message.ParseFromString(content) ? OkStatus() : Malformed(message.GetTypeName());
}

StatusOr<Volume> WriteFileAsVolume(Volumes& volumes, int file, uint64_t size_bytes,
                                   const std::function<Status(uint64_t done_bytes)>& progress) {
  VolumeWriter writer(volumes, Volume{.size_bytes = size_bytes});
  std::string buffer;
  for (uint64_t offset = 0; offset < size_bytes; offset += buffer.size()) {
    const off_t data = lseek(file, static_cast<off_t>(offset), SEEK_DATA);
    if (data < 0 && errno != ENXIO) return ErrnoError("find the data in a file");
    if (data < 0 || static_cast<uint64_t>(data) >= size_bytes) break;
    offset = data - data % kPageBytes;
    buffer.resize(std::min(4 * kMiB, size_bytes - offset));
    RETURN_IF_ERROR(ReadExactlyAt(file, buffer, offset));
    RETURN_IF_ERROR(writer.Write(offset, buffer));
    RETURN_IF_ERROR(progress(offset + buffer.size()));
  }
  ASSIGN_OR_RETURN(const WrittenVolume written, writer.Finish());
  return written.volume;
}

}  // namespace snapvm::snapshot
