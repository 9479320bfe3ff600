#include "audit/received_bundle.h"

#include "audit/finding.h"
#include "audit/parse.h"
#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::audit {
namespace {

constexpr size_t kSnapshotIdBytes = 32;
// An object takes more than this in the file.
constexpr uint64_t kMinObjectFrameBytes = Hash::kBytes;

Status OutOfPlace() { return InvalidReport("a part that is out of place"); }

// A finding's own reason would say that the store is damaged.
Status AsRefusal(const Status& status) {
  const std::optional<v1::Finding> finding = FindingOf(status);
  return finding ? Error(v1::BUNDLE_INVALID, finding->message()) : status;
}

}  // namespace

StatusOr<v1::Verification> ReceivedBundle::Verify(const v1::Trust& trust,
                                                  const Progress& progress) {
  ASSIGN_OR_RETURN(Verifier verifier, Verifier::Create(trust));
  RETURN_IF_ERROR(AsRefusal(Check(verifier, progress)));
  return verifier.Finish(OkStatus());
}

Status ReceivedBundle::Check(Verifier& verifier, const Progress& progress) {
  ASSIGN_OR_RETURN(const ReceivedReport first, Next());
  if (!first.message.has_header()) return OutOfPlace();
  const std::optional<records::BundleHeader> header = ParseHeader(first.payload);
  if (!header) return InvalidReport("a malformed header");
  ASSIGN_OR_RETURN(const FrameReader file, FrameReader::Open(fd_, size_bytes_));
  (*verifier.result().mutable_bundle() = Describe(*header, file.format()))
      .set_size_bytes(size_bytes_);
  contents_.SetHeader(*header);
  verifier.SetSubject(header->session_id());

  const auto keep = [this](const SealedEntry& sealed) {
    entries_.push_back(sealed.stored);
    return OkStatus();
  };
  for (const records::BundleHeader::Record& listed : header->records()) {
    const auto read = [&](const std::function<Status(records::StoredEntry)>& take) -> Status {
      for (uint64_t i = 0; i < listed.entries(); ++i) {
        ASSIGN_OR_RETURN(records::StoredEntry stored, NextEntry());
        RETURN_IF_ERROR(take(std::move(stored)));
      }
      return OkStatus();
    };
    const RecordSource source{.id = listed.session_id(), .entries = listed.entries(), .read = read};
    RETURN_IF_ERROR(contents_.Add(verifier, source, entries_.size(), keep));
  }

  // The reader is walking the trees meanwhile. If it finds damage, it will say where.
  ASSIGN_OR_RETURN(const bool is_signed,
                   IsSignedFile(fd_, size_bytes_, header->signer(), [&](uint64_t done) {
                     return progress("Checking its signature", done, size_bytes_);
                   }));
  ASSIGN_OR_RETURN(const reader::BundleReport counts, TakeSnapshots());
  if (!is_signed) return ChangedBundle();
  if (!verifier.AcceptKey(header->signer())) {
    return InvalidReport("a file that lacks the right signature");
  }
  RETURN_IF_ERROR(contents_.CheckSnapshotsPresent());
  verifier.result().set_checked_pages(counts.intact_pages());
  left_out_pages_ = counts.left_out_pages();
  return contents_.List(left_out_pages_, verifier);
}

StatusOr<ReceivedReport> ReceivedBundle::Next() {
  ASSIGN_OR_RETURN(ReceivedReport report, source_());
  if (!report.message.has_refusal()) return report;
  const v1::ErrorReason reason = report.message.refusal().reason();
  const std::string message = Printable(report.message.refusal().message());
  if (reason == v1::BUNDLE_INVALID || reason == v1::BUNDLE_TOO_NEW ||
      reason == v1::LIMIT_EXCEEDED) {
    return Error(reason, message);
  }
  return absl::InternalError("the bundle's reader failed: " + message);
}

