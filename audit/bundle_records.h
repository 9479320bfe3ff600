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

class BundleRecords {
 public:
  struct Record {
    std::string id;
    History history;
    uint64_t start = 0;  // Where its reader finds its first entry.
  };

  // As Verifier::CheckRecord, and within a bundle's limits.
  Status Add(Verifier& verifier, const RecordSource& source, uint64_t start,
             const EntryVisitor& visit);

  // Notes that a snapshot's objects are in the bundle. False if no entry covers it, or it was
  // noted.
  bool AddSnapshot(const std::string& id);

  // A finding if the exporter left out a snapshot that it should have included.
  Status CheckNoneLeftOut(const records::BundleHeader& header) const;

  // Lists the records in the verifier's result, with the bundle's head.
  Status List(const records::BundleHeader& header, Verifier& verifier) const;

  // Each fork before its parent.
  const std::vector<Record>& records() const { return records_; }
  // The hash of the Canonical form of each snapshot that an entry covers, by id.
  const std::map<std::string, Hash>& covered() const { return covered_; }
  // Those whose objects are in the bundle.
  const std::set<std::string>& present() const { return present_; }
  bool HasSnapshot(const std::string& id) const { return present_.contains(id); }

 private:
  std::vector<Record> records_;
  std::map<std::string, Hash> covered_;
  std::set<std::string> present_;
  uint64_t snapshots_ = 0;  // Counted in each entry that covers them.
  uint64_t session_bytes_ = 0;
};

}  // namespace snapvm::audit
