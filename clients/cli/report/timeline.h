// A session's events as a report's rows and hosts.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "clients/cli/report/report.h"
#include "proto/events.h"
#include "snapvm/v1/step.pb.h"

namespace snapvm::cli::report {

// Each group has its own byte budget in a page, so that a flood of one cannot push out another, or
// any step.
enum class RowGroup : uint8_t { kConnections, kRefusals, kDecisions, kStates };

// How many bytes of a page each RowGroup has taken.
using RowBytes = std::array<size_t, 4>;

struct StepRange {
  uint64_t first = 0;
  uint64_t last = UINT64_MAX;
};

// Fills in `session`, which must outlive it, as must `used`. Takes what happened from the start of
// the range's first step to the start of the step after its last.
class Timeline {
 public:
  // `saved_at_removal` is as for MachineLossDetector.
  Timeline(Session& session, StepRange range, bool saved_at_removal, RowBytes& used)
      : session_(session),
        range_(range),
        used_(used),
        in_range_(range.first == 0),
        losses_(saved_at_removal) {}

  // Every event, in order.
  void Add(const v1::Event& event);

  // After the last. Notes what had no room. `ref` is what finds the session.
  void Finish(const std::string& ref);

 private:
  void AddStep(const v1::Event& event);
  void AddConnection(const v1::Event& event);
  void AddWaitingPolicy();
  void AddState(const v1::Event& event, const std::optional<std::string>& loss);
  Row StepRow(const v1::Event& event) const;
  void TrackUncaptured(const v1::Event& event);
  void CountInHost(const v1::Event& event);
  // Whether it had room.
  bool Append(Row row, RowGroup group);

  Session& session_;
  const StepRange range_;
  RowBytes& used_;
  bool in_range_;
  MachineLossDetector losses_;
  // The steps that have not ended, and those whose writes no synced snapshot has had yet.
  std::set<uint64_t> running_;
  std::set<uint64_t> uncaptured_;
  // For each step that has not ended, those of the latter that a snapshot has had since it began.
  std::map<uint64_t, std::set<uint64_t>> spanned_;
  std::array<uint64_t, 4> left_out_{};  // By RowGroup.
  std::string snapshot_;                // The one that the session stands on.
  std::set<std::string> rules_;         // Of the latest policy.
  bool had_policy_ = false;
  // A policy goes on record just before the step that sets it, and is shown after that step.
  std::optional<v1::Event> waiting_policy_;
  // Indexes into the session's rows and hosts.
  std::map<uint64_t, size_t> open_steps_;
  std::map<uint64_t, size_t> open_connections_;
  std::map<std::string, size_t> hosts_;
};

}  // namespace snapvm::cli::report
