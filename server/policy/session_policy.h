// One session's policy, with the approvals and the running tools that bear on it.
#pragma once

#include <string>
#include <vector>

#include "server/policy/warden.h"
#include "server/request.h"
#include "snapvm/v1/file.pb.h"
#include "vmm/agent_call.h"

namespace snapvm::server {

class Guest;
class Session;

// One for each Session, which owns it. Thread-safe.
class SessionPolicy final : public Warden {
 public:
  // `session` is still being constructed.
  explicit SessionPolicy(Session& session);
  ~SessionPolicy() override;

  // `guest` has become the session's, with the commands that it was restored with. Its network is
  // opened after this.
  void Adopt(const std::shared_ptr<Guest>& guest);

  // Returns when the rules, or an approver, let the caller change `paths` by a step of this kind.
  Status AdmitWrite(const Request& request, v1::Step::Kind kind,
                    const std::vector<v1::GuestPath>& paths, const vmm::Cancelled& cancelled);

  Ruling JudgeLookup(const std::string& name) const override;
  Ruling Judge(const Destination& destination) const override;
  Ruling JudgeAddress(const Destination& destination, const std::string& address) const override;
  Lease Ask(const Destination& destination, std::function<void(Ruling)> decided) override;
  Lease Watch(std::function<void()> recheck) override;
};

// Erases what this part keeps of a session that is being purged.
void ErasePolicy(snapshot::Transaction& transaction, const std::string& session_id);

}  // namespace snapvm::server
