#include "vmm/process_memory.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "base/text.h"
#include "base/units.h"

namespace snapvm::vmm {
namespace {

// Bits of an entry in /proc/PID/pagemap.
constexpr uint64_t kEntryFile = uint64_t{1} << 61;
constexpr uint64_t kEntrySwapped = uint64_t{1} << 62;
constexpr uint64_t kEntryPresent = uint64_t{1} << 63;

constexpr uint64_t kEntriesPerRead = 8192;

// Small enough to stay in the processor's cache on its way to the sink.
constexpr uint64_t kBatchBytes = 256 * kKiB;

}  // namespace

StatusOr<ProcessMemory> ProcessMemory::Open(pid_t pid, Extent mapping) {
  ASSIGN_OR_RETURN(Fd pagemap, OpenFile(Cat("/proc/", pid, "/pagemap"), O_RDONLY));
  return ProcessMemory(pid, mapping, std::move(pagemap));
}

StatusOr<std::vector<Extent>> ProcessMemory::FindPrivate(Extent range) const {
  std::vector<Extent> found;
  std::vector<uint64_t> entries;
  for (uint64_t offset = range.offset; offset < range.end();) {
    entries.resize(std::min(kEntriesPerRead, (range.end() - offset) / kPageBytes));
    const std::span<char> bytes(reinterpret_cast<char*>(entries.data()),
                                entries.size() * sizeof(uint64_t));
    const uint64_t position = (mapping_.offset + offset) / kPageBytes * sizeof(uint64_t);
    RETURN_IF_ERROR(Annotate(ReadExactlyAt(pagemap_.get(), bytes, position), "read a page map"));
    for (const uint64_t entry : entries) {
      if ((entry & (kEntryPresent | kEntrySwapped)) != 0 && (entry & kEntryFile) == 0) {
        AppendExtent(found, {offset, kPageBytes});
      }
      offset += kPageBytes;
    }
  }
  return found;
}

Status ProcessMemory::Read(std::span<const Extent> extents, const PageSink& sink) const {
  std::vector<Extent> batch;
  uint64_t room = kBatchBytes;
  for (Extent rest : extents) {
    while (rest.size > 0) {
      const uint64_t size = std::min(rest.size, room);
      batch.push_back({rest.offset, size});
      rest = {rest.offset + size, rest.size - size};
      room -= size;
      if (room > 0) continue;
      RETURN_IF_ERROR(ReadBatch(batch, sink));
      batch.clear();
      room = kBatchBytes;
    }
  }
  return ReadBatch(batch, sink);
}

Status ProcessMemory::ReadBatch(std::span<const Extent> batch, const PageSink& sink) const {
  if (batch.empty()) return OkStatus();
  const auto buffer = std::make_unique_for_overwrite<char[]>(kBatchBytes);
  std::vector<iovec> remote;
  iovec local{buffer.get(), 0};
  for (const Extent& extent : batch) {
    remote.push_back({reinterpret_cast<void*>(mapping_.offset + extent.offset), extent.size});
    local.iov_len += extent.size;
  }
  const ssize_t got = process_vm_readv(pid_, &local, 1, remote.data(), remote.size(), 0);
  if (got != static_cast<ssize_t>(local.iov_len)) {
    return ErrnoError(got < 0 ? errno : EFAULT, "read a guest's memory");
  }
  const char* next = buffer.get();
  for (const Extent& extent : batch) {
    RETURN_IF_ERROR(sink(extent.offset, {next, extent.size}));
    next += extent.size;
  }
  return OkStatus();
}

}  // namespace snapvm::vmm
