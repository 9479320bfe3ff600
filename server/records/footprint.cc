#include "server/records/footprint.h"

#include <map>
#include <set>
#include <vector>

#include "server/records/chain.h"
#include "server/records/roots.h"
#include "server/records/session_index.h"
#include "snapshot/tracer.h"

namespace snapvm::server {
namespace {

// For the subtrees that have been seen, and four times as much for the objects.
constexpr uint64_t kFootprintMemoryBytes = 16 * kMiB;

// Each size of machine has its own boot, so an owner could otherwise store any amount in those.
constexpr size_t kFreeSizesOfImage = 4;

StatusOr<uint64_t> RecordBytesOf(const storage::RecordReader& reader,
                                 const std::string& session_id) {
  uint64_t bytes = 0;
  for (const std::string_view table :
       {kChain.prefix, snapshot::kEvents.prefix, snapshot::kSteps.prefix,
        snapshot::kCommands.prefix, snapshot::kStepCommands.prefix, snapshot::kStepInputs.prefix,
        snapshot::kExchanges.prefix}) {
    RETURN_IF_ERROR(reader.Scan(Cat(table, snapshot::Key(session_id, "")), "",
                                [&](std::string_view, std::string_view value) {
                                  bytes += value.size();
                                  return true;
                                }));
  }
  return bytes;
}

}  // namespace

StatusOr<uint64_t> StoredBytesOf(storage::Store& store, const std::string& owner,
                                 const storage::Progress& progress) {
  const std::unique_ptr<storage::RecordReader> view = store.View();
  const snapshot::Records records(*view);
  ASSIGN_OR_RETURN(std::vector<std::string> sessions,
                   LinkedIds(records, snapshot::kOwnedSessions, owner));
  ASSIGN_OR_RETURN(const auto removed, LinkedIds(records, kOwnedRemovedSessions, owner));
  sessions.insert(sessions.end(), removed.begin(), removed.end());
  std::vector<records::Image> images;
  uint64_t image_record_bytes = 0;
  RETURN_IF_ERROR(records.Scan(snapshot::kImages, snapshot::Key(owner, ""), "",
                               [&](std::string_view, records::Image& image) {
                                 image_record_bytes += image.ByteSizeLong();
                                 image.mutable_info()->clear_config();
                                 images.push_back(std::move(image));
                                 return true;
                               }));
  if (sessions.empty() && images.empty()) return 0;

  const storage::StoreStats stats = store.Stats();
  storage::Marks seen(stats.pages + stats.nodes, 4 * kFootprintMemoryBytes);
  uint64_t bytes = image_record_bytes;
  bool counting = false;
  snapshot::Tracer tracer(store, snapshot::Tracer::Pages::kTrust, kFootprintMemoryBytes,
                          [&](const storage::ObjectId& id) -> Status {
                            if (seen.Add(id) && counting) {
                              ASSIGN_OR_RETURN(const uint64_t size, store.upkeep().SizeAlone(id));
                              bytes += size;
                            }
                            return progress("", 0, 0);
                          });
  // Of the snapshots that `index` lists for the sessions, traces those that are `wanted`.
  const auto trace = [&](LinkTable index, const auto& wanted) -> Status {
    for (const std::string& session : sessions) {
      ASSIGN_OR_RETURN(const auto ids, LinkedIds(records, index, session));
      for (const std::string& id : ids) {
        ASSIGN_OR_RETURN(const auto record, records.Find(snapshot::kSnapshots, id));
        if (record && wanted(record->info()))
          RETURN_IF_ERROR(tracer.Trace(snapshot::RootsOf(*record)));
      }
    }
    return OkStatus();
  };

  // What shared images have is free. The owner's own images, and their boots, are not.
  ASSIGN_OR_RETURN(std::set<std::string> of_images, SnapshotsOfImages(records));
  for (const records::Image& image : images) of_images.erase(image.info().snapshot());
  std::map<std::string, std::set<std::string>> free_sizes;  // By image.
  RETURN_IF_ERROR(trace(kReferences, [&](const v1::Snapshot& info) {
    if (!info.session_id().empty()) return of_images.contains(info.id());
    if (info.image().find('/') != std::string::npos) return false;
    std::set<std::string>& sizes = free_sizes[info.image()];
    const std::string size = info.machine().SerializeAsString();
    if (sizes.size() < kFreeSizesOfImage) sizes.insert(size);
    return sizes.contains(size);
  }));
  counting = true;
  const auto all = [](const v1::Snapshot&) { return true; };
  RETURN_IF_ERROR(trace(snapshot::kSessionSnapshots, all));
  RETURN_IF_ERROR(trace(kReferences, all));
  for (const records::Image& image : images) {
    RETURN_IF_ERROR(tracer.Trace(snapshot::RootsOf(image)));
    ASSIGN_OR_RETURN(auto ids, LinkedIds(records, snapshot::kBootedSnapshots, image.id()));
    ids.push_back(image.info().snapshot());
    for (const std::string& id : ids) {
      ASSIGN_OR_RETURN(const auto record, records.Find(snapshot::kSnapshots, id));
      if (record) RETURN_IF_ERROR(tracer.Trace(snapshot::RootsOf(*record)));
    }
  }
  for (const std::string& session : sessions) {
    RETURN_IF_ERROR(ForEachRootOfSteps(
        records, session, [&](const snapshot::Roots& roots) { return tracer.Trace(roots); }));
    ASSIGN_OR_RETURN(const uint64_t record_bytes, RecordBytesOf(*view, session));
    bytes += record_bytes;
  }
  return bytes;
}

}  // namespace snapvm::server
