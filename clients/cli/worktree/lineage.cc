#include "clients/cli/worktree/lineage.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "clients/cli/worktree/baseline.h"
#include "clients/cli/worktree/copy_in.h"

namespace snapvm::cli::worktree {
namespace {

int64_t Nanoseconds(const google::protobuf::Timestamp& time) {
  return time.seconds() * 1'000'000'000 + time.nanos();
}

Span SpanEndingAt(const v1::Snapshot& snapshot) {
  return {snapshot.session_id(), 0, Nanoseconds(snapshot.create_time()), snapshot.id()};
}

Span SpanEndingAt(const v1::RestoredFiles& source) {
  return {source.session_id(), 0, Nanoseconds(source.snapshot_time()), source.snapshot()};
}

bool IsSync(const v1::Step& step) {
  return step.kind() == v1::Step::EXEC && step.labels().contains(kSyncLabel) &&
         step.has_exit_status() && step.exit_status() == 0;
}

class LineageTracer {
 public:
  explicit LineageTracer(const Client& client) : client_(client) {}

  // Fills in all but the record and the rules. False if there was no copy.
  StatusOr<bool> Trace(Span span, Lineage& lineage) {
    while (!span.session_id.empty()) {
      const StatusOr<const std::vector<v1::Step>*> steps = StepsOf(span.session_id);
      if (ReasonOf(steps.status()) == v1::SESSION_NOT_FOUND) return false;
      RETURN_IF_ERROR(steps.status());
      const v1::Step* start = nullptr;
      for (auto next = (*steps)->rbegin(); next != (*steps)->rend(); ++next) {
        const v1::Step& step = *next;
        const bool jumps = step.kind() == v1::Step::REWIND || step.kind() == v1::Step::FORK;
        const bool before = Nanoseconds(step.end_time()) <= span.end_ns ||
                            (!jumps && step.snapshot() == span.snapshot);
        if (step.state() != v1::Step::DONE || !before) continue;
        if (jumps || step.restored().path() == kGuestWorkTree) {
          start = &step;
          break;
        }
        if (step.restored().path().starts_with(Cat(kGuestWorkTree, "/")))
          restores_.push_back(&step);
        const auto& labels = step.labels();
        if (IsSync(step)) {
          lineage.syncs.push_back(
              {labels.at(kSyncLabel), Nanoseconds(step.end_time()), step.snapshot()});
        }
        if (step.kind() == v1::Step::WRITE_FILE && labels.contains(kCopyLabel)) {
          lineage.spans.push_back(span);
          lineage.copy_hash = labels.at(kCopyLabel);
          ASSIGN_OR_RETURN(lineage.copy_snapshot, KeptSnapshotOf(span.session_id, step));
          return true;
        }
      }
      if (start == nullptr) return false;
      span.start_ns = Nanoseconds(start->end_time());
      lineage.spans.push_back(span);
      Span earlier = SpanEndingAt(start->restored());
      if (!start->has_restored()) {
        ASSIGN_OR_RETURN(earlier, Locate(start->snapshot(), span.session_id, **steps));
      }
      // Only a clock that was set back could make a loop.
      if (lineage.spans.size() > step_count_) return false;
      span = std::move(earlier);
    }
    return false;
  }

  // After Trace, fills in `restores`.
  Status TraceRestores(Lineage& lineage) {
    if (lineage.syncs.empty()) return OkStatus();
    for (const v1::Step* step : std::exchange(restores_, {})) {
      const int64_t time_ns = Nanoseconds(step->start_time());
      const auto sync = std::ranges::find_if(
          lineage.syncs, [&](const SyncStep& one) { return one.time_ns <= time_ns; });
      if (sync == lineage.syncs.end()) continue;
      Lineage source;
      RETURN_IF_ERROR(Trace(SpanEndingAt(step->restored()), source).status());
      if (source.copy_hash != lineage.copy_hash ||
          std::ranges::count(source.syncs, sync->hash, &SyncStep::hash) > 0) {
        continue;
      }
      lineage.restores.push_back({step->restored().path().substr(sizeof kGuestWorkTree),
                                  time_ns,
                                  {std::move(source.spans), std::move(source.syncs)}});
    }
    return OkStatus();
  }

