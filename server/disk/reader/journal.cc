// The format is in Linux's Documentation/filesystems/ext4/journal.rst.
#include "server/disk/reader/journal.h"

#include <string_view>
#include <utility>
#include <vector>

namespace snapvm::reader {
namespace {

constexpr std::string_view kMagic = "\xc0\x3b\x39\x98";

// Every block of the journal's own begins with the magic, its type and its transaction.
constexpr size_t kTypeOffset = 4;
constexpr size_t kSequenceOffset = 8;
constexpr size_t kHeaderBytes = 12;
enum Type : uint8_t { kDescriptor = 1, kCommit, kSuperblock1, kSuperblock2, kRevocation };

enum SuperblockOffset : uint8_t {
  kBlockSize = 0x0c,
  kLength = 0x10,
  kFirstBlock = 0x14,
  kFirstSequence = 0x18,
  kStartBlock = 0x1c,
  kFeatures = 0x28,
};

enum Feature : uint8_t { kRevokes = 1, kWide = 2, kAsync = 4, kChecksum2 = 8, kChecksum3 = 16 };
constexpr uint32_t kKnownFeatures = kRevokes | kWide | kAsync | kChecksum2 | kChecksum3;

constexpr size_t kTagFlagsOffset = 6;
constexpr size_t kTagHighOffset = 8;
constexpr size_t kUuidBytes = 16;
enum TagFlag : uint8_t { kEscaped = 1, kSameUuid = 2, kLastTag = 8 };

uint64_t BigEndian(std::string_view block, size_t offset, size_t size = 4) {
  uint64_t value = 0;
  for (const char byte : block.substr(offset, size))
    value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

class Replay {
 public:
  Replay(const Content& journal, std::string_view superblock)
      : journal_(journal),
        features_(BigEndian(superblock, kTypeOffset) == kSuperblock2
                      ? BigEndian(superblock, kFeatures)
                      : 0),
        first_(BigEndian(superblock, kFirstBlock)),
        end_(BigEndian(superblock, kLength)),
        position_(BigEndian(superblock, kStartBlock)),
        sequence_(BigEndian(superblock, kFirstSequence)) {}

  StatusOr<std::map<uint64_t, Blocks::Copy>> Run() {
    if ((features_ & ~kKnownFeatures) != 0) {
      return Damaged("its journal has fast commits, or another feature that is not supported");
    }
    if (first_ == 0 || position_ < first_ || position_ >= end_ ||
        end_ > journal_.size_bytes / kBlockBytes) {
      return Damaged("its journal's superblock is damaged");
    }
    while (true) {
      ASSIGN_OR_RETURN(const uint64_t number, NextBlock());
      ASSIGN_OR_RETURN(const std::string block, journal_.blocks->Read(number));
      if (!block.starts_with(kMagic) || BigEndian(block, kSequenceOffset) != sequence_) break;
      const uint64_t type = BigEndian(block, kTypeOffset);
      if (type == kDescriptor) {
        RETURN_IF_ERROR(ReadTags(block));
      } else if (type == kRevocation) {
        RETURN_IF_ERROR(ReadRevocations(block));
      } else if (type == kCommit) {
        Commit();
      } else {
        break;
      }
    }
    return std::move(committed_);
  }

 private:
  bool Has(uint32_t features) const { return (features_ & features) != 0; }
  size_t UsableBytes() const { return kBlockBytes - (Has(kChecksum2 | kChecksum3) ? 4 : 0); }

  size_t TagBytes() const {
    if (Has(kChecksum3)) return 16;
    return 8 + (Has(kChecksum2) ? 2 : 0) + (Has(kWide) ? 4 : 0);
  }

  // Where on the disk the next block of the ring is.
  StatusOr<uint64_t> NextBlock() {
    if (++taken_ > end_) return Damaged("its journal has no end");
    const uint64_t block = journal_.RunAt(position_).block;
    if (block == 0) return Damaged("its journal has a hole");
    if (++position_ == end_) position_ = first_;
    return block;
  }

  Status ReadTags(std::string_view block) {
    for (size_t tag = kHeaderBytes; tag + TagBytes() <= UsableBytes();) {
      const uint64_t flags = BigEndian(block, tag + kTagFlagsOffset, 2);
      const uint64_t high = Has(kWide) ? BigEndian(block, tag + kTagHighOffset) : 0;
      ASSIGN_OR_RETURN(const uint64_t copy, NextBlock());
      // A copy that would begin with the magic is stored with zeros there.
      written_[high << 32 | BigEndian(block, tag)] = {
          copy, std::string((flags & kEscaped) != 0 ? kMagic : "")};
      if ((flags & kLastTag) != 0) break;
      tag += TagBytes() + ((flags & kSameUuid) != 0 ? 0 : kUuidBytes);
    }
    return OkStatus();
  }

  Status ReadRevocations(std::string_view block) {
    const uint64_t used = BigEndian(block, kHeaderBytes);
    if (used > UsableBytes()) return Damaged("its journal has a damaged list of revoked blocks");
    const size_t size = Has(kWide) ? 8 : 4;
    for (size_t offset = kHeaderBytes + 4; offset + size <= used; offset += size) {
      revoked_.push_back(BigEndian(block, offset, size));
    }
    return OkStatus();
  }

  // A revocation cancels the copies of its own transaction too, but not those of later ones.
  void Commit() {
    for (auto& [block, copy] : written_) {
      if (journal_.blocks->Has(block, 1)) committed_[block] = std::move(copy);
    }
    for (const uint64_t block : revoked_) committed_.erase(block);
    written_.clear();
    revoked_.clear();
    ++sequence_;
  }

  const Content& journal_;
  const uint32_t features_;
  const uint64_t first_;
  const uint64_t end_;
  uint64_t position_;
  uint64_t taken_ = 0;
  uint32_t sequence_;
  std::map<uint64_t, Blocks::Copy> committed_;
  // By the transaction that is being read.
  std::map<uint64_t, Blocks::Copy> written_;
  std::vector<uint64_t> revoked_;
};

}  // namespace

StatusOr<std::map<uint64_t, Blocks::Copy>> ReplayJournal(const Content& journal) {
  ASSIGN_OR_RETURN(const std::string superblock, journal.Read(0, kBlockBytes));
  if (superblock.size() != kBlockBytes || !superblock.starts_with(kMagic) ||
      BigEndian(superblock, kBlockSize) != kBlockBytes) {
    return Damaged("its journal has no superblock");
  }
  if (BigEndian(superblock, kStartBlock) == 0) return std::map<uint64_t, Blocks::Copy>();
  return Replay(journal, superblock).Run();
}

}  // namespace snapvm::reader
