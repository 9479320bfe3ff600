#include "server/disk/path_history.h"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "base/units.h"
#include "filetree/filter/path_filter.h"
#include "server/disk/gaps.h"
#include "server/records/snapshots.h"

namespace snapvm::server {
namespace {

constexpr int kMaxSteps = 16;
constexpr int kMaxOtherSteps = 1000;
constexpr uint64_t kMaxChanges = 100;
constexpr size_t kMaxChangeBytes = kMiB;

// Is fed a session's events in order.
class History {
 public:
  History(Database& db, DiskReaders& readers, const DiskAccess& access, std::string session_name,
          GapFinder finder, const v1::ListPathChangesRequest& request,
          const DiskReaders::Take<v1::ListPathChangesResponse>& take)
      : db_(db),
        readers_(readers),
        access_(access),
        session_name_(std::move(session_name)),
        finder_(std::move(finder)),
        request_(request),
        take_(take) {}

  Status Add(const v1::Event& event) {
    if (NamesHead(event) && event.snapshot() != next_.snapshot()) {
      RETURN_IF_ERROR(Advance());
      next_.set_snapshot(event.snapshot());
      *next_.mutable_time() = event.time();
      together_ = true;
    } else if (event.has_step() && !open_.contains(event.step().number())) {
      together_ = false;
    }
    if (event.has_step()) NoteStep(event);
    ASSIGN_OR_RETURN(std::optional<v1::EvidenceGap> gap, finder_.Add(event));
    if (gap) later_gaps_.Add(*std::move(gap), session_name_);
    if (NamesHead(event) && together_) {
      gaps_.Append(later_gaps_);
      next_.set_last_step(last_step_);
      ran_.merge(ended_);
      ran_.insert(open_.begin(), open_.end());
    }
    return OkStatus();
  }

  Status Finish() {
    RETURN_IF_ERROR(Advance());
    v1::PathChange rest;
    if (before_) rest.set_snapshot_before(before_->info().id());
    rest.set_last_step(last_step_);
    gaps_.Append(later_gaps_);
    for (const uint64_t step : open_) gaps_.Add(finder_.Unfinished(step), session_name_);
    ran_.merge(ended_);
    ran_.merge(open_);
    EndStretch(rest);
    RETURN_IF_ERROR(Report(rest));
    return response_.hidden_paths() == 0 ? OkStatus() : take_(response_);
  }

 private:
  // Compares the latest snapshot with the one before it.
  Status Advance() {
    if (next_.snapshot().empty()) return OkStatus();
    v1::PathChange change = std::exchange(next_, {});
    StatusOr<LockedSnapshot> after = LockSnapshot(db_, change.snapshot());
    if (ReasonOf(after.status()) == v1::SNAPSHOT_NOT_FOUND) {
      ++missing_;
      return OkStatus();
    }
    RETURN_IF_ERROR(after.status());
    EndStretch(change);
    if (!after->info().disk_synced()) {
      // What these wrote may reach the disk only by a later snapshot.
      ran_.insert(change.other_steps().begin(), change.other_steps().end());
      for (const v1::Step& step : change.steps()) ran_.insert(step.number());
    }
    for (v1::Step& step : *change.mutable_steps()) {
      step.set_disk_unsynced(!after->info().disk_synced());
    }
    if (const std::optional<LockedSnapshot> before = std::exchange(before_, *std::move(after))) {
      change.set_snapshot_before(before->info().id());
      RETURN_IF_ERROR(Compare(before->record.disk(), before_->record.disk(), change));
    }
    return Report(change);
  }

  void EndStretch(v1::PathChange& change) {
    change.set_missing_snapshots(std::exchange(missing_, 0));
    *change.mutable_gaps() = gaps_.Take();
    for (const v1::Step& step : change.steps()) {
      ran_.erase(step.number());
      if (step.turn().has_command_step()) ran_.erase(step.turn().command_step());
    }
    for (const uint64_t number : std::exchange(ran_, {})) {
      if (change.other_steps_size() < kMaxOtherSteps) change.add_other_steps(number);
    }
  }

