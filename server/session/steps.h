// Beginning a session's steps, and running those that are one call from start to end.
#pragma once

#include <functional>

#include "server/access/tokens.h"
#include "server/machine/guest.h"
#include "server/records/session_change.h"
#include "server/session/guest_slot.h"
#include "server/session/lifecycle.h"
#include "server/session/policy.h"
#include "server/session/record.h"
#include "server/session/sharing.h"
#include "server/session/step_queue.h"

namespace snapvm::server {

// Thread-safe.
class Steps {
 public:
  Steps(snapshot::Volumes& volumes, const Tokens& tokens, SessionRecord& record,
        SessionPolicy& policy, GuestSlot& slot, StepQueue& queue, SessionSharing& sharing,
        Lifecycle& lifecycle)
      : volumes_(volumes),
        tokens_(tokens),
        record_(record),
        policy_(policy),
        slot_(slot),
        queue_(queue),
        sharing_(sharing),
        lifecycle_(lifecycle) {}

  // Puts a step on record before it does anything, with its `command` if it runs one. It is ended
  // by StepQueue::Complete.
  StatusOr<v1::Step> Begin(const GuestHandle& handle, const StepIntent& intent,
                           records::Command* command = nullptr);

  // Runs `work` on the guest as a step, which is on record whether or not the work fails. For a
  // retry, returns what the first call did.
  StatusOr<v1::Step> Run(const StepIntent& intent, const std::function<Status(Guest&)>& work);

  // As SessionService.UpdateSession. The settings in `update` have their bucket's id.
  Status Update(const v1::UpdateSessionRequest& update, const StepIntent& intent);

  // Does not wake the session. Returns once the connections that the policy no longer allows are
  // cut.
  StatusOr<v1::Step> SetPolicy(SessionPolicy::Change change, const v1::Policy& given,
                               StepIntent intent);

 private:
  StatusOr<v1::Step> CommitWholeStep(const StepIntent& intent, const SessionRecord::Edit& edit,
                                     const std::function<void()>& then = {});

  snapshot::Volumes& volumes_;
  const Tokens& tokens_;
  SessionRecord& record_;
  SessionPolicy& policy_;
  GuestSlot& slot_;
  StepQueue& queue_;
  SessionSharing& sharing_;
  Lifecycle& lifecycle_;
};

}  // namespace snapvm::server
