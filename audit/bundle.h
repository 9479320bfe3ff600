// Writes bundles, and reads untrusted ones. See audit/README.md.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "audit/bundle_records.h"
#include "audit/frames.h"
#include "audit/object_table.h"
#include "audit/verifier.h"
#include "audit/walker.h"

namespace snapvm::audit {

// Reports progress. Returning an error cancels the work.
using Progress = std::function<Status(std::string_view stage, uint64_t done, uint64_t total)>;

// What a bundle is made from.
struct BundleSource {
  std::string session_id;             // The one that is exported.
  std::vector<RecordSource> records;  // Each fork before its parent. Each is read twice.
  std::function<StatusOr<bool>(const std::string&)> has_snapshot;
  std::function<StatusOr<std::string>(const Hash&)> get_object;
};

// Fails with a finding rather than sign a bundle that would not verify.
StatusOr<v1::Bundle> WriteBundle(const BundleSource& source, const Signer& signer,
                                 const std::string& scratch_directory,
                                 const std::function<Status(std::string_view)>& sink);

// Fills in every field but the head and the size.
v1::Bundle Describe(const records::BundleHeader& header);

// A bundle in a regular file, which must stay open and unchanged.
class BundleReader {
 public:
  using Record = BundleRecords::Record;

  // Called with the header and with each entry, once it is verified. Either may be empty.
  struct Observer {
    std::function<void(const records::BundleHeader&)> header;
    std::function<void(const SealedEntry&)> entry;
  };

  BundleReader(int fd, uint64_t size_bytes, const IndexFiles& files, Observer observer = {})
      : fd_(fd),
        size_bytes_(size_bytes),
        files_(files),
        observer_(std::move(observer)),
        index_(files) {}

  // Checks every byte. Call the other methods only after this has found the bundle intact.
  // LIMIT_EXCEEDED as soon as its entries have taken more than `max_entry_bytes`.
  StatusOr<v1::Verification> Verify(const v1::Trust& trust, const Progress& progress,
                                    uint64_t max_entry_bytes = kMaxBundleBytes);

  const BundleRecords& contents() const { return contents_; }

  Status ForEachEntry(const Record& record, const EntryVisitor& visit) const;
  Status ForEachObject(const std::function<Status(const Hash&, std::string content)>& visit,
                       const Progress& progress) const;

 private:
  Status Check(FrameReader& frames, Verifier& verifier, const Progress& progress);
  Status CheckRecords(FrameReader& frames, const records::BundleHeader& header, Verifier& verifier,
                      const Progress& progress);
  // Returns the end frame.
  StatusOr<Frame> IndexObjects(FrameReader& frames, const Progress& progress);
  Status CheckTrees(Verifier& verifier, const Progress& progress);
  StatusOr<ObjectTable::Value> Locate(const Hash& id) const;

  const int fd_;
  const uint64_t size_bytes_;
  const IndexFiles files_;
  const Observer observer_;
  uint64_t max_entry_bytes_ = 0;
  BundleRecords contents_;
  uint64_t objects_offset_ = 0;
  ObjectTable index_;  // Each object's offset, and whether it is a page.
};

}  // namespace snapvm::audit
