// One DiskChange as a part of a patch.
#pragma once

#include <functional>
#include <string>

#include "base/status.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::sdk {

// Gives a git binary patch, from its "index" line on, between two files or links at `path`. One of
// them may be null.
using BinaryPatcher = std::function<StatusOr<std::string>(
    const std::string& path, const v1::DiskFile* before, const v1::DiskFile* after)>;

// As FormatPatch, but `binary`, if set, gives the content that the change lacks. Unless `raw`, it
// also stands in for hunks that have control characters.
StatusOr<std::string> FormatChange(const v1::DiskChange& change, bool raw,
                                   const BinaryPatcher& binary);

}  // namespace snapvm::sdk