 private:
  StatusOr<const std::vector<v1::Step>*> StepsOf(const std::string& session_id) {
    if (!steps_.contains(session_id)) {
      v1::ListStepsRequest request;
      request.set_session(session_id);
      ASSIGN_OR_RETURN(std::vector<v1::Step> steps, client_.ListSteps(request));
      step_count_ += steps.size();
      steps_[session_id] = std::move(steps);
    }
    return &steps_[session_id];
  }

  // Where a fork or a rewind went. Only a session's own snapshot can have expired since.
  StatusOr<Span> Locate(const std::string& id, const std::string& session_id,
                        const std::vector<v1::Step>& steps) const {
    const StatusOr<v1::Snapshot> snapshot = client_.GetSnapshot(id);
    if (snapshot.ok()) return SpanEndingAt(*snapshot);
    if (ReasonOf(snapshot.status()) != v1::SNAPSHOT_NOT_FOUND) return snapshot.status();
    for (const v1::Step& step : steps) {
      if (step.snapshot_before() == id) {
        return Span{session_id, 0, Nanoseconds(step.start_time()), id};
      }
      if (step.snapshot() != id) continue;
      if (step.kind() == v1::Step::FORK) return Span{};
      if (step.kind() != v1::Step::REWIND) {
        return Span{session_id, 0, Nanoseconds(step.end_time()), id};
      }
    }
    // It was taken between steps, and only its event tells when.
    v1::ListEventsRequest request;
    request.set_session(session_id);
    ASSIGN_OR_RETURN(const std::vector<v1::Event> events, client_.ListEvents(request));
    for (const v1::Event& event : events) {
      if (event.snapshot() == id) return Span{session_id, 0, Nanoseconds(event.time()), id};
    }
    return Span{};
  }

  StatusOr<std::string> KeptSnapshotOf(const std::string& session_id, const v1::Step& step) const {
    v1::ListSnapshotsRequest request;
    request.set_session(session_id);
    request.set_kept_only(true);
    ASSIGN_OR_RETURN(const std::vector<v1::Snapshot> kept, client_.ListSnapshots(request));
    const auto found = std::ranges::find(kept, step.number(), &v1::Snapshot::step);
    return found != kept.end() ? found->id() : step.snapshot();
  }

  const Client& client_;
  std::map<std::string, std::vector<v1::Step>> steps_;
  size_t step_count_ = 0;
  // Of parts of the work tree.
  std::vector<const v1::Step*> restores_;
};

}  // namespace

std::optional<Span> LastCommonSpan(const std::vector<Span>& a, const std::vector<Span>& b) {
  for (const Span& one : a) {
    for (const Span& other : b) {
      if (one.session_id != other.session_id || one.start_ns != other.start_ns) continue;
      return one.end_ns <= other.end_ns ? one : other;
    }
  }
  return std::nullopt;
}

StatusOr<std::optional<Lineage>> TraceLineage(const Client& client, const v1::Snapshot& snapshot) {
  Lineage lineage;
  LineageTracer tracer(client);
  ASSIGN_OR_RETURN(const bool found, tracer.Trace(SpanEndingAt(snapshot), lineage));
  if (!found) return std::optional<Lineage>();
  RETURN_IF_ERROR(tracer.TraceRestores(lineage));
  StatusOr<Record> copy = ReadRecord(client, lineage.copy_snapshot, lineage.copy_hash);
  RETURN_IF_ERROR(Annotate(copy.status(), "cannot read what was copied in"));
  lineage.copy = *std::move(copy);
  lineage.filter = lineage.copy.filter;
  for (const SyncStep& sync : lineage.syncs) {
    StatusOr<Record> record = ReadRecord(client, snapshot.id(), sync.hash);
    if (!record.ok()) record = ReadRecord(client, sync.snapshot, sync.hash);
    // If the guest has removed it, earlier rules stand. They are the host's too.
    if (!record.ok()) continue;
    lineage.filter = record->filter;
    break;
  }
  return std::optional(std::move(lineage));
}

}  // namespace snapvm::cli::worktree

namespace snapvm::cli {

StatusOr<std::optional<v1::PathFilter>> FindBaselineFilter(const Client& client,
                                                           const std::string& ref) {
  ASSIGN_OR_RETURN(const v1::Snapshot snapshot, client.GetSnapshot(ref));
  ASSIGN_OR_RETURN(const auto lineage, worktree::TraceLineage(client, snapshot));
  return lineage ? std::optional(lineage->filter) : std::nullopt;
}

}  // namespace snapvm::cli
