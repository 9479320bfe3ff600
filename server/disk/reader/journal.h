// Replays ext4's journal without writing anything. libext2fs has no code for that.
#pragma once

#include <cstdint>
#include <map>

#include "server/disk/reader/content.h"

namespace snapvm::reader {

// The blocks that committed transactions have written, each with its latest copy. Checksums are not
// looked at: the store has its own, and a guest can make any.
StatusOr<std::map<uint64_t, Blocks::Copy>> ReplayJournal(const Content& journal);

}  // namespace snapvm::reader
