// Why nothing that is needed goes. Whoever uses an object has it in one of three ways:
//
//  * It has put it. If that was after MarkWrites, it is marked, even if the store had it already.
//    If before, the writer's guard has gone before the view is taken, so a record or a pin has it.
//  * A record names it. If the view has that record, it is marked. If the record went before, its
//    reader's guard has gone before the sweep, and what the reader still needs is pinned.
//  * It is pinned. Every pin from before the view until those guards have gone is marked.
//
// All that is committed or pinned later is made of such objects.

#include "snapshot/collector.h"

#include "snapshot/tracer.h"

namespace snapvm::snapshot {
namespace {

Status MarkAll(Volumes& volumes, const Collection& collection, Tracer& tracer) {
  storage::Store& store = volumes.store();
  const auto trace = [&](const Roots& roots) {
    RETURN_IF_ERROR(tracer.Trace(roots));
    return collection.progress("", 0, 0);
  };
  volumes.pins().StartRecording();
  Status status = collection.roots(Records(*store.View()), trace);
  if (status.ok()) status = store.upkeep().AwaitGuards(collection.progress);
  for (const auto& roots : volumes.pins().StopRecording()) {
    if (status.ok()) status = trace(*roots);
  }
  return status;
}

}  // namespace

StatusOr<storage::Garbage> Collect(Volumes& volumes, const Collection& collection) {
  storage::Store& store = volumes.store();
  const storage::StoreStats stats = store.Stats();
  const uint64_t objects = stats.pages + stats.nodes;
  const uint64_t half_bytes = collection.memory_bytes / 2;
  const uint64_t passes = storage::Marks::RangesFor(objects, half_bytes);
  store.upkeep().DropCaches();
  RETURN_IF_ERROR(store.upkeep().CheckKeys(collection.progress));
  storage::Garbage total;
  for (uint64_t pass = 0; pass < passes; ++pass) {
    storage::Marks marks(objects / passes, half_bytes, storage::IdRange::Part(pass, passes));
    const storage::Guard marking = store.upkeep().MarkWrites(marks);
    RETURN_IF_ERROR(store.upkeep().AwaitGuards(collection.progress));

    uint64_t reached = 0;
    Tracer tracer(store, pass == 0 ? Tracer::Pages::kLocate : Tracer::Pages::kTrust, half_bytes,
                  [&](const storage::ObjectId& id) {
                    marks.Add(id);
                    return collection.progress("Marking", std::min(++reached, objects), objects);
                  });
    RETURN_IF_ERROR(MarkAll(volumes, collection, tracer));
    if (pass == 0 && collection.remove_records && !collection.dry_run) {
      RETURN_IF_ERROR(collection.remove_records());
      // Some of them may have been in use, and stayed.
      RETURN_IF_ERROR(MarkAll(volumes, collection, tracer));
    }
    ASSIGN_OR_RETURN(const storage::Garbage garbage,
                     store.upkeep().Sweep(marks, collection.dry_run, collection.progress));
    total.objects += garbage.objects;
    total.bytes += garbage.bytes;
  }
  return total;
}

}  // namespace snapvm::snapshot
