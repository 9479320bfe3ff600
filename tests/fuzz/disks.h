// The importer and the disk reader, each as the other's check.
#pragma once

#include <string>
#include <string_view>

#include "server/disk/reader/blocks.h"
#include "tests/support/local_import.h"

namespace snapvm::fuzz {

// An archive with a member of every kind.
std::string SampleTar();

// Gives each header its checksum, which a mutation would seldom hit.
std::string WithChecksums(std::string tar);

// With small limits. It must fail for the archive's faults alone, or make a disk that can be read.
StatusOr<snapshot::ImportedDisk> ImportChecked(std::string_view archive);

// As `image commit` does, with small limits. What it makes must be a file system.
Status CopyChecked(reader::Blocks& blocks);

reader::Blocks BlocksOf(const snapshot::ImportedDisk& disk);

// Describes every file, and reads the ends of each. Returns the first problem.
Status ReadAllFiles(reader::Blocks& blocks);

}  // namespace snapvm::fuzz
