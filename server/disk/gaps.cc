#include "server/disk/gaps.h"

#include <algorithm>
#include <utility>

#include "proto/errors.h"

namespace snapvm::server {
namespace {

using v1::EvidenceGap;

constexpr size_t kMaxGaps = 100;
constexpr size_t kEventsAtOnce = 256;
constexpr size_t kMaxGapMessageBytes = 600;

bool Continues(const EvidenceGap& first, const EvidenceGap& second) {
  return first.cause() == second.cause() && first.session_id() == second.session_id() &&
         first.has_last_step() && second.has_first_step() &&
         first.last_step() + 1 == second.first_step();
}

std::string WholeMessage(const EvidenceGap& gap, const std::string& session_name) {
  if (!gap.has_first_step()) return gap.message();
  const bool one = gap.first_step() == gap.last_step();
  const std::string steps = one ? Cat("step ", gap.first_step())
                                : Cat("steps ", gap.first_step(), " to ", gap.last_step());
  const char* verdict =
      gap.cause() == EvidenceGap::NOT_SYNCED ? " not captured in full: " : " not captured: ";
  return Cat(steps, " of ", Quoted(session_name), one ? " is" : " are", verdict, gap.message());
}

}  // namespace

void GapList::Add(EvidenceGap gap, const std::string& session_name) {
  if (left_out_ == 0 && !items_.empty() && Continues(items_.back().gap, gap)) {
    items_.back().gap.set_last_step(gap.last_step());
  } else if (items_.size() + 1 < kMaxGaps) {
    items_.push_back({std::move(gap), session_name});
  } else {
    ++left_out_;
  }
}

void GapList::Append(GapList& later) {
  for (Item& item : std::exchange(later.items_, {})) Add(std::move(item.gap), item.session_name);
  left_out_ += std::exchange(later.left_out_, 0);
}

Gaps GapList::Take() {
  Gaps gaps;
  for (Item& item : std::exchange(items_, {})) {
    item.gap.set_message(Printable(WholeMessage(item.gap, item.session_name), kMaxGapMessageBytes));
    gaps.Add(std::move(item.gap));
  }
  if (std::exchange(left_out_, 0) > 0) {
    gaps.Add()->set_message("more is not captured than can be listed here; the log has it all");
  }
  return gaps;
}

StatusOr<GapFinder> GapFinder::For(const snapshot::Catalog& catalog, const v1::Session& session) {
  ASSIGN_OR_RETURN(const auto head, catalog.Find(snapshot::kSnapshots, session.head_snapshot()));
  return GapFinder(catalog, session.id(), !head || head->info().cause() == v1::Snapshot::REMOVAL);
}

StatusOr<std::optional<EvidenceGap>> GapFinder::Add(const v1::Event& event) {
  if (const std::optional<std::string> loss = losses_.Add(event)) {
    return Make(EvidenceGap::NO_LAST_SNAPSHOT, std::nullopt,
                Cat("what the session did between its snapshot and entry ", event.sequence(),
                    " of its log is not captured: ", *loss));
  }
  const v1::Step& step = event.step();
  std::optional<uint64_t> number;
  if (event.kind() == v1::Event::STEP_ENDED) {
    if (!TouchesMachine(step)) return std::nullopt;
    number = step.number();
    if (step.snapshot().empty()) {
      return step.state() == v1::Step::INTERRUPTED
                 ? Make(EvidenceGap::INTERRUPTED, number, "the machine went away before the end")
                 : Make(EvidenceGap::NO_SNAPSHOT, number, "snapshots were taken only on request");
    }
  }
  if (!NamesHead(event)) return std::nullopt;
  ASSIGN_OR_RETURN(const auto record, catalog_.Find(snapshot::kSnapshots, event.snapshot()));
  if (!record) {
    if (!number) return std::nullopt;
    return Make(EvidenceGap::SNAPSHOT_GONE, number, "the snapshot has expired or been removed");
  }
  if (record->info().disk_synced()) return std::nullopt;
  EvidenceGap gap = Make(EvidenceGap::NOT_SYNCED, number,
                         number ? "the guest did not sync its disk"
                                : Cat("the guest did not sync its disk for snapshot ",
                                      event.snapshot(), ", which may lack its latest writes"));
  gap.set_snapshot(event.snapshot());
  return gap;
}

EvidenceGap GapFinder::Unfinished(uint64_t step) const {
  return Make(EvidenceGap::STILL_RUNNING, step, "the command or transfer has not ended");
}

EvidenceGap GapFinder::Make(EvidenceGap::Cause cause, std::optional<uint64_t> step,
                            const std::string& why) const {
  EvidenceGap gap;
  gap.set_cause(cause);
  gap.set_session_id(session_id_);
  if (step) {
    gap.set_first_step(*step);
    gap.set_last_step(*step);
  }
  gap.set_message(why);
  return gap;
}

Status ForEachEvent(const snapshot::Catalog& catalog, const std::string& session_id, uint64_t first,
                    uint64_t last, const std::function<Status(const v1::Event&)>& take) {
  std::string after = snapshot::KeyPart(std::max<uint64_t>(first, 1) - 1);
  while (true) {
    std::vector<v1::Event> events;
    const auto gather = [&](std::string_view key, v1::Event& event) -> StatusOr<bool> {
      if (event.sequence() > last) return false;
      after = key;
      events.push_back(std::move(event));
      return events.size() < kEventsAtOnce;
    };
    RETURN_IF_ERROR(
        catalog.Scan(snapshot::kEvents, snapshot::Key(session_id, ""), std::string(after), gather));
    for (const v1::Event& event : events) RETURN_IF_ERROR(take(event));
    if (events.size() < kEventsAtOnce) return OkStatus();
  }
}

}  // namespace snapvm::server
