#include "audit/bundle.h"
#include "audit/finding.h"
#include "audit/parse.h"
#include "base/text.h"

namespace snapvm::audit {
namespace {

using v1::Finding;

Status DamagedAt(uint64_t offset, std::string_view how) {
  return FindingError(Finding::DAMAGED, Cat("the bundle is damaged at byte ", offset, ": ", how));
}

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

Hash IdOf(const Frame& object) { return Hash::FromBytes(object.payload.substr(0, Hash::kBytes)); }

// Never more than a page, whatever the frame claims to unpack to.
StatusOr<std::string> ContentOf(const Frame& object) {
  StatusOr<std::string> content =
      storage::DecodeObject(IdOf(object), object.payload.substr(Hash::kBytes));
  if (content.ok()) return content;
  return DamagedAt(object.offset, "a page there does not match its hash");
}

}  // namespace

StatusOr<v1::Verification> BundleReader::Verify(const v1::Trust& trust, const Progress& progress,
                                                uint64_t max_entry_bytes) {
  max_entry_bytes_ = max_entry_bytes;
  ASSIGN_OR_RETURN(Verifier verifier, Verifier::Create(trust));
  ASSIGN_OR_RETURN(FrameReader frames, FrameReader::Open(fd_, size_bytes_));
  return verifier.Finish(Check(frames, verifier, progress));
}

Status BundleReader::Check(FrameReader& frames, Verifier& verifier, const Progress& progress) {
  ASSIGN_OR_RETURN(const records::BundleHeader header, ReadHeader(frames));
  v1::Bundle& bundle = *verifier.result().mutable_bundle() = Describe(header);
  bundle.set_size_bytes(size_bytes_);
  verifier.SetSubject(header.session_id());
  if (observer_.header) observer_.header(header);
  RETURN_IF_ERROR(CheckRecords(frames, header, verifier, progress));
  objects_offset_ = frames.offset();
  ASSIGN_OR_RETURN(const Frame end, IndexObjects(frames, progress));

  const Hash hash = frames.FinishHash();
  if (!end.payload.starts_with(hash.bytes()) ||
      !IsSigned(header.signer(), Purpose::kBundle, hash, end.payload.substr(Hash::kBytes))) {
    return FindingError(Finding::CHANGED,
                        "the bundle was changed: its signature does not match it");
  }
  if (frames.offset() != size_bytes_) return DamagedAt(frames.offset(), "more follows its end");
  if (!verifier.AcceptKey(header.signer())) {
    return FindingError(Finding::UNTRUSTED_KEY,
                        Cat("the bundle is signed with the key ", bundle.key(),
                            ", which is not among those given"));
  }
  RETURN_IF_ERROR(contents_.CheckNoneLeftOut(header));
  RETURN_IF_ERROR(CheckTrees(verifier, progress));
  return contents_.List(header, verifier);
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

StatusOr<Frame> BundleReader::IndexObjects(FrameReader& frames, const Progress& progress) {
  while (true) {
    ASSIGN_OR_RETURN(const Frame frame, frames.Next());
    if (frame.type == FrameType::kEnd) return frame;
    if (frame.type == FrameType::kSnapshot) {
      if (!contents_.AddSnapshot(std::string(frame.payload))) {
        return DamagedAt(frame.offset, "a snapshot there is in no entry, or comes twice");
      }
      continue;
    }
    if (frame.type != FrameType::kObject) return DamagedAt(frame.offset, "a part is out of place");
    ASSIGN_OR_RETURN(const std::string content, ContentOf(frame));
    if (index_.Find(IdOf(frame))) return DamagedAt(frame.offset, "a page comes twice");
    RETURN_IF_ERROR(index_.Insert(IdOf(frame), {frame.offset, content.size() == kPageBytes}));
    RETURN_IF_ERROR(progress("Checking", frames.offset(), size_bytes_));
  }
}

Status BundleReader::CheckTrees(Verifier& verifier, const Progress& progress) {
  const auto get = [&](const Hash& id) -> StatusOr<std::string> {
    RETURN_IF_ERROR(progress("Walking its trees", 0, 0));
    ASSIGN_OR_RETURN(const ObjectTable::Value place, Locate(id));
    FrameReader frames(fd_, size_bytes_, place.first, /*read_ahead=*/kKiB);
    ASSIGN_OR_RETURN(const Frame frame, frames.Next());
    if (frame.type != FrameType::kObject || IdOf(frame) != id) {
      return DamagedAt(frame.offset, "it changed while it was read");
    }
    return ContentOf(frame);
  };
  const auto reach = [&](const Hash& id, bool page) -> Status {
    ASSIGN_OR_RETURN(const ObjectTable::Value place, Locate(id));
    return page && place.second == 0 ? CheckIsPage(id, get(id)) : OkStatus();
  };
  Walker walker({get, reach}, files_);
  for (const Record& record : contents_.records()) {
    RETURN_IF_ERROR(ForEachEntry(record, [&](const SealedEntry& sealed) {
      const Status status = walker.Walk(
          sealed.entry, [&](const std::string& id) { return contents_.HasSnapshot(id); });
      return LocateFinding(status, record.id, record.history.name(), sealed.head.sequence);
    }));
  }
  if (walker.pages() + walker.nodes() != index_.size()) {
    return FindingError(Finding::DAMAGED, "the bundle holds pages that no entry stands on");
  }
  verifier.result().set_checked_pages(walker.pages());
  return OkStatus();
}

StatusOr<ObjectTable::Value> BundleReader::Locate(const Hash& id) const {
  if (const std::optional<ObjectTable::Value> place = index_.Find(id)) return *place;
  return FindingError(Finding::DAMAGED, Cat("the bundle lacks its page ", Hex(id.bytes())));
}

Status BundleReader::ForEachEntry(const Record& record, const EntryVisitor& visit) const {
  FrameReader frames(fd_, size_bytes_, record.start, /*read_ahead=*/64 * kKiB);
  return ReadEntries(frames, record.history.head().sequence,
                     [&](records::StoredEntry stored) -> Status {
                       ASSIGN_OR_RETURN(const SealedEntry sealed, OpenEntry(std::move(stored)));
                       return visit(sealed);
                     });
}

Status BundleReader::ForEachObject(
    const std::function<Status(const Hash&, std::string content)>& visit,
    const Progress& progress) const {
  FrameReader frames(fd_, size_bytes_, objects_offset_);
  while (true) {
    ASSIGN_OR_RETURN(const Frame frame, frames.Next());
    if (frame.type == FrameType::kEnd) return OkStatus();
    if (frame.type != FrameType::kObject) continue;
    ASSIGN_OR_RETURN(std::string content, ContentOf(frame));
    RETURN_IF_ERROR(visit(IdOf(frame), std::move(content)));
    RETURN_IF_ERROR(progress("Storing", frames.offset(), size_bytes_));
  }
}

}  // namespace snapvm::audit
