// A map from objects' ids, for more objects than memory would hold.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "audit/keys.h"
#include "base/fd.h"

namespace snapvm::audit {

// Gives a nameless file that has room for so many bytes, all zeros.
using IndexFiles = std::function<StatusOr<Fd>(uint64_t bytes)>;

IndexFiles IndexFilesIn(std::string directory);

// Past 24 MiB it moves into a nameless file, whose pages the kernel can evict.
class ObjectTable {
 public:
  struct Value {
    uint64_t first = 0;
    uint64_t second = 0;
  };

  explicit ObjectTable(IndexFiles files);

  std::optional<Value> Find(const Hash& id) const;

  // `id` is not zero, and not in the table.
  Status Insert(const Hash& id, Value value);

  uint64_t size() const { return size_; }

 private:
  struct Slot {
    Hash id;  // Zero if the slot is free.
    Value value;
  };
  struct Unmap {
    size_t bytes;
    void operator()(Slot* slots) const;
  };

  Slot& SlotFor(const Hash& id) const;
  Status Grow();

  IndexFiles files_;
  uint64_t multiplier_;  // Secret and odd, so that nobody can choose pages that crowd one slot.
  std::unique_ptr<Slot[], Unmap> slots_;
  uint64_t capacity_ = 0;  // A power of two.
  uint64_t size_ = 0;
};

}  // namespace snapvm::audit
