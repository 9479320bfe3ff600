// Watches a session for what the person who runs its agent must hear of.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "snapvm/client.h"
#include "snapvm/v1/approval.pb.h"

namespace snapvm::cli {

// What waits for a person.
struct Waiting {
  std::vector<v1::Approval> approvals;  // Oldest first.
  bool turn_held = false;
};

// One printable line for each of those, with the command that deals with it.
std::vector<std::string> DescribeWaiting(const Waiting& waiting, const std::string& session);

class SessionWatcher {
 public:
  // Gets the printable lines that are new, of refusals and of waits, and all that waits now. Calls
  // come one at a time, from any thread.
  using Listener = std::function<void(const std::vector<std::string>& refusals,
                                      const std::vector<std::string>& waits, const Waiting&)>;

  // Reports what waits already, and what happens after `session` was described, but for the
  // first refusal of each host in `expected`.
  SessionWatcher(const Client& client, const v1::Session& session, std::set<std::string> expected,
                 Listener listener);
  SessionWatcher(const SessionWatcher&) = delete;
  SessionWatcher& operator=(const SessionWatcher&) = delete;
  // The listener is not called afterwards.
  ~SessionWatcher();

  // Returns once all that is on record has been reported.
  void CatchUp();

 private:
  class State;
  // Shared with a thread that ends by itself, since its call cannot be cancelled.
  std::shared_ptr<State> state_;
};

}  // namespace snapvm::cli
