#include "audit/history.h"

#include <algorithm>
#include <vector>

#include "audit/finding.h"
#include "audit/verifier.h"
#include "base/text.h"

namespace snapvm::audit {
namespace {

constexpr size_t kIdDigits = 32;
constexpr size_t kCommandIdDigits = 12;

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Status Require(bool condition, std::string_view otherwise) {
  if (condition) return OkStatus();
  return FindingError(v1::Finding::DAMAGED, Cat("it is signed, but ", otherwise));
}

bool HasCommit(const records::Entry& entry) {
  return entry.has_session() || !entry.snapshots().empty() || !entry.commands().empty() ||
         !entry.step_commands().empty() || !entry.step_inputs().empty() ||
         !entry.exchanges().empty();
}

}  // namespace

bool IsId(std::string_view text) { return IsHex(text, kIdDigits); }

bool HasSaneTimes(const google::protobuf::Message& message) {
  using google::protobuf::FieldDescriptor;
  constexpr int64_t kYearSeconds = int64_t{365} * 86400;
  constexpr int32_t kSecondNanos = 1'000'000'000;
  if (const auto* time = dynamic_cast<const google::protobuf::Timestamp*>(&message)) {
    return time->seconds() >= 0 && time->seconds() < 230 * kYearSeconds && time->nanos() >= 0 &&
           time->nanos() < kSecondNanos;
  }
  if (const auto* span = dynamic_cast<const google::protobuf::Duration*>(&message)) {
    return span->seconds() > -100 * kYearSeconds && span->seconds() < 100 * kYearSeconds &&
           span->nanos() > -kSecondNanos && span->nanos() < kSecondNanos &&
           (span->seconds() == 0 || span->nanos() == 0 ||
            (span->seconds() < 0) == (span->nanos() < 0));
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  return std::ranges::all_of(fields, [&](const FieldDescriptor* field) {
    if (field->message_type() == nullptr) return true;
    if (!field->is_repeated()) return HasSaneTimes(reflection.GetMessage(message, field));
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      if (!HasSaneTimes(reflection.GetRepeatedMessage(message, field, i))) return false;
    }
    return true;
  });
}

Status History::Add(const SealedEntry& sealed) {
  const records::Entry& entry = sealed.entry;
  if (entry.record_id() != kDaemonRecord) {
    RETURN_IF_ERROR(whole() ? AddCommit(entry)
                            : Require(!HasCommit(entry), "begins a commit inside another"));
    RETURN_IF_ERROR(AddEvent(sealed.event));
  }
  head_ = sealed.head;
  signer_ = entry.signer();
  const bool ends_commit = head_.sequence == session_.last_event();
  return Require(!ends_commit || (steps_ > 0 && session_.info().last_step() == steps_ - 1),
                 "miscounts the session's steps");
}

records::Session History::Session() const {
  records::Session session = session_;
  *session.mutable_info()->mutable_labels() = labelled_.labels();
  if (const auto& environment = labelled_.settings().environment(); !environment.empty()) {
    *session.mutable_info()->mutable_settings()->mutable_environment() = environment;
  }
  session.mutable_info()->set_record_head(head_.ToString());
  return session;
}

Status History::CheckOwnSnapshots(
    const std::function<StatusOr<bool>(const std::string&)>& present) const {
  Status first;
  uint64_t sequence = UINT64_MAX;
  for (const auto& [id, snapshot] : snapshots_) {
    if (!snapshot.own || snapshot.removed || snapshot.sequence >= sequence) continue;
    ASSIGN_OR_RETURN(const bool there, present(id));
    if (there) continue;
    sequence = snapshot.sequence;
    first = FindingError(v1::Finding::DROPPED,
                         Cat("its snapshot ", id, " is missing, and no removal is on record"));
  }
  return LocateFinding(first, created_.id(), name(), sequence);
}

Status History::AddCommit(const records::Entry& entry) {
  session_ = entry.session();
  const v1::Session& info = session_.info();
  RETURN_IF_ERROR(Require(info.id() == entry.record_id() && !info.throw_away() &&
                              session_.last_event() >= entry.sequence(),
                          "does not describe its session"));
  if (entry.sequence() == 1 || entry.relabelled()) labelled_ = info;
  if (entry.sequence() == 1) {
    created_ = info;
    created_.clear_labels();
    const bool linked = entry.parent_sequence() != 0;
    RETURN_IF_ERROR(Require(entry.previous().size() == (linked ? Hash::kBytes : 0) &&
                                (IsId(parent_id()) || (!linked && parent_id().empty())),
                            "has a malformed origin"));
    if (linked) parent_head_ = {entry.parent_sequence(), Hash::FromBytes(entry.previous())};
  }
  RETURN_IF_ERROR(Require(info.name() == name() && info.origin().session_id() == parent_id(),
                          "changes the session's name or origin"));

  for (const records::Snapshot& snapshot : entry.snapshots()) {
    const v1::Snapshot& about = snapshot.info();
    const Snapshot covered{.content = Hash::Of(Canonical(snapshot)),
                           .sequence = entry.sequence(),
                           .own = about.session_id() == info.id()};
    const Snapshot& first = snapshots_.try_emplace(about.id(), covered).first->second;
    RETURN_IF_ERROR(Require(IsId(about.id()) && about.names().empty() && !about.kept() &&
                                (about.session_id().empty() || IsId(about.session_id())) &&
                                first.content == covered.content,
                            Cat("has a malformed snapshot ", Quoted(about.id()))));
  }
  for (const records::Command& command : entry.commands()) {
    RETURN_IF_ERROR(
        Require(IsHex(command.info().id(), kCommandIdDigits), "has a malformed command"));
  }
  for (const records::Exchange& exchange : entry.exchanges()) {
    const auto has_begun = [&](uint64_t step) { return step <= info.last_step(); };
    RETURN_IF_ERROR(
        Require(exchange.steps_size() <= kMaxStepsOfExchange &&
                    std::all_of(exchange.steps().begin(), exchange.steps().end(), has_begun),
                "has a malformed request"));
  }
  const auto is_open = [&](const auto& item) {
    return item.first <= info.last_step() && !HasEnded(item.first);
  };
  RETURN_IF_ERROR(
      Require(std::all_of(entry.step_commands().begin(), entry.step_commands().end(), is_open) &&
                  std::all_of(entry.step_inputs().begin(), entry.step_inputs().end(), is_open),
              "has records of a step that has ended, or has not begun"));
  return Require(snapshots_.contains(info.head_snapshot()),
                 "puts the session on a snapshot that the record does not cover");
}

Status History::AddEvent(const v1::Event& event) {
  const bool was_released = std::exchange(released_, event.kind() == v1::Event::RELEASED);
  RETURN_IF_ERROR(Require(was_released == (event.kind() == v1::Event::CLAIMED),
                          "is a claim with no release before it, or follows one with no claim"));
  if (event.kind() == v1::Event::SNAPSHOT_REMOVED) {
    const auto found = snapshots_.find(event.snapshot());
    if (found != snapshots_.end()) found->second.removed = true;
  }
  if (event.kind() == v1::Event::SNAPSHOTS_EXPIRED) {
    for (const std::string& id : event.expired_snapshots()) {
      const auto found = snapshots_.find(id);
      if (found != snapshots_.end()) found->second.removed = found->second.expired = true;
    }
  }
  if (!event.has_step()) return OkStatus();
  const v1::Step& step = event.step();
  RETURN_IF_ERROR(Require(step.number() <= steps_, "skips a step"));
  // Calls read what the latest entry says of a step. So one that is added after a trusted head
  // could otherwise put a clean snapshot, or other output, in the place of what that head covers.
  RETURN_IF_ERROR(Require(!HasEnded(step.number()),
                          Cat("tells step ", step.number(), " anew, after it has ended")));
  if (step.state() == v1::Step::RUNNING) {
    open_steps_.insert(step.number());
  } else {
    open_steps_.erase(step.number());
  }
  steps_ = std::max(steps_, step.number() + 1);
  const auto covered = [&](const std::string& id) { return id.empty() || snapshots_.contains(id); };
  return Require(covered(step.snapshot()) && covered(step.snapshot_before()),
                 "its step names a snapshot that the record does not cover");
}

}  // namespace snapvm::audit
