// The process that reads one bundle, from the daemon's side.
#pragma once

#include <cstdint>

#include "audit/received_bundle.h"
#include "server/helper/process.h"

namespace snapvm::server {

// For one thread. Destruction ends the process.
class JailedBundleReader {
 public:
  // `progress` must outlive it.
  static StatusOr<JailedBundleReader> Start(HelperLauncher& helpers,
                                            const std::string& scratch_directory, const Fd& file,
                                            uint64_t size_bytes, const v1::Trust& trust,
                                            const audit::Progress& progress);

  // As ReceivedBundle::Source.
  StatusOr<audit::ReceivedReport> Next();

 private:
  JailedBundleReader(HelperProcess process, std::string scratch_directory, uint64_t size_bytes,
                     const audit::Progress& progress);

  Status LendIndexFile(uint64_t bytes);

  HelperProcess process_;
  std::string scratch_directory_;
  const audit::Progress& progress_;
  reader::BundleReport::Progress stage_;  // As it last said.
  Deadline deadline_;
  uint64_t index_bytes_left_;
};

}  // namespace snapvm::server
