// One change to a session's records, built up and then committed whole.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/core/caller.h"
#include "server/core/validation.h"
#include "server/records/database.h"
#include "server/records/request.h"

namespace snapvm::server {

// What a caller asked for, as its step will show it.
struct StepIntent {
  v1::Step::Kind kind;
  std::string summary;  // Any bytes, of any length.
  const Labels& labels;
  const Request& request;
  std::string command_id;
  std::string tool;
  // For Steps::Run: where its work leaves `payload` and `dropped_bytes`, if it has any.
  const records::StepInput* input = nullptr;
  const v1::Turn* turn = nullptr;  // For a step that the guest begins, which has no input.
  const v1::RestoredFiles* restored = nullptr;
};

// Edits a copy of a session's record, and adds what goes with that to a transaction. Events, steps,
// commands and inputs reach the transaction in Finish, which signs them into the session's chain.
class SessionChange {
 public:
  SessionChange(Database& db, records::Session record, snapshot::Transaction& transaction)
      : db_(db),
        record_(std::move(record)),
        former_head_(record_.info().head_snapshot()),
        transaction_(transaction) {
    transaction.KeepAlive(db.store().TakeGuard());
  }

  v1::Session& info() { return *record_.mutable_info(); }
  const std::string& id() const { return record_.info().id(); }
  snapshot::Transaction& transaction() { return transaction_; }
  const google::protobuf::RepeatedField<uint64_t>& open_steps() const {
    return record_.open_steps();
  }
  bool IsOpen(uint64_t step) const;

  // Clears what belonged to the state before.
  void SetState(v1::Session::State state);

  void SetHead(const v1::Snapshot& snapshot);

  std::optional<records::Agent> agent() const;
  void SetAgent(const std::optional<records::Agent>& agent);

  // Only so may a session's labels or its environment change, and with an event.
  void MarkRelabelled() { relabelled_ = true; }

  // For a session that is paused. The `ttl` of one with `pause_at_ttl` stops if it is put aside.
  void SetPauseReason(v1::Session::PauseReason reason);

  // Counts its `ttl` from now, unless that has stopped.
  void RenewLifetime();

  // Adds a snapshot to the cost of each step that is open.
  void AddCost(const v1::SnapshotCost& cost);

  google::protobuf::RepeatedPtrField<std::string>& claims() { return *record_.mutable_claims(); }

  // `event` gets its sequence number and time here.
  void AddEvent(v1::Event::Kind kind, std::string_view detail, v1::Event event = {});

  // Names who asked for this change, in those of its events that a caller can cause. Beginning a
  // step and RecordRequest do so too.
  void SetCaller(const Caller& caller) { caller_ = caller.name(); }

  // For a call that is not a step.
  void RecordRequest(const Request& request);

  v1::Step BeginStep(const StepIntent& intent);

  // `complete` may add to each step that this change ends.
  void BeforeEachStepEnds(std::function<void(v1::Step&)> complete) {
    before_step_ends_ = std::move(complete);
  }

  // The state follows from `outcome`. `step` is open, and may have its snapshot and exit status
  // set.
  void EndStep(v1::Step& step, const Status& outcome);

  // A step that ends in the commit that begins it.
  v1::Step AddWholeStep(const StepIntent& intent, const std::string& snapshot);

  StatusOr<v1::Step> LoadStep(uint64_t number) const;

  // Ends every open step but those that wait for, or are turns of, one of the `surviving_commands`.
  Status InterruptSteps(std::string_view cause, const std::set<std::string>& surviving_commands);

  void PutCommand(const records::Command& command);

  // The command that `step` waited for, as it ended. It is kept apart, since a rewind can bring the
  // command back to life and to another end.
  void PutStepCommand(uint64_t step, const records::Command& command);

  // Adds the payload in `input` to the request that is on record for an open step.
  Status PutPayload(uint64_t step, const records::StepInput& input);

  // It needs an event in the same change.
  void PutExchange(records::Exchange exchange) { exchanges_.push_back(std::move(exchange)); }

  void PutSnapshot(const records::Snapshot& snapshot);

  // Adds the record itself to the transaction, and returns it.
  StatusOr<records::Session> Finish();

  // After Finish: what the change adds to the store, for its owner's quota.
  uint64_t added_bytes() const { return added_bytes_; }

 private:
  v1::Step NewStep(const StepIntent& intent);
  void PutStep(const v1::Step& step, v1::Event::Kind kind);
  Status Complete();
  uint64_t NewObjectBytes() const;

  Database& db_;
  records::Session record_;
  const std::string former_head_;
  snapshot::Transaction& transaction_;
  std::function<void(v1::Step&)> before_step_ends_;
  std::string caller_;
  uint64_t added_bytes_ = 0;
  bool relabelled_ = false;

  // What Finish has yet to add.
  std::vector<v1::Event> events_;
  std::vector<records::Snapshot> snapshots_;
  std::vector<records::Command> commands_;
  std::map<uint64_t, records::Command> step_commands_;
  std::map<uint64_t, records::StepInput> step_inputs_;
  std::vector<records::Exchange> exchanges_;
};

// What the call that made `step` returned, or OK while it runs.
Status OutcomeOf(const v1::Step& step);

// One short, printable line.
std::string Summarise(std::string_view text);

}  // namespace snapvm::server
