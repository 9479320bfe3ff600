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

Status WriteObjects(const BundleSource& source, const std::string& scratch_directory,
                    FrameWriter& frames) {
  const auto write = [&](const Hash& id, bool page) -> Status {
    const StatusOr<std::string> content = source.get_object(id);
    RETURN_IF_ERROR(page ? CheckIsPage(id, content) : content.status());
    return frames.Write(FrameType::kObject, Cat(id.bytes(), storage::EncodeObject(*content)));
  };
  Walker walker({source.get_object, write}, IndexFilesIn(scratch_directory));
  std::set<std::string> announced;
  const auto announce = [&](const std::string& id) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(const bool present, source.has_snapshot(id));
    if (!present || !announced.insert(id).second) return false;
    RETURN_IF_ERROR(frames.Write(FrameType::kSnapshot, id));
    return true;
  };
  for (const RecordSource& record : source.records) {
    RETURN_IF_ERROR(record.read([&](records::StoredEntry stored) -> Status {
      ASSIGN_OR_RETURN(const SealedEntry sealed, OpenEntry(std::move(stored)));
      return LocateFinding(walker.Walk(sealed.entry, announce), record.id, "",
                           sealed.head.sequence);
    }));
  }
  return OkStatus();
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
  v1::Bundle bundle = Describe(header);
  FrameWriter frames(sink);
  RETURN_IF_ERROR(frames.Write(FrameType::kHeader, header.SerializeAsString()));
  RETURN_IF_ERROR(WriteEntries(source, signer, frames, bundle));
  RETURN_IF_ERROR(WriteObjects(source, scratch_directory, frames));
  ASSIGN_OR_RETURN(const uint64_t size_bytes, frames.Finish(signer));
  bundle.set_size_bytes(size_bytes);
  return bundle;
}

v1::Bundle Describe(const records::BundleHeader& header) {
  v1::Bundle bundle;
  bundle.set_format(kBundleFormat);
  bundle.set_session_id(header.session_id());
  bundle.set_key(Hex(header.signer()));
  *bundle.mutable_export_time() = header.export_time();
  bundle.set_sessions(header.records_size());
  return bundle;
}

}  // namespace snapvm::audit
