#include "snapshot/import/ext4_channel.h"

#include <algorithm>
#include <cstdio>
#include <map>

#include "base/units.h"
#include "snapshot/import/spool.h"

namespace snapvm::snapshot {
namespace {

// libext2fs writes a block of the inode table several times for each inode in it.
class BlockCache {
 public:
  explicit BlockCache(File& file) : file_(file) {}

  Status Read(uint64_t offset, std::span<char> buffer) {
    while (!buffer.empty()) {
      const size_t within = offset % kBlockBytes;
      const size_t size = std::min(buffer.size(), kBlockBytes - within);
      if (const auto found = written_.find(offset - within); found != written_.end()) {
        found->second.copy(buffer.data(), size, within);
      } else {
        RETURN_IF_ERROR(file_.Read(offset, buffer.first(size)));
      }
      offset += size;
      buffer = buffer.subspan(size);
    }
    return OkStatus();
  }

  Status Write(uint64_t offset, std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t within = offset % kBlockBytes;
      const std::string_view part = bytes.substr(0, kBlockBytes - within);
      const auto [block, is_new] = written_.try_emplace(offset - within, kBlockBytes, '\0');
      if (is_new && part.size() < kBlockBytes) {
        RETURN_IF_ERROR(file_.Read(block->first, block->second));
      }
      part.copy(block->second.data() + within, part.size());
      offset += part.size();
      bytes.remove_prefix(part.size());
    }
    return written_.size() > kMaxBlocks ? Flush() : OkStatus();
  }

  Status Flush() {
    for (const auto& [offset, block] : written_) RETURN_IF_ERROR(file_.Write(offset, block));
    written_.clear();
    return OkStatus();
  }

 private:
  static constexpr size_t kMaxBlocks = 4 * kMiB / kBlockBytes;

  File& file_;
  std::map<uint64_t, std::string> written_;  // By offset.
};

struct Channel : struct_io_channel {
  explicit Channel(File& file) : struct_io_channel{}, cache(file) {}

  // A negative count is of bytes.
  size_t BytesIn(int count) const {
    return count < 0 ? -int64_t{count} : int64_t{count} * block_size;
  }

  BlockCache cache;
};

errcode_t ReadBlocks(io_channel base, unsigned long long block, int count, void* data) {
  Channel& channel = *static_cast<Channel*>(base);
  const std::span buffer(static_cast<char*>(data), channel.BytesIn(count));
  return channel.cache.Read(block * channel.block_size, buffer).ok() ? 0 : EXT2_ET_SHORT_READ;
}

errcode_t WriteBlocks(io_channel base, unsigned long long block, int count, const void* data) {
  Channel& channel = *static_cast<Channel*>(base);
  const std::string_view bytes(static_cast<const char*>(data), channel.BytesIn(count));
  return channel.cache.Write(block * channel.block_size, bytes).ok() ? 0 : EXT2_ET_SHORT_WRITE;
}

// A name is all that libext2fs passes here, so it is the address of the File.
errcode_t OpenChannel(const char* name, int /*flags*/, io_channel* opened) {
  void* file = nullptr;
  if (std::sscanf(name, "%p", &file) != 1) return EXT2_ET_BAD_DEVICE_NAME;
  io_channel channel = new Channel(*static_cast<File*>(file));
  channel->magic = EXT2_ET_MAGIC_IO_CHANNEL;
  channel->manager = FileChannels();
  channel->block_size = EXT2_MIN_BLOCK_SIZE;
  channel->refcount = 1;
  *opened = channel;
  return 0;
}

}  // namespace

io_manager FileChannels() {
  static struct_io_manager manager{
      .magic = EXT2_ET_MAGIC_IO_MANAGER,
      .name = "snapvm image",
      .open = OpenChannel,
      .close = [](io_channel channel) -> errcode_t {
        if (--channel->refcount == 0) delete static_cast<Channel*>(channel);
        return 0;
      },
      .set_blksize = [](io_channel channel, int size) -> errcode_t {
        channel->block_size = size;
        return 0;
      },
      .read_blk = [](io_channel channel, unsigned long block, int count,
                     void* data) { return ReadBlocks(channel, block, count, data); },
      .write_blk = [](io_channel channel, unsigned long block, int count,
                      const void* data) { return WriteBlocks(channel, block, count, data); },
      .flush = [](io_channel channel) -> errcode_t {
        return static_cast<Channel*>(channel)->cache.Flush().ok() ? 0 : EXT2_ET_SHORT_WRITE;
      },
      .read_blk64 = ReadBlocks,
      .write_blk64 = WriteBlocks};
  return &manager;
}

std::string ChannelName(File& file) {
  char name[32];
  std::snprintf(name, sizeof name, "%p", static_cast<void*>(&file));
  return name;
}

}  // namespace snapvm::snapshot
