// Writes bundles, and reads untrusted ones. See audit/README.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "audit/block_writer.h"
#include "audit/bundle_objects.h"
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
  ObjectReader objects;
  // To be left out: what ImageOf gives for the last record, if that snapshot is still there.
  std::optional<records::Snapshot> image;
};

// Fails with a finding rather than sign a bundle that would not verify.
StatusOr<v1::Bundle> WriteBundle(const BundleSource& source, const Signer& signer,
                                 const std::string& scratch_directory,
                                 const std::function<Status(std::string_view)>& sink);

// Fills in every field but the head, the size and what is left out.
v1::Bundle Describe(const records::BundleHeader& header, uint32_t format);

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
        objects_(fd, size_bytes, files) {}

  // Checks every byte. Call the other methods only after this, or the next, has found no fault.
  StatusOr<v1::Verification> Verify(const v1::Trust& trust, const Progress& progress);

  // The same on one thread, less two checks that an importing daemon must make for itself anyway:
  // IsSignedFile, and the ids of the objects that walking the trees does not read.
  // LIMIT_EXCEEDED as soon as its entries have taken more than `max_entry_bytes`.
  StatusOr<v1::Verification> VerifyStructure(const v1::Trust& trust, const Progress& progress,
                                             uint64_t max_entry_bytes);

  const BundleRecords& contents() const { return contents_; }

  Status ForEachEntry(const Record& record, const EntryVisitor& visit) const;
  const BundleObjects& objects() const { return objects_; }

 private:
  Status Check(FrameReader& frames, Verifier& verifier, const Progress& progress);
  Status CheckRecords(FrameReader& frames, const records::BundleHeader& header, Verifier& verifier,
                      const Progress& progress);
  // Reads up to the end frame, and that too.
  Status IndexObjects(FrameReader& frames, const Progress& progress);
  Status CheckHashes(const std::string& signer, const Progress& progress) const;
  // Returns how many pages of its image are left out.
  StatusOr<uint64_t> CheckTrees(bool note_previous, Verifier& verifier, const Progress& progress);

  const int fd_;
  const uint64_t size_bytes_;
  const IndexFiles files_;
  const Observer observer_;
  bool structure_only_ = false;
  uint64_t max_entry_bytes_ = kMaxBundleBytes;
  BundleRecords contents_;
  BundleObjects objects_;
};

}  // namespace snapvm::audit
