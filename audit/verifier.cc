#include "audit/verifier.h"

#include <algorithm>

#include "audit/finding.h"
#include "audit/parse.h"
#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::audit {
namespace {

using v1::Finding;

constexpr int kMaxKeys = 64;

Status Changed(std::string_view how) { return FindingError(Finding::CHANGED, how); }

Status CheckEvent(const SealedEntry& sealed) {
  const std::string_view stored = sealed.stored.event();
  const v1::Event& event = sealed.event;
  if (stored.empty()) return FindingError(Finding::DROPPED, "its event is missing");
  // The suffix alone must not make a step of an event that has none.
  const bool has_step = event.step().state() != v1::Step::STATE_UNSPECIFIED;
  const std::string suffix = HeadSuffix(sealed.head, has_step);
  if (stored.ends_with(suffix) && event.sequence() == sealed.head.sequence &&
      event.record_head() == sealed.head.ToString() &&
      Hash::Of(stored.substr(0, stored.size() - suffix.size())).bytes() ==
          sealed.entry.event_hash()) {
    return OkStatus();
  }
  if (event.sequence() != sealed.head.sequence &&
      event.record_head().starts_with(Cat(event.sequence(), ":"))) {
    return FindingError(Finding::REORDERED,
                        Cat("event ", event.sequence(), " stands in its place"));
  }
  return Changed("its event is not the one that was signed");
}

const char* Verb(Finding::Kind kind) {
  switch (kind) {
    case Finding::CHANGED:
      return " was changed";
    case Finding::DROPPED:
      return " was dropped";
    case Finding::REORDERED:
      return " was moved";
    case Finding::CUT_OFF:
      return " was cut off";
    case Finding::REWRITTEN:
      return " was rewritten";
    default:
      return "";
  }
}

}  // namespace

StatusOr<SealedEntry> OpenEntry(records::StoredEntry stored) {
  SealedEntry sealed{.stored = std::move(stored)};
  records::Seal seal;
  if (!ParseBounded(sealed.stored.seal(), seal) || !ParseBounded(seal.entry(), sealed.entry) ||
      !ParseBounded(sealed.stored.event(), sealed.event)) {
    return Changed("it cannot be read");
  }
  sealed.head = {sealed.entry.sequence(), Hash::Of(seal.entry())};
  return sealed;
}

Status LocateFinding(const Status& status, const std::string& record_id, const std::string& name,
                     uint64_t sequence) {
  const std::optional<Finding> finding = FindingOf(status);
  if (!finding || !finding->session_id().empty()) return status;
  const std::string record = record_id == kDaemonRecord
                                 ? "the daemon's record"
                                 : Cat("session ", Quoted(name.empty() ? record_id : name));
  return FindingError(
      finding->kind(),
      Cat("entry ", sequence, " of ", record, Verb(finding->kind()), ": ", finding->message()),
      record_id, sequence);
}

StatusOr<Verifier> Verifier::Create(const v1::Trust& trust) {
  Verifier verifier;
  if (trust.keys_size() > kMaxKeys) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat(trust.keys_size(), " keys are more than the limit of ", kMaxKeys));
  }
  for (const std::string& text : trust.keys()) {
    const std::optional<std::string> key = ParseHex256(text);
    if (!key) {
      return Error(v1::INVALID_REQUEST, Cat(Quoted(text),
                                            " is not a key; give the 64 hexadecimal digits that "
                                            "'snapctl audit key' prints"));
    }
    verifier.trusted_keys_.insert(*key);
  }
  if (!trust.head().empty()) {
    ASSIGN_OR_RETURN(verifier.trusted_head_, Head::Parse(trust.head()));
  }
  return verifier;
}

void Verifier::SetSubject(const std::string& record_id) {
  subject_ = record_id;
  if (trusted_head_) {
    expected_[subject_].emplace(trusted_head_->sequence, Expected{trusted_head_->hash});
  }
}

