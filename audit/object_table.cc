#include "audit/object_table.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "base/units.h"

namespace snapvm::audit {
namespace {

constexpr uint64_t kFirstCapacity = 1024;
constexpr uint64_t kMaxMemoryBytes = 24 * kMiB;

}  // namespace

IndexFiles IndexFilesIn(std::string directory) {
  return [directory = std::move(directory)](uint64_t bytes) -> StatusOr<Fd> {
    ASSIGN_OR_RETURN(Fd file, MakeScratchFile(directory));
    // Or a full volume would show as SIGBUS.
    if (const int error = posix_fallocate(file.get(), 0, static_cast<off_t>(bytes)); error != 0) {
      return ErrnoError(error, Cat("make an index of pages in ", Quoted(directory)));
    }
    return file;
  };
}

void ObjectTable::Unmap::operator()(Slot* slots) const { munmap(slots, bytes); }

ObjectTable::ObjectTable(IndexFiles files)
    : files_(std::move(files)),
      multiplier_(Hash::Hash()(Hash::FromBytes(RandomBytes(Hash::kBytes))) | 1) {}

std::optional<ObjectTable::Value> ObjectTable::Find(const Hash& id) const {
  if (size_ == 0 || id.zero()) return std::nullopt;
  const Slot& slot = SlotFor(id);
  return slot.id.zero() ? std::nullopt : std::optional(slot.value);
}

Status ObjectTable::Insert(const Hash& id, Value value) {
  if (size_ >= capacity_ / 4 * 3) RETURN_IF_ERROR(Grow());
  SlotFor(id) = {id, value};
  ++size_;
  return OkStatus();
}

ObjectTable::Slot& ObjectTable::SlotFor(const Hash& id) const {
  uint64_t index = Hash::Hash()(id) * multiplier_ >> (64 - std::countr_zero(capacity_));
  while (slots_[index].id != id && !slots_[index].id.zero()) index = (index + 1) % capacity_;
  return slots_[index];
}

Status ObjectTable::Grow() {
  const uint64_t capacity = std::max(kFirstCapacity, 2 * capacity_);
  const size_t bytes = capacity * sizeof(Slot);
  Fd file;
  if (bytes > kMaxMemoryBytes) {
    ASSIGN_OR_RETURN(file, files_(bytes));
  }
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      file.valid() ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file.get(), 0);
  if (memory == MAP_FAILED) return ErrnoError("map an index of pages");
  const auto former = std::exchange(slots_, {static_cast<Slot*>(memory), Unmap{bytes}});
  const uint64_t former_capacity = std::exchange(capacity_, capacity);
  for (uint64_t i = 0; i < former_capacity; ++i) {
    if (!former[i].id.zero()) SlotFor(former[i].id) = former[i];
  }
  return OkStatus();
}

}  // namespace snapvm::audit
