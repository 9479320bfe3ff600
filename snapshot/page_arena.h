// Memory for many pages that are all freed together.
#pragma once

#include <cstddef>
#include <future>
#include <memory>
#include <vector>

namespace snapvm::snapshot {

// Faulting fresh memory in costs more than filling it. So the first pages come from the heap, which
// is used again and again, and the bulk from huge pages, which go back to the host at the end.
class PageArena {
 public:
  // Uninitialised, and valid for as long as the arena is.
  char* NewPage();

 private:
  using Chunk = std::unique_ptr<char, void (*)(char*)>;

  static Chunk MapChunk();

  std::vector<Chunk> chunks_;
  std::future<Chunk> coming_;  // Is faulted in on another core while the latest is filled.
  char* next_ = nullptr;
  char* end_ = nullptr;
};

}  // namespace snapvm::snapshot