StatusOr<History> Verifier::CheckRecord(const RecordSource& source, const EntryVisitor& visit) {
  History history;
  std::string key = source.usual_key;
  uint64_t wanted = 1;
  // Once an entry is not in its place, the rest is only searched for it.
  std::optional<uint64_t> usurper;
  const auto take = [&](records::StoredEntry stored) -> Status {
    const StatusOr<SealedEntry> sealed = OpenEntry(std::move(stored));
    if (usurper) {
      if (!sealed.ok() || sealed->head.sequence != wanted ||
          sealed->entry.record_id() != source.id) {
        return OkStatus();
      }
      return FindingError(Finding::REORDERED, Cat("entry ", *usurper, " stands in its place"));
    }
    RETURN_IF_ERROR(sealed.status());
    RETURN_IF_ERROR(CheckEntry(source, history, *sealed, key));
    if (sealed->head.sequence != wanted) {
      usurper = sealed->head.sequence;
      return OkStatus();
    }
    RETURN_IF_ERROR(CheckEvent(*sealed));
    RETURN_IF_ERROR(CheckExpected(source.id, sealed->head));
    RETURN_IF_ERROR(history.Add(*sealed));
    if (visit) RETURN_IF_ERROR(visit(*sealed));
    if (sealed->event.kind() == v1::Event::RELEASED) key.clear();
    ++wanted;
    return OkStatus();
  };
  Status status = source.read(take);
  if (usurper &&
      (status.ok() || FindingOf(status).value_or(Finding()).kind() != Finding::REORDERED)) {
    status = FindingError(Finding::DROPPED, Cat("entry ", *usurper, " stands in its place"));
  }
  if (status.ok()) status = CheckEnd(source, history);
  RETURN_IF_ERROR(LocateFinding(status, source.id, history.name(), wanted));

  if (!checked_.insert(source.id).second || checked_.contains(history.parent_id())) {
    return FindingError(Finding::DAMAGED,
                        Cat("session ", Quoted(history.name()),
                            " comes twice, or after the session that it is a fork of"));
  }
  if (const Head& parent = history.parent_head(); parent.sequence != 0) {
    expected_[history.parent_id()].emplace(parent.sequence, Expected{parent.hash, history.name()});
  }
  return history;
}

Status Verifier::CheckEntry(const RecordSource& source, const History& history,
                            const SealedEntry& sealed, std::string& key) {
  const records::Entry& entry = sealed.entry;
  records::Seal seal;
  if (!seal.ParseFromString(sealed.stored.seal()) ||
      !IsSigned(entry.signer(), Purpose::kEntry, sealed.head.hash, seal.signature())) {
    return Changed("its signature does not match it");
  }
  if (key.empty()) key = entry.signer();
  if (trusted_keys_.empty() && !source.any_keys && entry.signer() != key) {
    return FindingError(Finding::UNTRUSTED_KEY,
                        Cat("it is signed with the key ", Hex(entry.signer()), ", not with ",
                            Hex(key), "; if both are the daemon's, give both"));
  }
  if (!AcceptKey(entry.signer())) {
    return FindingError(
        Finding::UNTRUSTED_KEY,
        Cat("it is signed with the key ", Hex(entry.signer()), ", which is not among those given"));
  }
  if (entry.record_id() != source.id) return Changed("another record's entry is in its place");
  const Head& before = history.head();
  if (before.sequence > 0 && entry.sequence() == before.sequence + 1 &&
      entry.previous() != before.hash.bytes()) {
    return LocateFinding(
        FindingError(Finding::REWRITTEN, "the next entry was not made to follow it"), source.id,
        history.name(), before.sequence);
  }
  return OkStatus();
}

Status Verifier::CheckExpected(const std::string& id, const Head& head) {
  auto& heads = expected_[id];
  for (; !heads.empty() && heads.begin()->first == head.sequence; heads.erase(heads.begin())) {
    const Expected& expected = heads.begin()->second;
    if (expected.hash != head.hash) {
      return FindingError(Finding::REWRITTEN,
                          expected.fork.empty()
                              ? "the record up to there is not the one that has the expected head"
                              : Cat("the record up to there is not the one that ",
                                    Quoted(expected.fork), " was forked from"));
    }
    if (expected.fork.empty()) result_.set_head_matched(true);
  }
  return OkStatus();
}

Status Verifier::CheckEnd(const RecordSource& source, const History& history) {
  if (const auto& heads = expected_[source.id]; !heads.empty()) {
    const auto& [sequence, expected] = *heads.begin();
    return FindingError(Finding::CUT_OFF,
                        expected.fork.empty()
                            ? Cat("the expected head is at entry ", sequence)
                            : Cat(Quoted(expected.fork), " was forked at entry ", sequence));
  }
  const uint64_t count = history.head().sequence;
  if (count < source.entries || !history.whole()) {
    return FindingError(Finding::CUT_OFF,
                        Cat("the record should go on to entry ",
                            std::max(source.entries, history.Session().last_event())));
  }
  if (count > source.entries) {
    return LocateFinding(
        FindingError(Finding::CUT_OFF, "it is signed, but the session does not count it"),
        source.id, history.name(), source.entries + 1);
  }
  if (!source.last_key.empty() && trusted_keys_.empty() && !source.any_keys &&
      history.signer() != source.last_key) {
    return LocateFinding(
        FindingError(Finding::UNTRUSTED_KEY,
                     Cat("it is signed with the key ", Hex(history.signer()), ", not with ",
                         Hex(source.last_key), ", whose daemon owns the session")),
        source.id, history.name(), count);
  }
  expected_.erase(source.id);
  return OkStatus();
}

