#include "server/records/verification.h"

#include <map>
#include <optional>

#include "audit/bundle.h"
#include "audit/finding.h"
#include "server/records/chain.h"
#include "server/records/tables.h"

namespace snapvm::server {
namespace {

using audit::FindingError;
using audit::Hash;
using snapshot::Key;
using v1::Finding;

// Without what the daemon may change with no event, and what an import does.
std::string Facts(records::Session session, bool imported) {
  v1::Session& info = *session.mutable_info();
  if (imported || (info.state() != v1::Session::REMOVED && info.state() != v1::Session::IMPORTED)) {
    info.clear_state();
  }
  info.clear_pause_reason();
  info.clear_failure();
  info.clear_jail();
  ClearSharing(session);
  return audit::Canonical(session);
}

// Compares one record's tables with its chain, and keeps the difference of the earliest entry.
class TableCheck {
 public:
  explicit TableCheck(const StoredRecords& stored, std::string id)
      : stored_(stored), id_(std::move(id)) {}

  void Expect(const audit::SealedEntry& sealed) {
    ForEachDerived(sealed.entry, sealed.event,
                   [&](auto table, const std::string& key, const auto& record) {
                     expected_[Cat(table.prefix, key)] = {Hash::Of(audit::Canonical(record)),
                                                          sealed.head.sequence};
                   });
    if (sealed.event.kind() == v1::Event::POLICY_SET) {
      policy_ = {Hash::Of(audit::Canonical(sealed.event.policy())), sealed.head.sequence};
    }
  }

  // `session` is null for the daemon's record.
  Status CompareAll(const audit::History& history, const records::Session* session) {
    RETURN_IF_ERROR(Compare(snapshot::kSteps));
    RETURN_IF_ERROR(Compare(snapshot::kCommands));
    RETURN_IF_ERROR(Compare(snapshot::kStepCommands));
    RETURN_IF_ERROR(Compare(snapshot::kStepInputs));
    RETURN_IF_ERROR(Compare(snapshot::kExchanges));
    for (const auto& [key, expected] : expected_) {
      Note(expected.sequence, Finding::DROPPED, Cat("its record ", Quoted(key), " is missing"));
    }
    const uint64_t last = history.head().sequence;
    RETURN_IF_ERROR(CompareEventKeys(last));
    if (session == nullptr) return Outcome(history);

    const bool imported = IsImported(*session);
    if (Facts(*session, imported) != Facts(history.Session(), imported)) {
      Note(last, Finding::CHANGED, "the session is not as the entry describes it");
    }
    RETURN_IF_ERROR(ComparePolicy(imported));
    if (!imported) RETURN_IF_ERROR(FindStraySnapshots(history));
    return CompareSnapshots(history, /*need_own=*/!imported);
  }

  Status CompareSnapshots(const audit::History& history, bool need_own) {
    for (const auto& [id, covered] : history.snapshots()) {
      ASSIGN_OR_RETURN(auto snapshot, stored_.Find(snapshot::kSnapshots, id));
      if (!snapshot && need_own && covered.own && !covered.removed) {
        Note(covered.sequence, Finding::DROPPED,
             Cat("its snapshot ", id, " is missing, and no removal is on record"));
      } else if (snapshot &&
                 Hash::Of(audit::Canonical(audit::ImmutableFields(*std::move(snapshot)))) !=
                     covered.content) {
        Note(covered.sequence, Finding::CHANGED,
             Cat("its snapshot ", id, " is not the one that was signed"));
      }
    }
    return Outcome(history);
  }

 private:
  struct Expected {
    Hash content;
    uint64_t sequence = 0;
  };

  // Stands for the entry after the last.
  static constexpr uint64_t kNoEntry = UINT64_MAX;

  void Note(uint64_t sequence, Finding::Kind kind, std::string_view message) {
    if (!first_.ok() && sequence >= first_sequence_) return;
    first_ = FindingError(kind, message);
    first_sequence_ = sequence;
  }

