// One session's policy, with the approvals and the running tools that bear on it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/access/ceiling.h"
#include "server/access/vault.h"
#include "server/core/callback.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/core/shutdown.h"
#include "server/machine/command.h"
#include "server/machine/guest.h"
#include "server/net/connection_policy.h"
#include "server/proxy/redactor.h"
#include "server/proxy/request_policy.h"
#include "server/proxy/secret.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/session/approvals.h"
#include "server/session/record.h"
#include "snapvm/v1/command.pb.h"
#include "snapvm/v1/file.pb.h"
#include "vmm/agent_call.h"

namespace snapvm::policy {
struct Verdict;
}

namespace snapvm::server {

// Thread-safe. No edit of the record may call it. Each group of methods has its own file, named
// beside it.
class SessionPolicy final : public ConnectionPolicy, public RequestPolicy {
 public:
  // policy.cc

  SessionPolicy(const snapshot::Catalog& catalog, const PolicyCeilings& ceilings,
                const Vault& vault, Approvals& approvals, const ShutdownFlag& shutdown,
                SessionRecord& record)
      : catalog_(catalog),
        ceilings_(ceilings),
        vault_(vault),
        approvals_(approvals),
        shutdown_(shutdown),
        record_(record) {}

  // A session that has none on record, such as a throw-away copy, has the empty policy.
  StatusOr<v1::Policy> Get() const;

  // Those that stand for the rest of the session, oldest first.
  StatusOr<std::vector<v1::Approval>> Decisions() const;

  enum class Change { kReplace, kAdd };

  // Commits the step of a change, as SessionRecord::Commit.
  using CommitStep = std::function<StatusOr<v1::Step>(
      std::string summary, const SessionRecord::Edit& edit, const std::function<void()>& then)>;

  // For Steps::SetPolicy.
  StatusOr<v1::Step> Set(Change change, const v1::Policy& given, const Caller& caller,
                         const CommitStep& commit);

  // What is on record has been replaced, while the session has no guest.
  void Reload() { Install(nullptr); }

  // `guest` has become the session's, with the commands that it was restored with. Its network is
  // opened after this.
  void Adopt(const std::shared_ptr<Guest>& guest);

  // A command's grants bear on its guest from before it starts until it has exited. Each returns
  // once the connections that are no longer allowed are cut.
  void CommandStarts(const Guest& guest, const Command& command);
  void CommandEnded(const Command& command);

  Lease Watch(std::function<void()> recheck) override;

  // policy_network.cc

  NetworkVerdict JudgeLookup(const std::string& name) const override;
  NetworkVerdict Judge(const Destination& destination) const override;
  NetworkVerdict JudgeAddress(const Destination& destination,
                              const std::string& address) const override;
  Lease Ask(const Destination& destination, std::function<void(NetworkVerdict)> decided) override;

  NetworkVerdict JudgeRequest(const GuestRequest& request) const override;
  Lease AskAboutRequest(const GuestRequest& request, const std::vector<std::string>& shown,
                        std::function<void(NetworkVerdict)> decided) override;
  std::vector<SecretOffer> SecretsFor(const Destination& destination) const override;
  std::vector<std::shared_ptr<const Secret>> ExclusiveSecretsFor(
      const std::string& host) const override;
  bool BeginsTurn(const GuestRequest& request) const override;
  bool TakesMarksAt(const std::string& host) const override;
  Redactor RedactorFor(const Destination& destination) const override {
    return vault_.RedactorFor(destination);
  }
  uint64_t AnswerLimit() const override;

  // policy_admission.cc

  // What a command that is run for `tool`, or for none, is given.
  struct CommandGrants {
    std::vector<std::string> environment;  // The placeholders of its secrets.
    bool authority = false;
  };
  StatusOr<CommandGrants> GrantsFor(const std::string& tool) const;

  // Returns when the rules, or an approver, let the caller run the command. `line` is what an
  // approver is shown of it.
  Status AdmitCommand(const Request& request, const v1::ExecRequest& exec, const std::string& line,
                      const vmm::Cancelled& cancelled);

  // Returns when the rules, or an approver, let the caller change `paths` by a step of this kind.
  Status AdmitWrite(const Request& request, v1::Step::Kind kind,
                    const std::vector<v1::GuestPath>& paths, const vmm::Cancelled& cancelled);

 private:
  // policy_state.h defines these two.
  struct State;
  struct View;

  struct RunningCommand {
    const Guest* guest;
    std::string tool;
    bool foreign;  // It came from another session, or from a past that this one has left.
  };

  // policy.cc

  // Reads them from the store on first use.
  StatusOr<std::shared_ptr<const State>> LoadState() const;
  void Install(std::shared_ptr<const State> state);
  View CurrentView() const;
  Status RecordApproval(const std::string& key, const v1::Approval& approval);
  void Recheck();

  // policy_network.cc

  // `verdict`, unless that might be an exclusive secret's host, unknown to us: the secret has been
  // removed, or it is a bare address.
  NetworkVerdict WithExclusiveSecrets(NetworkVerdict verdict, const View& now,
                                      const Destination& destination) const;

  // `verdict`, with the decision that stands on requests with this key if it asks.
  static NetworkVerdict WithStandingDecision(NetworkVerdict verdict, const View& now,
                                             const std::string& key);
  Lease AskForGuest(ApprovalRequest question, const std::function<NetworkVerdict()>& judge,
                    const std::function<void(NetworkVerdict)>& decided);

  // policy_admission.cc

  Status Admit(const Request& request, ApprovalRequest question,
               const std::function<policy::Verdict(const State&)>& judge,
               const vmm::Cancelled& cancelled);
  StatusOr<v1::Approval> AwaitAnswer(ApprovalRequest question, const vmm::Cancelled& cancelled);

  const snapshot::Catalog& catalog_;
  const PolicyCeilings& ceilings_;
  const Vault& vault_;
  Approvals& approvals_;
  const ShutdownFlag& shutdown_;
  SessionRecord& record_;

  // Held from reading the state to committing its successor. Taken before the record's mutex.
  Mutex changes_;

  mutable Mutex mutex_;  // Taken after the record's mutex.
  mutable std::shared_ptr<const State> state_ ABSL_GUARDED_BY(mutex_);
  const Guest* guest_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::map<const Command*, RunningCommand> commands_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Callback<>>> watchers_ ABSL_GUARDED_BY(mutex_);
};

// Makes the normalised `policy` the session's, and says so in its record.
void RecordPolicy(SessionChange& change, const Caller& caller, const v1::Policy& policy);

}  // namespace snapvm::server