bool Verifier::AcceptKey(const std::string& key) {
  if (!trusted_keys_.empty() && !trusted_keys_.contains(key)) return false;
  if (keys_.size() >= kMaxKeys && !keys_.contains(key)) return false;
  if (keys_.insert(key).second) result_.add_keys(Hex(key));
  return true;
}

Status Verifier::AddRecord(const std::string& id, const History& history,
                           const std::function<StatusOr<bool>(const std::string&)>& present) {
  v1::VerifiedRecord record;
  record.set_session_id(id);
  record.set_session_name(Printable(history.name(), 128));
  record.set_parent_id(history.parent_id());
  if (history.head().sequence > 0) record.set_head(history.head().ToString());
  record.set_entries(history.head().sequence);
  record.set_steps(history.steps());
  record.set_snapshots(history.snapshots().size());
  for (const auto& [snapshot_id, snapshot] : history.snapshots()) {
    ASSIGN_OR_RETURN(const bool there, present(snapshot_id));
    if (there) continue;
    if (snapshot.expired) {
      record.set_expired_snapshots(record.expired_snapshots() + 1);
    } else if (snapshot.removed) {
      record.set_removed_snapshots(record.removed_snapshots() + 1);
    } else {
      record.set_absent_snapshots(record.absent_snapshots() + 1);
    }
  }
  auto& records = *result_.mutable_records();
  records.Add(std::move(record));
  if (id == subject_) records.SwapElements(0, records.size() - 1);
  return OkStatus();
}

StatusOr<v1::Verification> Verifier::Finish(const Status& checks) {
  if (!checks.ok()) {
    const std::optional<Finding> finding = FindingOf(checks);
    if (!finding) return checks;
    *result_.mutable_finding() = *finding;
    result_.clear_caveats();
    return result_;
  }
  result_.set_intact(true);
  result_.set_keys_trusted(!trusted_keys_.empty());
  AddCaveats();
  return result_;
}

void Verifier::AddCaveats() {
  if (!result_.keys_trusted()) {
    result_.add_caveats(
        result_.head_matched()
            ? "No key was given to trust: anyone could have added what follows the expected head."
            : "No key was given to trust: anyone could have rewritten it all and signed it anew.");
  }
  if (!result_.head_matched()) {
    result_.add_caveats(
        "No head was given: its end could have been cut off, and the key's holder could have "
        "rewritten it.");
  }
  if (!result_.has_checked_pages() && subject_ != kDaemonRecord) {
    result_.add_caveats("The pages of its snapshots, output and input were not read.");
  }
  if (const v1::Bundle::LeftOut& image = result_.bundle().left_out(); !image.snapshot().empty()) {
    result_.add_caveats(Cat("The bundle leaves out ", image.pages(), " pages of the image ",
                            Quoted(image.image()), ", which were not read. Only a daemon that has ",
                            "snapshot ", image.snapshot(), " can import it."));
  }
  uint64_t removed = 0;
  uint64_t expired = 0;
  uint64_t absent = 0;
  for (const v1::VerifiedRecord& record : result_.records()) {
    removed += record.removed_snapshots();
    expired += record.expired_snapshots();
    absent += record.absent_snapshots();
    if (record.parent_id().empty() || checked_.contains(record.parent_id())) continue;
    if (result_.caveats_size() > kMaxKeys) continue;
    result_.add_caveats(Cat("The record of session ", record.parent_id(), ", which ",
                            Quoted(record.session_name()),
                            " was forked from, is not there to be checked."));
  }
  const auto snapshots = [](uint64_t count) {
    return Cat(count, count == 1 ? " snapshot is" : " snapshots are");
  };
  if (removed > 0) {
    result_.add_caveats(Cat(snapshots(removed), " gone, by a removal that is on record."));
  }
  if (expired > 0) {
    result_.add_caveats(Cat(snapshots(expired), " gone, by an expiry that is on record."));
  }
  if (absent > 0) {
    result_.add_caveats(Cat(snapshots(absent), " gone, and these entries do not say why."));
  }
}

}  // namespace snapvm::audit
