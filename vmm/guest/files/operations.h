// The file calls that take more than a few lines. Paths are absolute, the thread is already the
// user's, and failures are ErrnoError statuses unless they have a reason of their own.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/status.h"
#include "vmm/guest/call.h"

namespace snapvm::guest::files {

// content.cc
Status Read(const std::string& path, uint64_t offset, uint64_t limit_bytes, Call& call);
Status Write(const std::string& path, std::optional<mode_t> mode, Call& call);

// names.cc
Status Stat(const std::string& path, bool follow_link, Call& call);
Status List(const std::string& path, const std::string& after, uint32_t limit, Call& call);
Status MakeDirectory(const std::string& path, std::optional<mode_t> mode);
Status Move(const std::string& source, const std::string& destination);
Status Remove(const std::string& path, bool recursive, Call& call);

// watch.cc
Status Watch(const std::string& path, bool recursive, Call& call);

}  // namespace snapvm::guest::files
