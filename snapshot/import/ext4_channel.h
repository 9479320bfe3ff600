// Lets libext2fs read and write a File.
#pragma once

#include <ext2fs/ext2fs.h>

#include <string>

#include "snapshot/import/file.h"

namespace snapvm::snapshot {

// Its channels keep what is written until they are flushed, and drop it if they are closed first.
io_manager FileChannels();

// The device's name under which that manager finds `file`, which must outlive the channel.
std::string ChannelName(File& file);

}  // namespace snapvm::snapshot
