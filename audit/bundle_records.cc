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

const records::Snapshot* ImageOf(const records::Entry& first) {
  const v1::Session& session = first.session().info();
  if (!session.origin().session_id().empty()) return nullptr;
  for (const records::Snapshot& snapshot : first.snapshots()) {
    const v1::Snapshot& info = snapshot.info();
    if (info.id() == session.head_snapshot() && info.session_id() != session.id()) return &snapshot;
  }
  return nullptr;
}

records::BundleHeader::Image NameImage(const records::Snapshot& image) {
  records::BundleHeader::Image name;
  name.set_snapshot_id(image.info().id());
  name.set_memory_root(image.memory().root());
  name.set_disk_root(image.disk().root());
  return name;
}

v1::Bundle::LeftOut DescribeImage(const records::Snapshot& image, uint64_t left_out_pages) {
  v1::Bundle::LeftOut left_out;
  left_out.set_image(Printable(image.info().image(), 128));
  left_out.set_snapshot(image.info().id());
  left_out.set_pages(left_out_pages);
  return left_out;
}

Status BundleRecords::Add(Verifier& verifier, const RecordSource& source, uint64_t start,
                          const EntryVisitor& visit) {
  bool began_from_image = false;
  const auto note = [&](const SealedEntry& sealed) -> Status {
    const records::Snapshot* image = sealed.head.sequence == 1 ? ImageOf(sealed.entry) : nullptr;
    if (image != nullptr && Canonical(NameImage(*image)) == Canonical(header_.left_out())) {
      image_ = *image;
      began_from_image = true;
    }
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
  records_.push_back({source.id, std::move(history), start, began_from_image});
  return OkStatus();
}

bool BundleRecords::AddSnapshot(const std::string& id) {
  return covered_.contains(id) && present_.insert(id).second;
}

// An exporter answers for the snapshots of the records that it wrote itself. Those of ancestors,
// which come after the subject, may have been removed after the fork.
Status BundleRecords::CheckSnapshotsPresent() const {
  for (const Record& record : records_) {
    if (record.history.signer() == header_.signer()) {
      RETURN_IF_ERROR(
          record.history.CheckOwnSnapshots([&](const std::string& id) { return HasSnapshot(id); }));
    }
    if (record.id == header_.session_id()) break;
  }
  return header_.has_left_out() ? CheckImage() : OkStatus();
}

// Only records that the exported session's head vouches for count. Or an exporter could add one
// that "began" from a copy of that session's own work.
Status BundleRecords::CheckImage() const {
  std::string id = header_.session_id();
  for (const Record& record : records_) {
    if (record.id != id) continue;
    if (record.began_from_image && HasSnapshot(header_.left_out().snapshot_id())) return OkStatus();
    if (record.history.parent_head().sequence == 0) break;
    id = record.history.parent_id();
  }
  return FindingError(
      v1::Finding::DROPPED,
      Cat("the bundle leaves out snapshot ", Quoted(header_.left_out().snapshot_id()),
          ", which is not the image that its session began from"));
}

Status BundleRecords::List(uint64_t left_out_pages, Verifier& verifier) const {
  if (image_) {
    *verifier.result().mutable_bundle()->mutable_left_out() =
        DescribeImage(*image_, left_out_pages);
  }
  for (const Record& record : records_) {
    if (record.id == header_.session_id()) {
      verifier.result().mutable_bundle()->set_head(record.history.head().ToString());
    }
    RETURN_IF_ERROR(verifier.AddRecord(record.id, record.history,
                                       [&](const std::string& id) { return HasSnapshot(id); }));
  }
  return OkStatus();
}

}  // namespace snapvm::audit
