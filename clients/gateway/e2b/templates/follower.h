// Copies the output of a build's commands into its log, until they end.
#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "clients/gateway/e2b/templates/record.h"

namespace snapvm::gateway {

// Output past either of these is left out of a build's log.
inline constexpr int64_t kMaxBuildLogEntries = 50'000;
inline constexpr int64_t kMaxBuildLogBytes = 8 * kMiB;

struct FollowedCommand {
  v1::Step step;
  // For its entries: their `step`, and what their messages begin with.
  std::string log_step;
  std::string prefix;
  // How much of its output is in the log: a member of the record's progress.
  int64_t BuildProgress::*logged_bytes = &BuildProgress::output_bytes;
};

class BuildFollower {
 public:
  BuildFollower(const Client& daemon, BuildRecord& record, std::string session,
                std::stop_token stop)
      : daemon_(daemon), record_(record), session_(std::move(session)), stop_(std::move(stop)) {}

  // Logs what has been printed so far. Returns the exit, if it has ended and all is logged.
  StatusOr<std::optional<v1::Exit>> Poll(const FollowedCommand& command);

  // Polls until the command's step has its snapshot, and calls `meanwhile` each time, which can end
  // the wait with an error. So do the build's time limit, its removal and `stop`.
  struct Outcome {
    v1::Exit exit;
    v1::Step step;
  };
  StatusOr<Outcome> Wait(const FollowedCommand& command,
                         const std::function<Status()>& meanwhile = nullptr);

 private:
  bool IsLogFull() const;
  Status CheckMayGoOn() const;

  const Client& daemon_;
  BuildRecord& record_;
  const std::string session_;
  const std::stop_token stop_;
};

// For a command that failed: `what`, and the cause, in E2B's words as far as it has them.
Status CheckCommandOutcome(const std::string& what, const BuildFollower::Outcome& outcome);

}  // namespace snapvm::gateway
