// One session's policy, with the approvals and the running tools that bear on it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/core/callback.h"
#include "server/proxy/request_policy.h"
#include "server/records/request.h"
#include "snapvm/v1/command.pb.h"
#include "snapvm/v1/file.pb.h"
#include "vmm/agent_call.h"

namespace snapvm::policy {
struct Verdict;
}

namespace snapvm::server {

class Command;
class Guest;
class Session;
class SessionChange;
struct Question;
struct StepIntent;

// One for each Session, which owns it. Thread-safe. No method may be called under the session's
// lock. Each group of methods has its own file, named beside it.
class SessionPolicy final : public Warden, public RequestWarden {
 public:
  // session_policy.cc

  // `session` is still being constructed.
  explicit SessionPolicy(Session& session);
  ~SessionPolicy() override;

  // A session that has none on record, such as a throw-away copy, has the empty policy.
  StatusOr<v1::Policy> Get() const;

  // Those that stand for the rest of the session, oldest first.
  StatusOr<std::vector<v1::Approval>> Decisions() const;

  enum class Change { kReplace, kAdd };

  // Changes it as a step, and returns once the connections that it no longer allows are cut.
  StatusOr<v1::Step> Set(Change change, const v1::Policy& given, StepIntent intent);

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

  // rulings.cc

  Ruling JudgeLookup(const std::string& name) const override;
  Ruling Judge(const Destination& destination) const override;
  Ruling JudgeAddress(const Destination& destination, const std::string& address) const override;
  Lease Ask(const Destination& destination, std::function<void(Ruling)> decided) override;

  Ruling JudgeRequest(const GuestRequest& request) const override;
  Lease AskAboutRequest(const GuestRequest& request, const std::vector<std::string>& shown,
                        std::function<void(Ruling)> decided) override;
  std::vector<SecretOffer> SecretsFor(const Destination& destination) const override;
  uint64_t AnswerLimit() const override;

  // admission.cc

  // What a command that is run for `tool`, or for none, is given.
  struct Provisions {
    std::vector<std::string> environment;  // The placeholders of its secrets.
    bool authority = false;
  };
  StatusOr<Provisions> ProvisionsFor(const std::string& tool) const;

  // Returns when the rules, or an approver, let the caller run the command. `line` is what an
  // approver is shown of it.
  Status AdmitCommand(const Request& request, const v1::ExecRequest& exec, const std::string& line,
                      const vmm::Cancelled& cancelled);

  // Returns when the rules, or an approver, let the caller change `paths` by a step of this kind.
  Status AdmitWrite(const Request& request, v1::Step::Kind kind,
                    const std::vector<v1::GuestPath>& paths, const vmm::Cancelled& cancelled);

 private:
  // grants.h defines these two.
  struct Grants;
  struct Moment;

  struct RunningCommand {
    const Guest* guest;
    std::string tool;
    bool foreign;  // It came from another session, or from a past that this one has left.
  };

  // session_policy.cc

  // Reads them from the store on first use.
  StatusOr<std::shared_ptr<const Grants>> LoadGrants() const;
  void Install(std::shared_ptr<const Grants> grants);
  Moment Now() const;
  Status RecordApproval(const std::string& key, const v1::Approval& approval);
  void Recheck();

  // rulings.cc

  // `ruling`, with the decision that stands on requests with this key if it asks.
  static Ruling Settled(Ruling ruling, const Moment& now, const std::string& key);
  Lease AskForGuest(Question question, const std::function<Ruling()>& judge,
                    const std::function<void(Ruling)>& decided);

  // admission.cc

  Status Admit(const Request& request, Question question,
               const std::function<policy::Verdict(const Grants&)>& judge,
               const vmm::Cancelled& cancelled);
  StatusOr<v1::Approval> AwaitAnswer(Question question, const vmm::Cancelled& cancelled);

  Session& session_;

  // Held from reading the grants to committing their successor. Taken before the session's lock.
  std::mutex changes_;

  mutable std::mutex mutex_;  // Taken after the session's lock.
  mutable std::shared_ptr<const Grants> grants_;
  const Guest* guest_ = nullptr;
  std::map<const Command*, RunningCommand> commands_;
  std::vector<std::shared_ptr<Callback<>>> watchers_;
};

// Makes the normalised `policy` the session's, and says so in its record.
void RecordPolicy(SessionChange& change, const Caller& caller, const v1::Policy& policy);

// Erases what this part keeps of a session that is being purged.
void ErasePolicy(snapshot::Transaction& transaction, const std::string& session_id);

}  // namespace snapvm::server