  Status Outcome(const audit::History& history) const {
    if (first_.ok() || first_sequence_ != kNoEntry) {
      return audit::LocateFinding(first_, id_, history.name(), first_sequence_);
    }
    return FindingError(Finding::CHANGED,
                        Cat("session ", Quoted(history.name()), " has ", first_.message(),
                            ", which no entry covers"),
                        id_);
  }

  template <typename Record>
  Status Compare(snapshot::Table<Record> table) {
    const std::string prefix = Cat(table.prefix, Key(id_, ""));
    return stored_.view().Scan(prefix, "", [&](std::string_view rest, std::string_view value) {
      const std::string key = Cat(prefix, rest);
      const auto expected = expected_.extract(key);
      Record record;
      if (expected.empty()) {
        Note(kNoEntry, Finding::CHANGED, Cat("the record ", Quoted(key)));
      } else if (!record.ParseFromString(std::string(value)) ||
                 Hash::Of(audit::Canonical(record)) != expected.mapped().content) {
        Note(expected.mapped().sequence, Finding::CHANGED,
             Cat("its record ", Quoted(key), " is not the one that was signed"));
      }
      return true;
    });
  }

  // The log is read from a sequence number on, so an event under another key can be passed over.
  Status CompareEventKeys(uint64_t last) {
    uint64_t sequence = 0;
    const auto visit = [&](std::string_view key, std::string_view) {
      if (++sequence > last) {
        Note(sequence, Finding::DROPPED, "the log has an event that no entry signs");
      } else if (key != snapshot::KeyPart(sequence)) {
        Note(sequence, Finding::REORDERED, Cat("the log has ", Quoted(key), " in its place"));
      } else {
        return true;
      }
      return false;
    };
    return stored_.view().Scan(Cat(snapshot::kEvents.prefix, Key(id_, "")), "", visit);
  }

  // An imported session's policy is not put in force.
  Status ComparePolicy(bool imported) {
    ASSIGN_OR_RETURN(const auto policy, stored_.Find(kPolicies, id_));
    if (imported || !policy_) {
      if (policy) Note(kNoEntry, Finding::CHANGED, "a policy in force");
    } else if (!policy || Hash::Of(audit::Canonical(*policy)) != policy_->content) {
      Note(policy_->sequence, Finding::CHANGED, "the policy in force is not the one that it set");
    }
    return OkStatus();
  }

  Status FindStraySnapshots(const audit::History& history) {
    const auto visit = [&](std::string_view, std::string_view value) {
      records::Link link;
      if (!link.ParseFromString(std::string(value)) || !history.snapshots().contains(link.id())) {
        Note(kNoEntry, Finding::CHANGED, Cat("the snapshot ", Quoted(link.id())));
      }
      return true;
    };
    return stored_.view().Scan(Cat(snapshot::kSessionSnapshots.prefix, Key(id_, "")), "", visit);
  }

  const StoredRecords& stored_;
  const std::string id_;
  std::map<std::string, Expected> expected_;  // By key, as the latest entry to write it had it.
  std::optional<Expected> policy_;
  Status first_;
  uint64_t first_sequence_ = 0;
};

class Verification {
 public:
  Verification(Database& db, const StoredRecords& stored, audit::Verifier& verifier,
               const audit::Progress& progress)
      : db_(db), stored_(stored), verifier_(verifier), progress_(progress) {}

  void AcceptAnyKeys() { any_keys_ = true; }

  void ReadPagesToo() {
    const auto get = [this](const Hash& id) { return store().Get(id); };
    const auto reach = [this](const audit::Walker::Reached& object) {
      return object.page ? audit::CheckIsPage(object.id, store().Get(object.id))
                         : progress_("Checking", 0, 0);
    };
    walker_.emplace(audit::Walker::Objects{get, reach},
                    audit::IndexFilesIn(db_.scratch_directory()));
  }

