#include "server/sharing/segments.h"

#include <algorithm>
#include <deque>

#include "audit/parse.h"
#include "audit/verifier.h"
#include "base/parallel.h"
#include "server/records/chain.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kSegmentBytes = 4 * kMiB;
// The entry that fills a segment may be as large as any.
constexpr uint64_t kMaxSegmentBytes = kSegmentBytes + 128 * kMiB;
constexpr size_t kSegmentsAtOnce = 8;

std::string SegmentPath(const records::Segment& segment) {
  return "records/" + Hex(segment.name());
}

StatusOr<audit::SealedEntry> LoadEntry(const snapshot::Catalog& catalog, const std::string& id,
                                       uint64_t sequence) {
  const std::string key = snapshot::Key(id, sequence);
  ASSIGN_OR_RETURN(auto seal, catalog.reader().Read(Cat(kChain.prefix, key)));
  ASSIGN_OR_RETURN(auto event, catalog.reader().Read(Cat(snapshot::kEvents.prefix, key)));
  if (!seal || !event) {
    return Error(v1::STORE_DAMAGED,
                 Cat("entry ", sequence, " of session ", id,
                     " is missing; it has been purged, or the store is damaged"));
  }
  records::StoredEntry stored;
  stored.set_seal(*std::move(seal));
  stored.set_event(*std::move(event));
  return audit::OpenEntry(std::move(stored));
}

StatusOr<records::SegmentContent> FetchSegment(const RemoteHandle& handle,
                                               const records::Segment& segment) {
  const std::string path = SegmentPath(segment);
  ASSIGN_OR_RETURN(const auto sealed,
                   handle.ledger().bucket()->Read(
                       path, std::min(segment.size_bytes(), kMaxSegmentBytes), *handle.transfer));
  if (!sealed) return storage::BucketDamaged(path, "is missing");
  ASSIGN_OR_RETURN(const std::string bytes,
                   handle.ledger().sealer().Open(path, *sealed, kMaxSegmentBytes));
  records::SegmentContent content;
  if (audit::ParseBounded(bytes, content) &&
      static_cast<uint64_t>(content.entries_size()) == segment.entries()) {
    return content;
  }
  return storage::BucketDamaged(path, "is malformed");
}

// Segments overlap where pushes ran side by side, or one mended the bucket.
StatusOr<std::vector<records::Segment>> SegmentsFor(const Ledger& ledger,
                                                    const std::string& session_id, uint64_t next,
                                                    uint64_t last) {
  std::deque<records::Segment> ahead;
  RETURN_IF_ERROR(ledger.Scan(kSegments, snapshot::Key(session_id, ""),
                              [&](std::string_view, const records::Segment& segment) {
                                ahead.push_back(segment);
                                return true;
                              }));
  std::vector<records::Segment> begun;
  std::vector<records::Segment> chosen;
  for (; next <= last; next = chosen.back().first() + chosen.back().entries()) {
    for (; !ahead.empty() && ahead[0].first() <= next; ahead.pop_front()) begun.push_back(ahead[0]);
    std::erase_if(begun, [&](const auto& each) { return each.first() + each.entries() <= next; });
    if (begun.empty()) {
      return storage::BucketDamaged("its ledger",
                                    Cat("lacks entry ", next, " of session ", session_id));
    }
    chosen.push_back(*std::ranges::max_element(begun, {}, &records::Segment::ledger_entry));
  }
  return chosen;
}

}  // namespace

uint64_t EntriesOf(const records::SharedSession& session) {
  return audit::Head::Parse(session.item().record_head()).value_or(audit::Head()).sequence;
}

StatusOr<std::vector<records::Segment>> SendEntries(
    const snapshot::Catalog& catalog, const RemoteHandle& handle, const std::string& session_id,
    uint64_t first, uint64_t last, const std::function<Status(const audit::SealedEntry&)>& visit) {
  std::vector<records::Segment> segments;
  while (first <= last) {
    records::Segment& segment = segments.emplace_back();
    segment.set_session_id(session_id);
    segment.set_first(first);
    segment.set_name(RandomBytes(16));
    records::SegmentContent content;
    for (uint64_t bytes = 0; first <= last && bytes < kSegmentBytes; ++first) {
      ASSIGN_OR_RETURN(audit::SealedEntry sealed, LoadEntry(catalog, session_id, first));
      RETURN_IF_ERROR(visit(sealed));
      bytes += sealed.stored.ByteSizeLong();
      *content.add_entries() = std::move(sealed.stored);
    }
    segment.set_entries(content.entries_size());
    const std::string path = SegmentPath(segment);
    const std::string file = handle.ledger().sealer().Seal(path, content.SerializeAsString());
    segment.set_size_bytes(file.size());
    RETURN_IF_ERROR(handle.ledger().bucket()->Create(path, file, *handle.transfer).status());
  }
  return segments;
}

Status FetchEntries(const RemoteHandle& handle, const std::string& session_id, uint64_t first,
                    uint64_t last, const std::function<Status(records::StoredEntry)>& take) {
  ASSIGN_OR_RETURN(const auto needed, SegmentsFor(handle.ledger(), session_id, first, last));
  uint64_t next = first;
  for (size_t start = 0; start < needed.size(); start += kSegmentsAtOnce) {
    std::vector<StatusOr<records::SegmentContent>> contents(
        std::min(kSegmentsAtOnce, needed.size() - start));
    ParallelFor(contents.size(), contents.size(),
                [&](size_t i) { contents[i] = FetchSegment(handle, needed[start + i]); });
    for (size_t i = 0; i < contents.size(); ++i) {
      RETURN_IF_ERROR(contents[i].status());
      const records::Segment& segment = needed[start + i];
      for (; next <= last && next - segment.first() < segment.entries(); ++next) {
        RETURN_IF_ERROR(take(std::move(*contents[i]->mutable_entries(next - segment.first()))));
      }
    }
  }
  return OkStatus();
}

}  // namespace snapvm::server
