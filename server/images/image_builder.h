// Making an image's disk, from the daemon's side. Each call starts a jailed builder of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "server/core/lease.h"
#include "snapshot/volume.h"
#include "snapvm/v1/image.pb.h"

namespace snapvm::server {

class HelperLauncher;

// How a caller follows a build, and ends it.
struct BuildWatcher {
  // The stage is printable. An error ends the build.
  std::function<Status(std::string_view stage, uint64_t done_bytes, uint64_t total_bytes)> progress;
  std::function<bool()> cancelled;
  // These two may be empty, and an error ends the build. The first is told how much the scratch
  // files hold, as they grow. The second is told once how much is about to be stored.
  std::function<Status(uint64_t bytes)> scratch;
  std::function<Status(uint64_t bytes)> storing;
  // If set, the builder runs only while its result is held.
  std::function<StatusOr<Lease>()> admit;
};

struct BuiltDisk {
  // A sparse file without a name, in the scratch directory. The daemon never parses it.
  Fd file;
  uint64_t size_bytes = 0;  // Whole MiB.
  v1::ImageConfig config;   // An archive's. Bounded, and yet to be checked.
};

class ImageBuilder {
 public:
  struct Source {
    static Source OfFile(int file, uint64_t size_bytes);
    static Source OfVolume(snapshot::Volumes& volumes, const snapshot::Volume& volume);

    uint64_t size_bytes = 0;
    std::function<Status(uint64_t offset, std::span<char> buffer)> read;
  };

  ImageBuilder(HelperLauncher& launcher, std::string scratch_directory, BuildWatcher watcher)
      : launcher_(launcher),
        scratch_directory_(std::move(scratch_directory)),
        watcher_(std::move(watcher)) {}

  // As snapshot/import/importer.h says. `modules` is empty if there are none.
  StatusOr<BuiltDisk> FromArchive(const Source& archive, const std::string& reference,
                                  const Source& modules) const;

  // As builder/live_files.h says. The caller keeps `disk` from being collected.
  StatusOr<BuiltDisk> FromLiveFiles(snapshot::Volumes& volumes, const snapshot::Volume& disk) const;

  // The caller holds a guard.
  StatusOr<snapshot::Volume> Store(snapshot::Volumes& volumes, const BuiltDisk& disk) const;

 private:
  struct Task;

  StatusOr<BuiltDisk> Run(Task task) const;

  HelperLauncher& launcher_;
  const std::string scratch_directory_;
  const BuildWatcher watcher_;
};

}  // namespace snapvm::server
