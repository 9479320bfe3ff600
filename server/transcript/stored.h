// Reads a session's transcript from its exchanges.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "snapshot/catalog.h"
#include "snapshot/volume.h"
#include "snapvm/v1/transcript.pb.h"

namespace snapvm::server::transcript {

// It has one request and its answer in memory at a time. A visitor's error ends the reading.
// Thread-safe.
class StoredTranscript {
 public:
  using ItemVisitor = std::function<Status(v1::TranscriptItem&)>;
  using CallVisitor = std::function<Status(const v1::ModelCall&)>;

  // It leaves out what came after the event `last_sequence`.
  StoredTranscript(const snapshot::Catalog& catalog, snapshot::Volumes& volumes,
                   std::string session_id, uint64_t last_sequence = UINT64_MAX)
      : catalog_(catalog),
        volumes_(volumes),
        session_id_(std::move(session_id)),
        last_sequence_(last_sequence) {}

  // Visits what TranscriptStep has for one step. A part that is malformed or damaged is a GAP.
  Status ReadStep(uint64_t step, const ItemVisitor& item, const CallVisitor& call) const;

  // The items of all steps.
  Status ForEachItem(const ItemVisitor& item) const;

 private:
  Status ReadExchanges(const std::string& prefix, const ItemVisitor& item,
                       const CallVisitor& call) const;

  const snapshot::Catalog& catalog_;
  snapshot::Volumes& volumes_;
  const std::string session_id_;
  const uint64_t last_sequence_;
};

}  // namespace snapvm::server::transcript
