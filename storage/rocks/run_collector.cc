// Each live delta whose base is dead is first stored anew. If that fails, for lack of room or for
// damage, the base stays: a slot is needed if the index names it, or if it is the base of one that
// is needed. A base is in an earlier run than its delta, so one pass downwards finds them all.
//
// Why no slot that is needed goes:
//
//  * Nothing that is written meanwhile needs an old slot. A new entry of the index names a new run,
//    and DeltaBases::Exclude keeps new deltas off the old ones.
//  * Runs are rewritten in place, under one log, and a base only after all the deltas on it. So
//    after a crash at any point, each object in the index has its whole chain.

#include "storage/rocks/run_collector.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/log.h"
#include "proto/errors.h"
#include "storage/delta.h"
#include "storage/rocks/inventory.h"

namespace snapvm::storage {
namespace {

constexpr uint64_t kRunBatchBytes = 4 * kMiB;
constexpr size_t kMaxStandIns = 1 << 18;

// A rewritten run is in the log, and then in a file. The other half is for the compaction, and for
// the sessions.
constexpr uint64_t kRoomShare = 4;

uint64_t BitOf(uint32_t slot) { return uint64_t{1} << slot; }

class RunCollector {
 public:
  RunCollector(const RunCollection& collection, const Progress& progress)
      : collection_(collection),
        runs_(collection.runs),
        progress_(progress),
        room_bytes_(static_cast<int64_t>(collection.database.space().free_bytes() / kRoomShare)) {}

  StatusOr<CollectedRuns> Collect() && {
    const Guard excluded =
        collection_.bases.Exclude([&] { return last_run_ = collection_.totals.Get().runs(); });
    for (uint64_t top = last_run_; top > 0; top = window_.back().number - 1) {
      RETURN_IF_ERROR(ListWindow(top));
      if (window_.empty()) break;
      RETURN_IF_ERROR(MarkIndexed());
      RETURN_IF_ERROR(Rebase());
      RETURN_IF_ERROR(Trim());
    }
    return result_;
  }

 private:
  // Each mask has a bit for each slot.
  struct State {
    uint64_t number = 0;
    uint64_t indexed = 0;
    uint64_t bases = 0;
  };
  struct Rewrite {
    uint64_t number = 0;
    RunHeader before;
    std::optional<EncodedRun> after;  // Nothing if it goes.
  };

  Status ListWindow(uint64_t top) {
    window_.clear();
    return runs_.ScanHeaders(top, 0, [&](uint64_t number, const RunHeader&) -> StatusOr<bool> {
      window_.push_back({number});
      RETURN_IF_ERROR(progress_("", 0, 0));
      return window_.size() < collection_.window_runs;
    });
  }

  // Null outside the window.
  State* Find(uint64_t number) {
    const auto found = std::ranges::lower_bound(window_, number, std::greater(), &State::number);
    return found != window_.end() && found->number == number ? &*found : nullptr;
  }

  // Later runs have been trimmed already, and earlier ones will have their turn.
  bool IsDead(Place place) {
    const State* state = Find(place.run);
    return state != nullptr && (state->indexed & BitOf(place.slot)) == 0;
  }

  Status MarkIndexed() {
    Database& database = collection_.database;
    return ListLocations(
        database, database.objects(), {}, [&](std::span<const Location> locations) {
          for (const Location& location : locations) {
            const std::optional<IndexEntry> entry = IndexEntry::Decode(location.value);
            State* state = entry ? Find(entry->place.run) : nullptr;
            if (state != nullptr) state->indexed |= BitOf(entry->place.slot);
          }
          return progress_("Reading the index", locations.back().prefix(), IdRange::kAll);
        });
  }

  // Takes each live delta off its dead base.
  Status Rebase() {
    const auto visit = [&](uint64_t number, const RunHeader& header) -> StatusOr<bool> {
      const auto must_move = [&](uint32_t slot) {
        return header.Has(slot) && !IsDead({number, slot}) && IsDead(header.slots[slot].base);
      };
      bool any = false;
      for (uint32_t slot = 0; slot < header.slots.size(); ++slot) any = any || must_move(slot);
      RETURN_IF_ERROR(progress_("Rewriting deltas", number, last_run_));
      if (!any) return true;
      if (room_bytes_ <= 0) return false;
      const auto rewrite = [&]() -> StatusOr<EncodedRun> {
        ASSIGN_OR_RETURN(const std::shared_ptr<const Run> before, runs_.Load(number));
        Run after(header.pages);
        for (uint32_t slot = 0; slot < header.slots.size(); ++slot) {
          if (must_move(slot)) {
            RETURN_IF_ERROR(AppendRebased({number, slot}, after));
          } else {
            after.Append(before->BytesOf(slot), header.slots[slot].base);
          }
        }
        return after.Encode();
      };
      StatusOr<EncodedRun> after = rewrite();
      if (!after.ok()) stand_ins_.clear();  // Some may be in this run, which stays as it is.
      RETURN_IF_ERROR(after.ok() ? Queue({number, header, *std::move(after)})
                                 : Tolerate(after.status()));
      return true;
    };
    RETURN_IF_ERROR(runs_.ScanHeaders(window_.back().number, last_run_, visit));
    return Flush();
  }

