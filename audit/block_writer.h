// Reads, compresses and writes a bundle's objects, on several threads.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "audit/frames.h"
#include "audit/object_table.h"
#include "audit/ordered_jobs.h"

namespace snapvm::audit {

// As Store::Get and Store::GetPages. Several threads call them at once.
struct ObjectReader {
  std::function<StatusOr<std::string>(const Hash&)> get;
  std::function<Status(std::span<const Hash> ids, std::span<char> pages)> get_pages;
};

// It makes every block and delta from checked content, and never copies what a store holds: a
// store's runs and deltas mix the pages of all its sessions.
class BlockWriter {
 public:
  struct Object {
    Hash id;
    bool page = false;
    Hash previous;  // The object whose place it takes, if any. It need not be in the bundle.
    // The entry that names it, for a finding. The id must outlive the writer.
    std::string_view record_id;
    uint64_t sequence = 0;
  };

  BlockWriter(const ObjectReader& objects, IndexFiles files, FrameWriter& frames);

  bool Has(const Hash& id) const { return chain_lengths_.Find(id).has_value(); }

  // Each object once. It is read later, so an error may concern an earlier one.
  Status Add(const Object& object);

  Status Finish();

 private:
  struct Planned : Object {
    bool may_be_delta = false;
  };
  using Blocks = StatusOr<std::vector<std::string>>;

  Status StartJob(std::vector<Planned>& objects);
  Blocks Pack(std::span<const Planned> objects) const;
  StatusOr<std::string> Read(const Object& object) const;

  const ObjectReader& objects_;
  ObjectTable chain_lengths_;  // Of each object, if every possible delta is made.
  // Nodes, and pages. They are kept apart so that walking a tree decompresses no page.
  std::array<std::vector<Planned>, 2> waiting_;
  OrderedJobs<Blocks> jobs_;
};

}  // namespace snapvm::audit
