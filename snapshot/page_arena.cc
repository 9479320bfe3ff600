#include "snapshot/page_arena.h"

#include <sys/mman.h>

#include <utility>

#include "base/extent.h"
#include "base/status.h"
#include "base/thread.h"
#include "base/units.h"

namespace snapvm::snapshot {
namespace {

constexpr size_t kHeapChunkBytes = 32 * kKiB;
constexpr size_t kHeapChunks = 4 * kMiB / kHeapChunkBytes;
// Several huge pages, since an older kernel does not align a mapping to one.
constexpr size_t kMappedChunkBytes = 16 * kMiB;

}  // namespace

PageArena::Chunk PageArena::MapChunk() {
  void* const chunk =
      mmap(nullptr, kMappedChunkBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  SNAPVM_CHECK(chunk != MAP_FAILED);  // As `new` would end the daemon.
  madvise(chunk, kMappedChunkBytes, MADV_HUGEPAGE);
  return {static_cast<char*>(chunk), [](char* mapped) { munmap(mapped, kMappedChunkBytes); }};
}

char* PageArena::NewPage() {
  if (next_ == end_ && chunks_.size() < kHeapChunks) {
    next_ = new char[kHeapChunkBytes];
    end_ = next_ + kHeapChunkBytes;
    chunks_.emplace_back(next_, [](char* chunk) { delete[] chunk; });
  } else if (next_ == end_) {
    chunks_.push_back(coming_.valid() ? coming_.get() : MapChunk());
    next_ = chunks_.back().get();
    end_ = next_ + kMappedChunkBytes;
    if (chunks_.size() > kHeapChunks + 1) {
      coming_ = Async([] {
        Chunk chunk = MapChunk();
        madvise(chunk.get(), kMappedChunkBytes, MADV_POPULATE_WRITE);
        return chunk;
      });
    }
  }
  return std::exchange(next_, next_ + kPageBytes);
}

}  // namespace snapvm::snapshot
