// The entries of a tree: how files are described, and the limits that both ends of a copy hold.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "base/status.h"
#include "snapvm/v1/file.pb.h"

namespace snapvm::filetree {

// Of an entry's path from the tree's root, and of a link's target.
inline constexpr size_t kMaxPathBytes = 4095;
// Parts of such a path. A walk holds a descriptor for each.
inline constexpr size_t kMaxDepth = 256;
inline constexpr size_t kMaxEntries = 5'000'000;

// Describes the file whose status is `status`, all but its name. If it is a link, reads its target
// from `name` in `directory`. Errors name `path`.
StatusOr<v1::FileInfo> Describe(const struct stat& status, int directory, const std::string& name,
                                std::string_view path);

// INVALID_ARGUMENT unless `name` is a path within the limits that can only lead down: not empty,
// not absolute, with no NUL and no part that is empty, "." or "..".
Status CheckEntryName(std::string_view name);

}  // namespace snapvm::filetree
