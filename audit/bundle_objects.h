// The objects in an untrusted bundle's file, by id or in order.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "audit/block.h"
#include "audit/frames.h"
#include "audit/object_table.h"
#include "storage/lru_cache.h"

namespace snapvm::audit {

// What is wrong with the file is a finding. The const methods are thread-safe.
class BundleObjects {
 public:
  using Visitor = std::function<Status(const storage::Object&)>;
  // Is told how far into the file the work has come, and ends it with an error.
  using OffsetProgress = std::function<Status(uint64_t offset)>;

  BundleObjects(int fd, uint64_t size_bytes, const IndexFiles& files);

  // Lists the objects of a kBlock or kObject frame, and decompresses nothing.
  Status Add(const Frame& frame);

  // For format 1, which does not say whose place an object takes. Once for each, after every Add.
  Status NotePrevious(const Hash& id, const Hash& previous);

  uint64_t count() const { return index_.size(); }
  bool Has(const Hash& id) const { return index_.Find(id).has_value(); }

  // Fails unless the bundle lists a page with this id.
  Status CheckHasPage(const Hash& id) const;

  // An object's content, checked against its id.
  StatusOr<std::string> Get(const Hash& id) const;

  // Checks every object against its id, on several threads.
  Status CheckAll(const OffsetProgress& progress) const;

  // In the file's order, on this thread. The ids are NOT checked.
  Status ForEach(const Visitor& visit, const OffsetProgress& progress) const;

 private:
  struct Place {
    uint64_t offset = 0;  // Of its frame.
    uint32_t slot = 0;
    uint16_t chain_length = 0;
    bool page = false;
  };
  struct Unpacked {
    std::vector<BlockEntry> entries;
    std::string body;
  };

  StatusOr<Place> Locate(const Hash& id) const;
  StatusOr<std::shared_ptr<const Unpacked>> Load(uint64_t offset) const;
  // Neither of these checks the id.
  StatusOr<std::string> Read(const Hash& id, const Place& place) const;
  StatusOr<std::string> ContentOf(const Unpacked& block, const Place& place) const;
  static StatusOr<Unpacked> Unpack(const Frame& frame);
  // Of the frames from `begin` up to `end`.
  Status Visit(uint64_t begin, uint64_t end,
               const std::function<Status(uint64_t offset, storage::Object)>& visit) const;

  const int fd_;
  const uint64_t size_bytes_;
  ObjectTable index_;     // Each object's Place.
  ObjectTable previous_;  // The offset of the object that NotePrevious named.
  // Offsets of frames that divide the objects into jobs, and the end of the last such frame.
  std::vector<uint64_t> job_offsets_;
  uint64_t end_offset_ = 0;
  uint64_t objects_in_job_ = 0;
  mutable storage::LruCache<uint64_t, Unpacked> blocks_;
  // The latest versions of pages that keep changing, so that their chains are not followed again.
  mutable storage::LruCache<Hash, std::string, Hash::Hash> versions_;
};

// A DAMAGED finding.
Status DamagedAt(uint64_t offset, std::string_view how);

}  // namespace snapvm::audit
