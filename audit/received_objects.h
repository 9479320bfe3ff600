// The objects that a bundle's reader passes on, on their way into a store.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "audit/object_table.h"
#include "audit/ordered_jobs.h"
#include "snapvm/reader/bundle.pb.h"

namespace snapvm::audit {

// BUNDLE_INVALID, for what no sound reader passes on.
Status InvalidReport(std::string_view what);

// Hashes each object before it is stored, on several threads.
class ReceivedObjects {
 public:
  // As Store::Put. Several threads call it at once.
  using Put = std::function<Status(std::span<const storage::Object>)>;

  // `index` gets each object's id, with whether it is a page as the first value. `image` has the
  // ids of pages that are stored already, and that the importer may read.
  ReceivedObjects(ObjectTable& index, const ObjectTable& image, uint64_t max_objects, Put put)
      : index_(index), image_(image), max_objects_(max_objects), put_(std::move(put)) {}

  Status Add(const reader::BundleReport::Objects& objects, std::string contents);
  Status Finish();

 private:
  struct Batch {
    std::vector<storage::Object> objects;
    std::vector<std::shared_ptr<const std::string>> payloads;  // Which hold their contents.
  };

  Status AddOne(storage::Object object, const std::shared_ptr<const std::string>& payload);
  Status StartJob();
  Status Store(std::span<const storage::Object> objects) const;

  ObjectTable& index_;  // The second value is the number of the job that stores it, from 1.
  const ObjectTable& image_;
  const uint64_t max_objects_;
  const Put put_;
  Batch batch_;
  uint64_t batch_needs_jobs_ = 0;  // So many must have ended for its bases to be in the store.
  OrderedJobs<Status> jobs_{std::identity()};
};

}  // namespace snapvm::audit
