// libext2fs, reading from Blocks.
#pragma once

#include <ext2fs/ext2fs.h>

#include <memory>

#include "server/disk/reader/content.h"

namespace snapvm::reader {

using Ext4 = std::unique_ptr<struct_ext2_filsys, void (*)(ext2_filsys)>;

// OK for 0, and otherwise Damaged.
Status Ext4Status(errcode_t code);

// `blocks` must outlive the result. Ignores the journal.
StatusOr<Ext4> OpenExt4(Blocks& blocks);

// Where an inode's bytes are. Bounded by the size of the disk, whatever the inode's tree holds.
StatusOr<Content> MapInode(ext2_filsys fs, Blocks& blocks, ext2_ino_t number, ext2_inode& inode);

}  // namespace snapvm::reader
