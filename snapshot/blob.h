// Volumes and byte strings as records name them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "snapshot/volume.h"
#include "snapvm/store/v1/records.pb.h"

namespace snapvm::snapshot {

namespace records = ::snapvm::store::v1;

records::Volume ToRecord(const Volume& volume);
StatusOr<Volume> FromRecord(const records::Volume& record);

// Keeps `content` in pages, unless it is short.
StatusOr<records::Blob> WriteBlob(Volumes& volumes, std::string_view content);

// The same, for the next version of `previous`, which must still be in the store. Adds to `sizes`.
StatusOr<records::Blob> RewriteBlob(Volumes& volumes, const records::Blob& previous,
                                    std::string_view content, storage::Sizing sizing,
                                    storage::PutSizes& sizes);

StatusOr<std::string> ReadBlob(Volumes& volumes, const records::Blob& blob);

// Reads a blob that holds a message.
Status ReadBlob(Volumes& volumes, const records::Blob& blob, google::protobuf::Message& message);

// The first `size_bytes` of a file, as a volume. Holes cost nothing. `progress` is told how far it
// has come, and ends the work with an error.
StatusOr<Volume> WriteFileAsVolume(Volumes& volumes, int file, uint64_t size_bytes,
                                   const std::function<Status(uint64_t done_bytes)>& progress);

}  // namespace snapvm::snapshot