  Status OfDaemon() {
    verifier_.SetSubject(audit::kDaemonRecord);
    ASSIGN_OR_RETURN(const auto link, stored_.Find(kDaemonHead, ""));
    const audit::Head head = audit::Head::Parse(link ? link->id() : "").value_or(audit::Head());
    return Check(stored_.Whole(audit::kDaemonRecord, head.sequence), nullptr, /*whole=*/true);
  }

  StatusOr<records::Session> OfSessionAlone(const std::string& id) {
    verifier_.SetSubject(id);
    ASSIGN_OR_RETURN(records::Session session, stored_.Session(id));
    RETURN_IF_ERROR(Check(stored_.Whole(id, session.last_event()), &session, /*whole=*/true));
    return session;
  }

  Status OfSession(const Caller& caller, const std::string& id) {
    ASSIGN_OR_RETURN(const records::Session session, OfSessionAlone(id));
    ASSIGN_OR_RETURN(const auto ancestors, stored_.Ancestors(caller, session));
    for (const auto& [ancestor, entries] : ancestors) {
      RETURN_IF_ERROR(
          Check(stored_.Start(ancestor.info().id(), entries), &ancestor, /*whole=*/false));
    }
    if (walker_) verifier_.result().set_checked_pages(walker_->pages());
    if (IsImported(session)) {
      verifier_.result().add_caveats("It was imported: this daemon saw none of it happen.");
    } else if (std::ranges::any_of(verifier_.result().keys(), [&](const std::string& key) {
                 return key != Hex(db_.signer().key());
               })) {
      verifier_.result().add_caveats("Some of it is signed with another key than this daemon's.");
    }
    return OkStatus();
  }

 private:
  storage::Store& store() const { return db_.store(); }

  Status Check(audit::RecordSource source, const records::Session* session, bool whole) {
    const std::string& own_key = db_.signer().key();
    if (session != nullptr && !session->info().bucket_id().empty()) {
      // It may have begun on another daemon.
      if (whole && !session->info().released()) source.last_key = own_key;
    } else if (session == nullptr || !IsImported(*session)) {
      source.usual_key = own_key;
    }
    source.any_keys = any_keys_;
    const auto present = [this](const std::string& id) { return stored_.HasSnapshot(id); };
    TableCheck tables(stored_, source.id);
    const auto visit = [&](const audit::SealedEntry& sealed) -> Status {
      if (whole) tables.Expect(sealed);
      if (walker_) RETURN_IF_ERROR(walker_->Walk(sealed.entry, present));
      return progress_("Checking", sealed.head.sequence, source.entries);
    };
    ASSIGN_OR_RETURN(const audit::History history, verifier_.CheckRecord(source, visit));
    RETURN_IF_ERROR(whole ? tables.CompareAll(history, session)
                          : tables.CompareSnapshots(history, /*need_own=*/false));
    return verifier_.AddRecord(source.id, history, present);
  }

  Database& db_;
  const StoredRecords& stored_;
  audit::Verifier& verifier_;
  const audit::Progress& progress_;
  std::optional<audit::Walker> walker_;
  bool any_keys_ = false;
};

}  // namespace

StatusOr<v1::Verification> VerifyStoredRecord(Database& db, const Caller& caller,
                                              const std::string& id, audit::Verifier& verifier,
                                              bool read_pages, const audit::Progress& progress) {
  const StoredRecords stored(db.store());
  Verification verification(db, stored, verifier, progress);
  if (read_pages) verification.ReadPagesToo();
  return verifier.Finish(id == audit::kDaemonRecord ? verification.OfDaemon()
                                                    : verification.OfSession(caller, id));
}

Status CheckStoredRecord(Database& db, const StoredRecords& stored, const std::string& id,
                         const audit::Progress& progress) {
  ASSIGN_OR_RETURN(audit::Verifier verifier, audit::Verifier::Create({}));
  Verification verification(db, stored, verifier, progress);
  verification.AcceptAnyKeys();
  return id == audit::kDaemonRecord ? verification.OfDaemon()
                                    : verification.OfSessionAlone(id).status();
}

}  // namespace snapvm::server
