// Turns an untrusted archive into an ext4 file system. Nothing is mounted, and nothing is written
// outside the scratch folder.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/units.h"
#include "snapvm/v1/image.pb.h"

namespace snapvm::snapshot {

struct ImportLimits {
  uint64_t archive_bytes = 64 * kGiB;   // As it arrives.
  uint64_t unpacked_bytes = 64 * kGiB;  // The files of all layers together.
  uint64_t entries = 2'000'000;         // Of all layers together.
  uint64_t layers = 256;
};

// Is told how far a stage has come, at most some ten times a second. An error ends the import.
using ProgressFn =
    std::function<Status(std::string_view stage, uint64_t done_bytes, uint64_t total_bytes)>;

struct ImportOptions {
  std::string scratch_directory;
  // Which image to take from an archive that holds several.
  std::string reference;
  ImportLimits limits;
  ProgressFn progress;
};

struct ImportedDisk {
  // A sparse file without a name, in the scratch folder. The guest grows the file system in it to
  // the size of its own disk.
  Fd file;
  uint64_t size_bytes = 0;  // Whole MiB.
  v1::ImageConfig config;
};

// `archive` is a seekable file with a tar archive, plain or compressed, of an OCI layout, the
// output of `docker save`, or a root file system. IMAGE_INVALID if it is broken, LIMIT_EXCEEDED if
// it is too large.
StatusOr<ImportedDisk> ImportArchive(int archive, const ImportOptions& options);

}  // namespace snapvm::snapshot
