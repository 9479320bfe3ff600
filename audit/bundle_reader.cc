#include <algorithm>

#include "audit/bundle.h"
#include "audit/finding.h"
#include "audit/parse.h"
#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::audit {
namespace {

using v1::Finding;

// What the sessions' descriptions may take in memory, together.
constexpr uint64_t kMaxSessionBytes = 512 * kMiB;

Status Oversized(std::string_view what, uint64_t limit) {
  return Error(v1::LIMIT_EXCEEDED,
               Cat("its ", what, " take more than the limit of ", FormatSize(limit),
                   "; export the session without its forks"));
}

Status DamagedAt(uint64_t offset, std::string_view how) {
  return Found(Finding::DAMAGED, Cat("the bundle is damaged at byte ", offset, ": ", how));
}

StatusOr<records::BundleHeader> ReadHeader(FrameReader& frames) {
  ASSIGN_OR_RETURN(const Frame frame, frames.Next());
  records::BundleHeader header;
  const auto well_formed = [](const records::BundleHeader::Record& record) {
    return IsId(record.session_id()) && record.entries() > 0;
  };
  const auto is_subject = [&](const records::BundleHeader::Record& record) {
    return record.session_id() == header.session_id();
  };
  if (frame.type != FrameType::kHeader || !header.ParseFromString(std::string(frame.payload)) ||
      header.records_size() > kMaxBundleSessions || header.signer().size() != kKeyBytes ||
      !std::all_of(header.records().begin(), header.records().end(), well_formed) ||
      std::none_of(header.records().begin(), header.records().end(), is_subject) ||
      !HasSaneTimes(header)) {
    return DamagedAt(frame.offset, "its header is malformed");
  }
  return header;
}

// Passes on up to `count` entries, and fewer if something else comes first.
Status ReadEntries(FrameReader& frames, uint64_t count,
                   const std::function<Status(records::StoredEntry)>& take) {
  for (uint64_t i = 0; i < count; ++i) {
    ASSIGN_OR_RETURN(const Frame frame, frames.Next());
    if (frame.type != FrameType::kEntry) break;
    records::StoredEntry stored;
    if (!ParseBounded(frame.payload, stored)) {
      return Found(Finding::CHANGED, "it cannot be read");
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
  return verifier.Conclude(Check(frames, verifier, progress));
}

Status BundleReader::Check(FrameReader& frames, Verifier& verifier, const Progress& progress) {
  ASSIGN_OR_RETURN(const records::BundleHeader header, ReadHeader(frames));
  v1::Bundle& bundle = *verifier.result().mutable_bundle() = Describe(header);
  bundle.set_size_bytes(size_bytes_);
  verifier.SetSubject(header.session_id());
  RETURN_IF_ERROR(CheckRecords(frames, header, verifier, progress));
  objects_offset_ = frames.offset();
  ASSIGN_OR_RETURN(const Frame end, IndexObjects(frames, progress));

  const Hash hash = frames.FinishHash();
  if (!end.payload.starts_with(hash.bytes()) ||
      !IsSigned(header.signer(), Purpose::kBundle, hash, end.payload.substr(Hash::kBytes))) {
    return Found(Finding::CHANGED, "the bundle was changed: its signature does not match it");
  }
  if (frames.offset() != size_bytes_) return DamagedAt(frames.offset(), "more follows its end");
  if (!verifier.AcceptKey(header.signer())) {
    return Found(Finding::UNTRUSTED_KEY, Cat("the bundle is signed with the key ", bundle.key(),
                                             ", which is not among those given"));
  }
  RETURN_IF_ERROR(CheckNoneLeftOut(header));
  RETURN_IF_ERROR(CheckTrees(verifier, progress));
  for (const Record& record : records_) {
    if (record.id == header.session_id()) bundle.set_head(record.history.head().ToString());
    RETURN_IF_ERROR(verifier.AddRecord(record.id, record.history,
                                       [&](const std::string& id) { return HasSnapshot(id); }));
  }
  return OkStatus();
}

Status BundleReader::CheckRecords(FrameReader& frames, const records::BundleHeader& header,
                                  Verifier& verifier, const Progress& progress) {
  uint64_t snapshots = 0;
  uint64_t session_bytes = 0;
  const uint64_t start = frames.offset();
  const auto note = [&](const SealedEntry& sealed) -> Status {
    if (frames.offset() - start > max_entry_bytes_) return Oversized("entries", max_entry_bytes_);
    snapshots += sealed.entry.snapshots_size();
    if (snapshots > kMaxBundleSnapshots) {
      return Error(v1::LIMIT_EXCEEDED, Cat("the bundle has more than the limit of ",
                                           kMaxBundleSnapshots, " snapshots"));
    }
    for (const records::Snapshot& snapshot : sealed.entry.snapshots()) {
      const Hash content = Hash::Of(Canonical(snapshot));
      if (covered_.try_emplace(snapshot.info().id(), content).first->second != content) {
        return Found(Finding::DAMAGED, Cat("another record says otherwise of its snapshot ",
                                           Quoted(snapshot.info().id())));
      }
    }
    return progress("Checking", frames.offset(), size_bytes_);
  };
  for (const records::BundleHeader::Record& listed : header.records()) {
    Record record{.id = listed.session_id(), .offset = frames.offset()};
    const RecordSource source{
        .id = record.id, .entries = listed.entries(), .read = [&](const auto& take) {
          return ReadEntries(frames, listed.entries(), take);
        }};
    ASSIGN_OR_RETURN(record.history, verifier.CheckRecord(source, note));
    session_bytes += record.history.SessionBytes();
    if (session_bytes > kMaxSessionBytes) return Oversized("sessions", kMaxSessionBytes);
    records_.push_back(std::move(record));
  }
  return OkStatus();
}

StatusOr<Frame> BundleReader::IndexObjects(FrameReader& frames, const Progress& progress) {
  while (true) {
    ASSIGN_OR_RETURN(const Frame frame, frames.Next());
    if (frame.type == FrameType::kEnd) return frame;
    if (frame.type == FrameType::kSnapshot) {
      const std::string id(frame.payload);
      if (!covered_.contains(id) || !present_.insert(id).second) {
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
  Walker walker({get, reach}, scratch_directory_);
  for (const Record& record : records_) {
    RETURN_IF_ERROR(ForEachEntry(record, [&](const SealedEntry& sealed) {
      const Status status =
          walker.Walk(sealed.entry, [&](const std::string& id) { return HasSnapshot(id); });
      return InEntry(status, record.id, record.history.name(), sealed.head.sequence);
    }));
  }
  if (walker.pages() + walker.nodes() != index_.size()) {
    return Found(Finding::DAMAGED, "the bundle holds pages that no entry stands on");
  }
  verifier.result().set_checked_pages(walker.pages());
  return OkStatus();
}

// An exporter answers for the snapshots of the records that it wrote itself. Those of ancestors,
// which come after the subject, may have been removed after the fork.
Status BundleReader::CheckNoneLeftOut(const records::BundleHeader& header) const {
  for (const Record& record : records_) {
    if (record.history.signer() == header.signer()) {
      RETURN_IF_ERROR(
          record.history.CheckOwnSnapshots([&](const std::string& id) { return HasSnapshot(id); }));
    }
    if (record.id == header.session_id()) break;
  }
  return OkStatus();
}

StatusOr<ObjectTable::Value> BundleReader::Locate(const Hash& id) const {
  if (const std::optional<ObjectTable::Value> place = index_.Find(id)) return *place;
  return Found(Finding::DAMAGED, Cat("the bundle lacks its page ", Hex(id.bytes())));
}

Status BundleReader::ForEachEntry(const Record& record, const EntryVisitor& visit) const {
  FrameReader frames(fd_, size_bytes_, record.offset, /*read_ahead=*/64 * kKiB);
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
