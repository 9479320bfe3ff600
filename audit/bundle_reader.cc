#include <atomic>

#include "audit/bundle.h"
#include "audit/finding.h"
#include "audit/parse.h"
#include "base/text.h"
#include "base/thread.h"

namespace snapvm::audit {
namespace {

using v1::Finding;

StatusOr<records::BundleHeader> ReadHeader(FrameReader& frames) {
  ASSIGN_OR_RETURN(const Frame frame, frames.Next());
  std::optional<records::BundleHeader> header;
  if (frame.type == FrameType::kHeader) header = ParseHeader(frame.payload);
  if (!header) return DamagedAt(frame.offset, "its header is malformed");
  return *std::move(header);
}

// Passes on up to `count` entries, and fewer if something else comes first.
Status ReadEntries(FrameReader& frames, uint64_t count,
                   const std::function<Status(records::StoredEntry)>& take) {
  for (uint64_t i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(const Frame frame, frames.Next());
    if (frame.type != FrameType::kEntry) break;
    records::StoredEntry stored;
    if (!ParseBounded(frame.payload, stored)) {
      return FindingError(Finding::CHANGED, "it cannot be read");
    }
    RETURN_IF_ERROR(take(std::move(stored)));
  }
  return OkStatus();
}

}  // namespace

StatusOr<v1::Verification> BundleReader::Verify(const v1::Trust& trust, const Progress& progress) {
  ASSIGN_OR_RETURN(Verifier verifier, Verifier::Create(trust));
  ASSIGN_OR_RETURN(FrameReader frames, FrameReader::Open(fd_, size_bytes_));
  return verifier.Finish(Check(frames, verifier, progress));
}

StatusOr<v1::Verification> BundleReader::VerifyStructure(const v1::Trust& trust,
                                                         const Progress& progress,
                                                         uint64_t max_entry_bytes) {
  structure_only_ = true;
  max_entry_bytes_ = max_entry_bytes;
  return Verify(trust, progress);
}

Status BundleReader::Check(FrameReader& frames, Verifier& verifier, const Progress& progress) {
  ASSIGN_OR_RETURN(const records::BundleHeader header, ReadHeader(frames));
  v1::Bundle& bundle = *verifier.result().mutable_bundle() = Describe(header, frames.format());
  bundle.set_size_bytes(size_bytes_);
  verifier.SetSubject(header.session_id());
  contents_.SetHeader(header);
  if (observer_.header) observer_.header(header);
  RETURN_IF_ERROR(CheckRecords(frames, header, verifier, progress));
  RETURN_IF_ERROR(IndexObjects(frames, progress));
  if (frames.offset() != size_bytes_) return DamagedAt(frames.offset(), "more follows its end");
  if (!structure_only_) RETURN_IF_ERROR(CheckHashes(header.signer(), progress));
  if (!verifier.AcceptKey(header.signer())) {
    return FindingError(Finding::UNTRUSTED_KEY,
                        Cat("the bundle is signed with the key ", bundle.key(),
                            ", which is not among those given"));
  }
  RETURN_IF_ERROR(contents_.CheckSnapshotsPresent());
  ASSIGN_OR_RETURN(const uint64_t left_out_pages,
                   CheckTrees(structure_only_ && frames.format() == 1, verifier, progress));
  return contents_.List(left_out_pages, verifier);
}

Status BundleReader::CheckRecords(FrameReader& frames, const records::BundleHeader& header,
                                  Verifier& verifier, const Progress& progress) {
  const uint64_t start = frames.offset();
  const auto note = [&](const SealedEntry& sealed) -> Status {
    if (frames.offset() - start > max_entry_bytes_) return TooLarge("entries", max_entry_bytes_);
    if (observer_.entry) observer_.entry(sealed);
    return progress("Checking", frames.offset(), size_bytes_);
  };
  for (const records::BundleHeader::Record& listed : header.records()) {
    const RecordSource source{
        .id = listed.session_id(), .entries = listed.entries(), .read = [&](const auto& take) {
          return ReadEntries(frames, listed.entries(), take);
        }};
    RETURN_IF_ERROR(contents_.Add(verifier, source, frames.offset(), note));
  }
  return OkStatus();
}

Status BundleReader::IndexObjects(FrameReader& frames, const Progress& progress) {
  const FrameType objects = frames.format() == 1 ? FrameType::kObject : FrameType::kBlock;
  while (true) {
    ASSIGN_OR_RETURN(const Frame frame, frames.Next());
    if (frame.type == FrameType::kEnd) return OkStatus();
    if (frame.type == FrameType::kSnapshot) {
      if (!contents_.AddSnapshot(std::string(frame.payload))) {
        return DamagedAt(frame.offset, "a snapshot there is in no entry, or comes twice");
      }
      continue;
    }
    if (frame.type != objects) return DamagedAt(frame.offset, "a part is out of place");
    RETURN_IF_ERROR(objects_.Add(frame));
    RETURN_IF_ERROR(progress("Listing its pages", frames.offset(), size_bytes_));
  }
}

// The objects come first, since a finding about one of them says where the damage is.
Status BundleReader::CheckHashes(const std::string& signer, const Progress& progress) const {
  std::atomic<bool> wanted = true;
  auto signature = Async([&] {
    return IsSignedFile(fd_, size_bytes_, signer,
                        [&](uint64_t) { return wanted ? OkStatus() : absl::CancelledError(); });
  });
  const Status objects =
      objects_.CheckAll([&](uint64_t done) { return progress("Checking", done, size_bytes_); });
  wanted = objects.ok();
  RETURN_IF_ERROR(objects);
  ASSIGN_OR_RETURN(const bool is_signed, signature.get());
  return is_signed ? OkStatus() : ChangedBundle();
}

StatusOr<uint64_t> BundleReader::CheckTrees(bool note_previous, Verifier& verifier,
                                            const Progress& progress) {
  const auto get = [&](const Hash& id) -> StatusOr<std::string> {
    RETURN_IF_ERROR(progress("Walking its trees", 0, 0));
    return objects_.Get(id);
  };
  uint64_t left_out = 0;
  const auto reach = [&](const Walker::Reached& object) -> Status {
    if (object.in_image && object.page && !objects_.Has(object.id)) {
      ++left_out;
      return OkStatus();
    }
    if (object.page) RETURN_IF_ERROR(objects_.CheckHasPage(object.id));
    return objects_.Has(object.previous) ? objects_.NotePrevious(object.id, object.previous)
                                         : OkStatus();
  };
  Walker walker({get, reach, note_previous}, files_);
  if (contents_.image()) RETURN_IF_ERROR(walker.WalkImage(*contents_.image()));
  for (const Record& record : contents_.records()) {
    RETURN_IF_ERROR(ForEachEntry(record, [&](const SealedEntry& sealed) {
      const Status status = walker.Walk(
          sealed.entry, [&](const std::string& id) { return contents_.HasSnapshot(id); });
      return LocateFinding(status, record.id, record.history.name(), sealed.head.sequence);
    }));
  }
  if (walker.pages() + walker.nodes() - left_out != objects_.count()) {
    return FindingError(Finding::DAMAGED, "the bundle holds pages that no entry stands on");
  }
  verifier.result().set_checked_pages(walker.pages() - left_out);
  return left_out;
}

Status BundleReader::ForEachEntry(const Record& record, const EntryVisitor& visit) const {
  FrameReader frames(fd_, size_bytes_, record.start, /*read_ahead=*/64 * kKiB);
  return ReadEntries(frames, record.history.head().sequence,
                     [&](records::StoredEntry stored) -> Status {
                       ASSIGN_OR_RETURN(const SealedEntry sealed, OpenEntry(std::move(stored)));
                       return visit(sealed);
                     });
}

}  // namespace snapvm::audit
