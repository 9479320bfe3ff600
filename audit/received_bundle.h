// A bundle as the jailed reader reports it to the daemon. A hostile bundle may have compromised
// that reader. So all that the daemon relies on is checked again here: the exporter's signature,
// every entry, the hash of every object, and every tree. A reader that lies can have a bundle
// refused, or have one imported that the holders of the keys on it could have made. It is trusted
// only for the count of intact pages, and for the file being well formed.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "audit/received_objects.h"
#include "audit/report_bundle.h"

namespace snapvm::audit {

struct ReceivedReport {
  reader::BundleReport message;
  std::string payload;
};

// Call its methods in the order in which they are declared. Each fails with BUNDLE_INVALID, or as
// the reader refused the bundle.
class ReceivedBundle {
 public:
  using Record = BundleRecords::Record;
  // Gives the next report that is neither progress nor a request for a file.
  using Source = std::function<StatusOr<ReceivedReport>()>;
  // As Store::Get.
  using Get = std::function<StatusOr<std::string>(const Hash&)>;

  // The file in `fd` is only hashed.
  ReceivedBundle(int fd, uint64_t size_bytes, const IndexFiles& files, Source source)
      : fd_(fd),
        size_bytes_(size_bytes),
        files_(files),
        source_(std::move(source)),
        index_(files),
        image_(files) {}

  // Takes in all but the objects. The result is intact, provided that the rest pass too.
  StatusOr<v1::Verification> Verify(const v1::Trust& trust, const Progress& progress);

  const BundleRecords& contents() const { return contents_; }
  Status ForEachEntry(const Record& record, const EntryVisitor& visit) const;

  // Lists the pages of `contents().image()`, if there is one. `get` reads them, so call it only for
  // a snapshot that the store has, and that the importer may read.
  Status ListImage(const Get& get, const Progress& progress);

  // Once only. `put` gets an object only after it has been hashed here.
  Status TakeObjects(ReceivedObjects::Put put);

  // Fails unless the entries refer to all those objects, and to no others but the image's pages,
  // which it reads.
  Status CheckTrees(const Get& get, const Progress& progress) const;

 private:
  Status Check(Verifier& verifier, const Progress& progress);
  StatusOr<ReceivedReport> Next();
  StatusOr<records::StoredEntry> NextEntry();
  // Returns the report with the counts of pages, which follows them.
  StatusOr<reader::BundleReport> TakeSnapshots();

  const int fd_;
  const uint64_t size_bytes_;
  const IndexFiles files_;
  const Source source_;
  BundleRecords contents_;
  std::vector<records::StoredEntry> entries_;  // Of all the records.
  uint64_t entry_bytes_ = 0;
  uint64_t left_out_pages_ = 0;
  ObjectTable index_;  // Whether each object is a page.
  ObjectTable image_;  // The pages that ListImage found.
};

}  // namespace snapvm::audit
