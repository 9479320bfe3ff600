#include "audit/bundle.h"
#include "base/text.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::audit {
namespace {

Status TooMany(uint64_t limit, const char* things) {
  return Error(v1::LIMIT_EXCEEDED, Cat("the bundle would have more than the limit of ", limit, " ",
                                       things, "; export the session without its forks"));
}

Status WriteEntries(const BundleSource& source, const Signer& signer, FrameWriter& frames,
                    v1::Bundle& bundle) {
  ASSIGN_OR_RETURN(Verifier verifier, Verifier::Create({}));
  uint64_t snapshots = 0;
  const auto write = [&](const SealedEntry& sealed) {
    snapshots += sealed.entry.snapshots_size();
    if (snapshots > kMaxBundleSnapshots) return TooMany(kMaxBundleSnapshots, "snapshots");
    return frames.Write(FrameType::kEntry, sealed.stored.SerializeAsString());
  };
  for (RecordSource record : source.records) {
    record.any_keys = true;
    ASSIGN_OR_RETURN(const History history, verifier.CheckRecord(record, write));
    const bool ancestor = !bundle.head().empty();
    if (!ancestor && history.signer() == signer.key()) {
      RETURN_IF_ERROR(history.CheckOwnSnapshots(source.has_snapshot));
    }
    if (record.id == source.session_id) bundle.set_head(history.head().ToString());
  }
  return OkStatus();
}

// Returns how many pages of the image it left out.
StatusOr<uint64_t> WriteObjects(const BundleSource& source, const IndexFiles& files,
                                FrameWriter& frames) {
  BlockWriter blocks(source.objects, files, frames);
  std::string_view record_id = source.records.back().id;
  uint64_t sequence = 1;
  uint64_t left_out = 0;
  const auto write = [&](const Walker::Reached& object) {
    if (!object.page || !object.in_image) {
      return blocks.Add({object.id, object.page, object.previous, record_id, sequence});
    }
    ++left_out;
    return OkStatus();
  };
  const auto get = [&](const Hash& id) -> StatusOr<std::string> {
    ASSIGN_OR_RETURN(std::string content, source.objects.get(id));
    // A verifier parses this page too, so it is needed even if the image has it.
    if (source.image && content.size() == kPageBytes && !blocks.Has(id)) {
      RETURN_IF_ERROR(blocks.Add({id, /*page=*/true, Hash(), record_id, sequence}));
      --left_out;
    }
    return content;
  };
  Walker walker({get, write, /*find_previous=*/true}, files);
  if (source.image) RETURN_IF_ERROR(walker.WalkImage(*source.image));
  std::set<std::string> announced;
  const auto announce = [&](const std::string& id) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(const bool present, source.has_snapshot(id));
    if (!present || !announced.insert(id).second) return false;
    RETURN_IF_ERROR(frames.Write(FrameType::kSnapshot, id));
    return true;
  };
  // Parents first, so that what a fork changes comes after what it changed.
  for (auto each = source.records.rbegin(); each != source.records.rend(); ++each) {
    const RecordSource& record = *each;
    record_id = record.id;
    RETURN_IF_ERROR(record.read([&](records::StoredEntry stored) -> Status {
      ASSIGN_OR_RETURN(const SealedEntry sealed, OpenEntry(std::move(stored)));
      sequence = sealed.head.sequence;
      return LocateFinding(walker.Walk(sealed.entry, announce), record.id, "", sequence);
    }));
  }
  RETURN_IF_ERROR(blocks.Finish());
  return left_out;
}

}  // namespace

StatusOr<v1::Bundle> WriteBundle(const BundleSource& source, const Signer& signer,
                                 const std::string& scratch_directory,
                                 const std::function<Status(std::string_view)>& sink) {
  if (source.records.size() > kMaxBundleSessions) return TooMany(kMaxBundleSessions, "sessions");
  records::BundleHeader header;
  header.set_session_id(source.session_id);
  header.set_signer(signer.key());
  *header.mutable_export_time() = TimestampNow();
  for (const RecordSource& record : source.records) {
    records::BundleHeader::Record& listed = *header.add_records();
    listed.set_session_id(record.id);
    listed.set_entries(record.entries);
  }
  if (source.image) *header.mutable_left_out() = NameImage(*source.image);
  v1::Bundle bundle = Describe(header, kBundleFormat);
  FrameWriter frames(sink);
  RETURN_IF_ERROR(frames.Write(FrameType::kHeader, header.SerializeAsString()));
  RETURN_IF_ERROR(WriteEntries(source, signer, frames, bundle));
  ASSIGN_OR_RETURN(const uint64_t left_out_pages,
                   WriteObjects(source, IndexFilesIn(scratch_directory), frames));
  if (source.image) *bundle.mutable_left_out() = DescribeImage(*source.image, left_out_pages);
  ASSIGN_OR_RETURN(const uint64_t size_bytes, frames.Finish(signer));
  bundle.set_size_bytes(size_bytes);
  return bundle;
}

v1::Bundle Describe(const records::BundleHeader& header, uint32_t format) {
  v1::Bundle bundle;
  bundle.set_format(format);
  bundle.set_session_id(header.session_id());
  bundle.set_key(Hex(header.signer()));
  *bundle.mutable_export_time() = header.export_time();
  bundle.set_sessions(header.records_size());
  return bundle;
}

}  // namespace snapvm::audit
