// Finds the parts of a session's history that its snapshots' disks do not show.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "proto/events.h"
#include "snapshot/catalog.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::server {

using Gaps = google::protobuf::RepeatedPtrField<v1::EvidenceGap>;

// Joins the gaps of consecutive steps, and counts those that it has no room for.
class GapList {
 public:
  // `message` says only why. Take puts what it covers before that.
  void Add(v1::EvidenceGap gap, const std::string& session_name);

  // Leaves `later` empty.
  void Append(GapList& later);

  // At most 100, with their whole messages. Leaves this empty.
  Gaps Take();

 private:
  struct Item {
    v1::EvidenceGap gap;
    std::string session_name;
  };

  std::vector<Item> items_;
  uint64_t left_out_ = 0;
};

// Is fed a session's events in order, from any of them on. `catalog` must outlive it.
class GapFinder {
 public:
  static StatusOr<GapFinder> For(const snapshot::Catalog& catalog, const v1::Session& session);

  // The gap that the event shows, if any, for GapList::Add.
  StatusOr<std::optional<v1::EvidenceGap>> Add(const v1::Event& event);

  // The gap of a step that has begun and not ended.
  v1::EvidenceGap Unfinished(uint64_t step) const;

 private:
  GapFinder(const snapshot::Catalog& catalog, std::string session_id, bool saved_at_removal)
      : catalog_(catalog), session_id_(std::move(session_id)), losses_(saved_at_removal) {}

  v1::EvidenceGap Make(v1::EvidenceGap::Cause cause, std::optional<uint64_t> step,
                       const std::string& why) const;

  const snapshot::Catalog& catalog_;
  const std::string session_id_;
  MachineLossDetector losses_;
};

// Passes `take` the session's events with sequences from `first` to `last`. No scan is open
// meanwhile, so `take` may wait.
Status ForEachEvent(const snapshot::Catalog& catalog, const std::string& session_id, uint64_t first,
                    uint64_t last, const std::function<Status(const v1::Event&)>& take);

}  // namespace snapvm::server