  // A file may have changed where no disk shows it, so silence about that would mislead.
  Status Report(v1::PathChange& change) {
    const bool known_same = change.changes().empty() && change.problem().empty() &&
                            change.missing_snapshots() == 0 && change.gaps().empty();
    if (known_same) return OkStatus();
    v1::ListPathChangesResponse response = std::exchange(response_, {});
    *response.mutable_change() = std::move(change);
    return take_(response);
  }

  void NoteStep(const v1::Event& event) {
    const v1::Step& step = event.step();
    last_step_ = std::max(last_step_, step.number());
    if (!TouchesMachine(step)) return;
    if (event.kind() == v1::Event::STEP_STARTED) open_.insert(step.number());
    if (event.kind() != v1::Event::STEP_ENDED) return;
    open_.erase(step.number());
    ended_.insert(step.number());
    if (together_ && NamesHead(event) && next_.steps_size() < kMaxSteps) {
      (*next_.add_steps() = step).clear_labels();
    }
  }

  Status Compare(const records::Volume& before, const records::Volume& after,
                 v1::PathChange& change) {
    if (before.root() == after.root()) return OkStatus();
    size_t bytes = 0;
    const auto keep = [&](v1::DiffDisksResponse& response) {
      for (v1::DiskChange& file : *response.mutable_changes()) {
        bytes += file.ByteSizeLong();
        if (bytes <= kMaxChangeBytes) *change.add_changes() = std::move(file);
      }
      response_.set_hidden_paths(response_.hidden_paths() + response.hidden_paths());
      change.set_truncated(response.truncated() || bytes > kMaxChangeBytes);
      return OkStatus();
    };
    Status status =
        readers_.Compare(access_,
                         {.before = before,
                          .after = after,
                          .path = request_.path(),
                          .omit_hunks = true,
                          .max_changes = kMaxChanges,
                          .filter = request_.has_filter() ? &request_.filter() : nullptr},
                         keep);
    switch (ReasonOf(status)) {
      case v1::DISK_UNREADABLE:
      case v1::LIMIT_EXCEEDED:
        // A guest that spoils its disk for a while must not hide the rest of its history.
        change.set_problem(std::string(status.message()));
        return OkStatus();
      case v1::FILE_NOT_FOUND:
      case v1::FILE_NOT_DIRECTORY:
        return OkStatus();
      default:
        return status;
    }
  }

  Database& db_;
  DiskReaders& readers_;
  const DiskAccess& access_;
  const std::string session_name_;
  GapFinder finder_;
  const v1::ListPathChangesRequest& request_;
  const DiskReaders::Take<v1::ListPathChangesResponse>& take_;

  v1::ListPathChangesResponse response_;  // The next one, with what has been hidden so far.
  std::optional<LockedSnapshot> before_;
  uint32_t missing_ = 0;
  v1::PathChange next_;
  bool together_ = false;  // No step has begun since next_'s snapshot.
  uint64_t last_step_ = 0;
  // Steps that have not ended; that have ended since next_; and that ran from before_ to next_.
  std::set<uint64_t> open_;
  std::set<uint64_t> ended_;
  std::set<uint64_t> ran_;
  // Those from before_ to next_, and those since.
  GapList gaps_;
  GapList later_gaps_;
};

}  // namespace

Status ListPathChanges(Database& db, DiskReaders& readers, const DiskAccess& access,
                       const v1::Session& session, const v1::ListPathChangesRequest& request,
                       const DiskReaders::Take<v1::ListPathChangesResponse>& take) {
  RETURN_IF_ERROR(CheckDiskPath(request.path()));
  if (request.has_filter()) RETURN_IF_ERROR(filetree::PathFilter::Check(request.filter()));
  ASSIGN_OR_RETURN(GapFinder finder, GapFinder::For(db.catalog(), session));
  History history(db, readers, access, session.name(), std::move(finder), request, take);
  RETURN_IF_ERROR(ForEachEvent(db.catalog(), session.id(), 0, UINT64_MAX,
                               [&](const v1::Event& event) { return history.Add(event); }));
  return history.Finish();
}

}  // namespace snapvm::server
