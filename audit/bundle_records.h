// The records of one bundle, and the checks on them that do not depend on how they were read.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "audit/verifier.h"

namespace snapvm::audit {

inline constexpr int kMaxBundleSessions = 10'000;
inline constexpr uint64_t kMaxBundleSnapshots = 1'000'000;

// Nothing if it is malformed.
std::optional<records::BundleHeader> ParseHeader(std::string_view bytes);

// LIMIT_EXCEEDED for a bundle's entries, sessions or the like.
Status TooLarge(std::string_view what, uint64_t limit_bytes);

// The snapshot that a session began from, given its first entry. Null for a fork, or if that
// snapshot is the session's own.
const records::Snapshot* ImageOf(const records::Entry& first);

// How a header names it, and how the API does.
records::BundleHeader::Image NameImage(const records::Snapshot& image);
v1::Bundle::LeftOut DescribeImage(const records::Snapshot& image, uint64_t left_out_pages);

class BundleRecords {
 public:
  struct Record {
    std::string id;
    History history;
    uint64_t start = 0;             // Where its reader finds its first entry.
    bool began_from_image = false;  // From the snapshot that the header leaves out.
  };

  // Before any record is added.
  void SetHeader(const records::BundleHeader& header) { header_ = header; }

  // As Verifier::CheckRecord, and within a bundle's limits.
  Status Add(Verifier& verifier, const RecordSource& source, uint64_t start,
             const EntryVisitor& visit);

  // Notes that a snapshot's objects are in the bundle. False if no entry covers it, or it was
  // noted.
  bool AddSnapshot(const std::string& id);

  // A finding if the exporter left out a snapshot that it should have included, or says that it
  // leaves out an image that the exported session did not begin from.
  Status CheckSnapshotsPresent() const;

  // Lists the records in the verifier's result, with the bundle's head and what it leaves out.
  Status List(uint64_t left_out_pages, Verifier& verifier) const;

  // The snapshot whose pages the bundle need not have, once CheckSnapshotsPresent has passed.
  const std::optional<records::Snapshot>& image() const { return image_; }

  // Each fork before its parent.
  const std::vector<Record>& records() const { return records_; }
  // The hash of the Canonical form of each snapshot that an entry covers, by id.
  const std::map<std::string, Hash>& covered() const { return covered_; }
  // Those whose objects are in the bundle.
  const std::set<std::string>& present() const { return present_; }
  bool HasSnapshot(const std::string& id) const { return present_.contains(id); }

 private:
  Status CheckImage() const;

  records::BundleHeader header_;
  std::optional<records::Snapshot> image_;
  std::vector<Record> records_;
  std::map<std::string, Hash> covered_;
  std::set<std::string> present_;
  uint64_t snapshots_ = 0;  // Counted in each entry that covers them.
  uint64_t session_bytes_ = 0;
};

}  // namespace snapvm::audit
