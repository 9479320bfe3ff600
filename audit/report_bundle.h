// The jailed reader's half of an import. received_bundle.h has the daemon's.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "audit/bundle.h"
#include "snapvm/reader/bundle.pb.h"

namespace snapvm::audit {

// An import's entries are committed together, so all of them must fit in memory.
inline constexpr uint64_t kMaxImportedEntryBytes = 256 * kMiB;

using ReportSink = std::function<void(const reader::BundleReport&, std::string_view payload)>;

// Verifies the structure of the bundle in `fd`, and tells `send` all that is in it, or why it is
// refused. No payload is over 1 MiB.
void ReportBundle(int fd, const reader::BundleJob& job, const IndexFiles& files,
                  const Progress& progress, const ReportSink& send);

}  // namespace snapvm::audit
