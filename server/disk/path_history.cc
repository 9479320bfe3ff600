#include "server/disk/path_history.h"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "base/units.h"
#include "server/disk/readers.h"
#include "server/snapshots.h"

namespace snapvm::server {
namespace {

constexpr size_t kEventsAtOnce = 256;
constexpr int kMaxSteps = 16;
constexpr int kMaxOtherSteps = 1000;
constexpr uint64_t kMaxChanges = 100;
constexpr size_t kMaxChangeBytes = kMiB;

// Whether the session stood on the event's snapshot, if it names one.
bool NamesHead(const v1::Event& event) {
  switch (event.kind()) {
    case v1::Event::STEP_ENDED:
    case v1::Event::SNAPSHOT_TAKEN:
    case v1::Event::PAUSED:
    case v1::Event::COMMAND_ENDED:
      return !event.snapshot().empty();
    default:
      return false;
  }
}

// The others end in whatever snapshot was there already.
bool TouchesMachine(const v1::Step& step) {
  return step.kind() != v1::Step::UPDATE && step.kind() != v1::Step::SET_POLICY;
}

// Is fed a session's events in order.
class History {
 public:
  History(Context& context, const DiskAccess& access, const std::string& path,
          const std::function<Status(v1::PathChange&)>& take)
      : context_(context), access_(access), path_(path), take_(take) {}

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
    if (NamesHead(event) && together_) {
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
    EndStretch(rest);
    return Report(rest);
  }

 private:
  // Compares the latest snapshot with the one before it.
  Status Advance() {
    if (next_.snapshot().empty()) return OkStatus();
    v1::PathChange change = std::exchange(next_, {});
    StatusOr<PinnedSnapshot> after = PinSnapshot(context_, change.snapshot());
    if (ReasonOf(after.status()) == v1::SNAPSHOT_NOT_FOUND) {
      ++missing_;
      return OkStatus();
    }
    RETURN_IF_ERROR(after.status());
    EndStretch(change);
    if (const std::optional<PinnedSnapshot> before = std::exchange(before_, *std::move(after))) {
      change.set_snapshot_before(before->info().id());
      RETURN_IF_ERROR(Compare(before->record.disk(), before_->record.disk(), change));
    }
    return Report(change);
  }

  void EndStretch(v1::PathChange& change) {
    change.set_missing_snapshots(std::exchange(missing_, 0));
    for (const v1::Step& step : change.steps()) ran_.erase(step.number());
    for (const uint64_t number : std::exchange(ran_, {})) {
      if (change.other_steps_size() < kMaxOtherSteps) change.add_other_steps(number);
    }
  }

  // A file may have come and gone in removed snapshots, so silence about those would mislead.
  Status Report(v1::PathChange& change) {
    const bool known_same =
        change.changes().empty() && change.problem().empty() && change.missing_snapshots() == 0;
    return known_same ? OkStatus() : take_(change);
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
      change.set_truncated(response.truncated() || bytes > kMaxChangeBytes);
      return OkStatus();
    };
    Status status = CompareDisks(context_, access_,
                                 {.before = before,
                                  .after = after,
                                  .path = path_,
                                  .omit_hunks = true,
                                  .max_changes = kMaxChanges},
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

  Context& context_;
  const DiskAccess& access_;
  const std::string& path_;
  const std::function<Status(v1::PathChange&)>& take_;

  std::optional<PinnedSnapshot> before_;
  uint32_t missing_ = 0;
  v1::PathChange next_;
  bool together_ = false;  // No step has begun since next_'s snapshot.
  uint64_t last_step_ = 0;
  // Steps that have not ended; that have ended since next_; and that ran from before_ to next_.
  std::set<uint64_t> open_;
  std::set<uint64_t> ended_;
  std::set<uint64_t> ran_;
};

}  // namespace

Status ListPathChanges(Context& context, const DiskAccess& access, const std::string& path,
                       const std::function<Status(v1::PathChange&)>& take) {
  RETURN_IF_ERROR(CheckDiskPath(path));
  History history(context, access, path, take);
  // A scan holds the store's view of its records, so none is open while a caller is waited for.
  for (std::string after;;) {
    std::vector<v1::Event> events;
    const auto gather = [&](std::string_view key, v1::Event& event) -> StatusOr<bool> {
      after = key;
      events.push_back(std::move(event));
      return events.size() < kEventsAtOnce;
    };
    RETURN_IF_ERROR(context.catalog.Scan(snapshot::kEvents, snapshot::Key(access.session_id, ""),
                                         std::string(after), gather));
    for (const v1::Event& event : events) RETURN_IF_ERROR(history.Add(event));
    if (events.size() < kEventsAtOnce) return history.Finish();
  }
}

}  // namespace snapvm::server
