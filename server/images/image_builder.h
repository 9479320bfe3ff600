// Making an image's disk, from the daemon's side. Each call starts a jailed builder of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "snapshot/volume.h"
#include "snapvm/v1/image.pb.h"

namespace snapvm::server {

class HelperLauncher;

// How a caller follows a build, and ends it.
struct BuildWatcher {
  // The stage is printable. An error ends the build.
  std::function<Status(std::string_view stage, uint64_t done_bytes, uint64_t total_bytes)> progress;
  std::function<bool()> cancelled;
};

struct BuiltDisk {
  // A sparse file without a name, in the scratch directory. The daemon never parses it.
  Fd file;
  uint64_t size_bytes = 0;  // Whole MiB.
  v1::ImageConfig config;   // An archive's. Bounded, and yet to be checked.
};

class ImageBuilder {
 public:
  ImageBuilder(HelperLauncher& launcher, std::string scratch_directory, BuildWatcher watcher)
      : launcher_(launcher),
        scratch_directory_(std::move(scratch_directory)),
        watcher_(std::move(watcher)) {}

  // As snapshot/import/importer.h says.
  StatusOr<BuiltDisk> FromArchive(int archive, uint64_t size_bytes,
                                  const std::string& reference) const;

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
