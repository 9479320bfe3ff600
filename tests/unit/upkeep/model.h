// Random work on a home, beside a simple model of what it must then hold.
#pragma once

#include <functional>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "tests/support/soak.h"
#include "tests/unit/upkeep/home.h"

namespace snapvm::server {

// It remembers when each call began and was answered, so that it can also judge a home as it was at
// an earlier time, or after calls have failed.
class Model {
 public:
  // `now` never goes back.
  Model(uint64_t seed, std::function<uint64_t()> now) : random_(seed), now_(std::move(now)) {}

  // One of: create, step, fork, rewind, keep, remove a snapshot, purge a session, collect. After an
  // error the sessions that it concerned are left alone. UNKNOWN if the home has misbehaved.
  Status Work(Home& home);
  Status Collect(Home& home);

  // UNKNOWN unless all that was acknowledged before `time` holds, and whatever else is there is
  // right.
  Status Judge(Home& home, uint64_t time = kNever - 1) const;

  const std::map<std::string, uint64_t>& calls() const { return calls_; }

 private:
  static constexpr uint64_t kNever = UINT64_MAX;

  struct Life {
    uint64_t made = kNever;    // When that was acknowledged.
    uint64_t doomed = kNever;  // When its removal was first asked for.
    uint64_t gone = kNever;    // When that was acknowledged.

    bool certain() const { return made != kNever && doomed == kNever; }
  };
  struct Snapshot {
    std::string session;  // Empty for a first one.
    Pages pages;
    bool kept = false;
    std::set<std::string> referrers;
    Life life;
  };
  struct Session {
    std::string head;  // Empty if a failure has left that open.
    Life life;
  };

  std::string NextId();
  std::string AnySession();
  std::string AnySnapshot();
  Status Change(Home& home);
  Status Create(Home& home);
  Status Step(Home& home, const std::string& id);
  Status Fork(Home& home, const std::string& from);
  Status Rewind(Home& home, const std::string& id, const std::string& to);
  Status RemoveSnapshot(Home& home, const std::string& id);
  Status Purge(Home& home, const std::string& id);
  bool IsNeeded(const std::string& id) const;
  std::vector<std::string> Due(uint64_t max_snapshots) const;
  Status Settle(Home& home, const std::vector<std::string>& doomed);
  Status JudgeSnapshot(Home& home, const std::string& id, uint64_t time) const;

  std::mt19937_64 random_;
  const std::function<uint64_t()> now_;
  uint64_t ids_ = 0;
  bool in_doubt_ = false;  // A call has failed, so the model cannot say exactly what must go.
  // Ids rise with time.
  std::map<std::string, Snapshot> snapshots_;
  std::map<std::string, Session> sessions_;
  std::map<std::string, uint64_t> calls_;
};

}  // namespace snapvm::server
