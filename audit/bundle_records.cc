#include "audit/bundle_records.h"

#include <algorithm>

#include "audit/finding.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"

namespace snapvm::audit {
namespace {

// What the sessions' descriptions may take in memory, together.
constexpr uint64_t kMaxSessionBytes = 512 * kMiB;

}  // namespace

std::optional<records::BundleHeader> ParseHeader(std::string_view bytes) {
  records::BundleHeader header;
  const auto well_formed = [](const records::BundleHeader::Record& record) {
    return IsId(record.session_id()) && record.entries() > 0;
  };
  const auto is_subject = [&](const records::BundleHeader::Record& record) {
    return record.session_id() == header.session_id();
  };
  if (!header.ParseFromString(std::string(bytes)) || header.records_size() > kMaxBundleSessions ||
      header.signer().size() != kKeyBytes ||
      !std::all_of(header.records().begin(), header.records().end(), well_formed) ||
      std::none_of(header.records().begin(), header.records().end(), is_subject) ||
      !HasSaneTimes(header)) {
    return std::nullopt;
  }
  return header;
}

Status TooLarge(std::string_view what, uint64_t limit_bytes) {
  return Error(v1::LIMIT_EXCEEDED,
               Cat("its ", what, " take more than the limit of ", FormatSize(limit_bytes),
                   "; export the session without its forks"));
}

Status BundleRecords::Add(Verifier& verifier, const RecordSource& source, uint64_t start,
                          const EntryVisitor& visit) {
  const auto note = [&](const SealedEntry& sealed) -> Status {
    snapshots_ += sealed.entry.snapshots_size();
    if (snapshots_ > kMaxBundleSnapshots) {
      return Error(v1::LIMIT_EXCEEDED, Cat("the bundle has more than the limit of ",
                                           kMaxBundleSnapshots, " snapshots"));
    }
    for (const records::Snapshot& snapshot : sealed.entry.snapshots()) {
      const Hash content = Hash::Of(Canonical(snapshot));
      if (covered_.try_emplace(snapshot.info().id(), content).first->second != content) {
        return FindingError(
            v1::Finding::DAMAGED,
            Cat("another record says otherwise of its snapshot ", Quoted(snapshot.info().id())));
      }
    }
    return visit(sealed);
  };
  ASSIGN_OR_RETURN(History history, verifier.CheckRecord(source, note));
  session_bytes_ += history.SessionBytes();
  if (session_bytes_ > kMaxSessionBytes) return TooLarge("sessions", kMaxSessionBytes);
  records_.push_back({source.id, std::move(history), start});
  return OkStatus();
}

bool BundleRecords::AddSnapshot(const std::string& id) {
  return covered_.contains(id) && present_.insert(id).second;
}

// An exporter answers for the snapshots of the records that it wrote itself. Those of ancestors,
// which come after the subject, may have been removed after the fork.
Status BundleRecords::CheckNoneLeftOut(const records::BundleHeader& header) const {
  for (const Record& record : records_) {
    if (record.history.signer() == header.signer()) {
      RETURN_IF_ERROR(
          record.history.CheckOwnSnapshots([&](const std::string& id) { return HasSnapshot(id); }));
    }
    if (record.id == header.session_id()) break;
  }
  return OkStatus();
}

Status BundleRecords::List(const records::BundleHeader& header, Verifier& verifier) const {
  for (const Record& record : records_) {
    if (record.id == header.session_id()) {
      verifier.result().mutable_bundle()->set_head(record.history.head().ToString());
    }
    RETURN_IF_ERROR(verifier.AddRecord(record.id, record.history,
                                       [&](const std::string& id) { return HasSnapshot(id); }));
  }
  return OkStatus();
}

}  // namespace snapvm::audit