  // Its new base is whole, so no chain gets longer. Of those whose root is dead too, the first is
  // stored whole, and stands in for that root.
  Status AppendRebased(Place place, Run& run) {
    ASSIGN_OR_RETURN(const Version version, runs_.Read(place));
    const auto stand_in = stand_ins_.find(version.root);
    const Place base = stand_in != stand_ins_.end() ? stand_in->second : version.root;
    if (!IsDead(base) && base.run < place.run) {
      ASSIGN_OR_RETURN(const Version whole, runs_.Read(base));
      const std::optional<std::string> delta =
          MakeDelta(whole.content, version.content, MaxUsefulDeltaBytes(version.content));
      if (delta && !delta->empty()) {
        run.Append(*delta, base);
        return OkStatus();
      }
    }
    run.Append(version.content);
    if (stand_ins_.size() == kMaxStandIns) stand_ins_.clear();
    stand_ins_[version.root] = place;
    return OkStatus();
  }

  Status Trim() {
    const auto visit = [&](uint64_t number, const RunHeader& header) -> StatusOr<bool> {
      const State* state = Find(number);
      const uint64_t needed = state != nullptr ? state->indexed | state->bases : UINT64_MAX;
      for (uint32_t slot = 0; slot < header.slots.size(); ++slot) {
        const Place base = header.slots[slot].base;
        State* of_base = (needed & BitOf(slot)) != 0 ? Find(base.run) : nullptr;
        if (of_base != nullptr) of_base->bases |= BitOf(base.slot);
      }
      if (state != nullptr) RETURN_IF_ERROR(TrimRun(*state, header));
      RETURN_IF_ERROR(progress_("Rewriting runs", last_run_ - number, last_run_));
      return true;
    };
    RETURN_IF_ERROR(runs_.ScanHeaders(last_run_, window_.back().number, visit));
    return Flush();
  }

  Status TrimRun(const State& state, const RunHeader& header) {
    const uint64_t needed = state.indexed | state.bases;
    if (needed == 0) return Queue({state.number, header});
    uint64_t unneeded_bytes = 0;
    for (uint32_t slot = 0; slot < header.slots.size(); ++slot) {
      if (!header.Has(slot) || (state.indexed & BitOf(slot)) != 0) continue;
      const uint64_t bytes = 1 + header.ShareOf(slot);
      if ((needed & BitOf(slot)) == 0) {
        unneeded_bytes += bytes;
      } else {
        result_.waste_bytes += bytes;
      }
    }
    if (unneeded_bytes == 0) return OkStatus();
    if (room_bytes_ > 0) {
      const StatusOr<std::shared_ptr<const Run>> before = runs_.Load(state.number);
      if (before.ok()) return Queue({state.number, header, Keeping(needed, **before).Encode()});
      RETURN_IF_ERROR(Tolerate(before.status()));
    }
    result_.waste_bytes += unneeded_bytes;
    return OkStatus();
  }

  // One damaged run must not keep the others' room from being given back.
  Status Tolerate(const Status& failure) {
    if (collection_.thorough || ReasonOf(failure) != v1::STORE_DAMAGED) return failure;
    if (!std::exchange(logged_damage_, true)) {
      Log(LogLevel::kError, failure.message(), "; run 'snapctl fsck --read-data'");
    }
    return OkStatus();
  }

  static Run Keeping(uint64_t slots, const Run& run) {
    Run rest(run.header().pages);
    for (uint32_t slot = 0; slot < kMaxRunSlots && slots >> slot != 0; ++slot) {
      if ((slots & BitOf(slot)) != 0 && run.header().Has(slot)) {
        rest.Append(run.BytesOf(slot), run.header().slots[slot].base);
      } else {
        rest.Append("");
      }
    }
    return rest;
  }

  Status Queue(Rewrite rewrite) {
    const uint64_t bytes = rewrite.after ? rewrite.after->body.size() : 0;
    room_bytes_ -= static_cast<int64_t>(bytes);
    queued_bytes_ += kKiB + bytes;
    queue_.push_back(std::move(rewrite));
    return queued_bytes_ < kRunBatchBytes ? OkStatus() : Flush();
  }

  Status Flush() {
    if (queue_.empty()) return OkStatus();
    const auto fill = [&](ObjectBatch& batch) -> Status {
      for (const auto& [number, before, after] : queue_) {
        RETURN_IF_ERROR(runs_.Delete(batch, number, before));
        if (after) RETURN_IF_ERROR(runs_.Put(batch, number, *after).status());
      }
      return OkStatus();
    };
    RETURN_IF_ERROR(
        runs_.Rewrite([&] { return collection_.totals.Write(DiskSpace::Use::kFreeing, fill); }));
    queue_.clear();
    queued_bytes_ = 0;
    result_.changed = true;
    return OkStatus();
  }

  const RunCollection& collection_;
  RocksRuns& runs_;
  const Progress& progress_;
  int64_t room_bytes_;
  uint64_t last_run_ = 0;
  std::vector<State> window_;  // The latest first.
  std::map<Place, Place> stand_ins_;
  std::vector<Rewrite> queue_;
  uint64_t queued_bytes_ = 0;
  bool logged_damage_ = false;
  CollectedRuns result_;
};

}  // namespace

StatusOr<CollectedRuns> CollectRuns(const RunCollection& collection, const Progress& progress) {
  return RunCollector(collection, progress).Collect();
}

}  // namespace snapvm::storage