StatusOr<records::StoredEntry> ReceivedBundle::NextEntry() {
  std::string bytes;
  for (bool last = false; !last;) {
    ASSIGN_OR_RETURN(const ReceivedReport piece, Next());
    if (!piece.message.has_entry() || piece.payload.empty()) return OutOfPlace();
    entry_bytes_ += piece.payload.size();
    if (entry_bytes_ > std::min(size_bytes_, kMaxImportedEntryBytes)) {
      return InvalidReport("more entries than there can be");
    }
    bytes += piece.payload;
    last = piece.message.entry();
  }
  records::StoredEntry stored;
  if (!ParseBounded(bytes, stored)) return InvalidReport("a malformed entry");
  stored.DiscardUnknownFields();
  return stored;
}

StatusOr<reader::BundleReport> ReceivedBundle::TakeSnapshots() {
  while (true) {
    ASSIGN_OR_RETURN(const ReceivedReport report, Next());
    if (report.message.has_intact_pages()) return report.message;
    if (!report.message.has_snapshots()) return OutOfPlace();
    for (size_t at = 0; at < report.payload.size(); at += kSnapshotIdBytes) {
      if (!contents_.AddSnapshot(report.payload.substr(at, kSnapshotIdBytes))) {
        return InvalidReport("a snapshot that is in no entry, or comes twice");
      }
    }
  }
}

Status ReceivedBundle::ForEachEntry(const Record& record, const EntryVisitor& visit) const {
  for (uint64_t i = 0; i < record.history.head().sequence; ++i) {
    ASSIGN_OR_RETURN(const SealedEntry sealed, OpenEntry(entries_[record.start + i]));
    RETURN_IF_ERROR(visit(sealed));
  }
  return OkStatus();
}

Status ReceivedBundle::ListImage(const Get& get, const Progress& progress) {
  if (!contents_.image()) return OkStatus();
  const auto reach = [&](const Walker::Reached& object) {
    return object.page ? image_.Insert(object.id, {.first = 1})
                       : progress("Finding its image", 0, 0);
  };
  return Walker({get, reach}, files_).WalkImage(*contents_.image());
}

Status ReceivedBundle::TakeObjects(ReceivedObjects::Put put) {
  ReceivedObjects objects(index_, image_, size_bytes_ / kMinObjectFrameBytes, std::move(put));
  while (true) {
    ASSIGN_OR_RETURN(ReceivedReport report, Next());
    if (report.message.has_end()) return objects.Finish();
    if (!report.message.has_objects()) return OutOfPlace();
    RETURN_IF_ERROR(objects.Add(report.message.objects(), std::move(report.payload)));
  }
}

Status ReceivedBundle::CheckTrees(const Get& get, const Progress& progress) const {
  // What the store has from elsewhere does not count: it could be another's.
  uint64_t left_out = 0;
  const auto reach = [&](const Walker::Reached& object) -> Status {
    const std::optional<ObjectTable::Value> found = index_.Find(object.id);
    if (!found && object.page && image_.Find(object.id)) {
      ++left_out;
      // It may be damaged here, or still in a bucket.
      RETURN_IF_ERROR(
          Annotate(get(object.id).status(), "the bundle leaves out a page of its image"));
      return progress("Reading its image", 0, 0);
    } else if (!found || (object.page && found->first == 0)) {
      return InvalidReport("a tree that lacks a page");
    }
    return object.page ? OkStatus() : progress("Walking its trees", 0, 0);
  };
  const auto get_own = [&](const Hash& id) -> StatusOr<std::string> {
    RETURN_IF_ERROR(reach({id}));
    return get(id);
  };
  Walker walker({get_own, reach}, files_);
  const auto walk = [&](const SealedEntry& sealed) {
    return AsRefusal(walker.Walk(sealed.entry,
                                 [&](const std::string& id) { return contents_.HasSnapshot(id); }));
  };
  for (const Record& record : contents_.records()) RETURN_IF_ERROR(ForEachEntry(record, walk));
  if (left_out != left_out_pages_) return InvalidReport("a wrong count of the pages left out");
  if (walker.pages() + walker.nodes() - left_out == index_.size()) return OkStatus();
  return InvalidReport("pages that no entry stands on");
}

}  // namespace snapvm::audit
