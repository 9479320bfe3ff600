// All that is known of a build, kept by the daemon in a session that runs nothing: its record. The
// build's id is that session's. Its labels hold the request and the progress, step 1 the plan, and
// each later step a piece of the log. Changing labels wakes no VM.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "clients/gateway/call.h"
#include "clients/gateway/e2b/templates/build_log.h"
#include "clients/gateway/e2b/templates/plan.h"

namespace snapvm::gateway {

inline constexpr std::chrono::hours kBuildTimeLimit(1);
inline constexpr size_t kMaxBuildsPerToken = 64;

// The values of kBuildLabel.
inline constexpr char kRecordSession[] = "record";
inline constexpr char kWorkSession[] = "steps";
inline constexpr char kUploadSession[] = "uploads";

// The caller's own sessions of that kind, which also have `labels`. An admin sees others' too, and
// must take nothing from them.
StatusOr<std::vector<v1::Session>> ListBuildSessions(
    const Caller& caller, const char* kind, const std::map<std::string, std::string>& labels = {},
    bool removed = false);

// For a session of that kind which only holds things, and so is small and soon paused.
StatusOr<v1::CreateSessionRequest> StorageSessionRequest(const Caller& caller, const char* kind,
                                                         Duration ttl);

struct BuildTarget {
  std::string name;
  std::vector<std::string> tags;
  // 0: the base's.
  int64_t cpus = 0;
  int64_t memory_mib = 0;
  int64_t free_disk_mib = 0;
};

struct BuildProgress {
  bool started = false;
  // The session that runs the steps, and the index of the first that it did not find cached.
  std::string work_session;
  int64_t first_stage = 0;
  // The stages before this one are done and logged.
  int64_t stage = 0;
  // Whether the log has this stage's first entry, and how much of its commands' output.
  bool announced = false;
  int64_t output_bytes = 0;
  int64_t start_output_bytes = 0;
  // The size of the log.
  int64_t log_entries = 0;
  int64_t log_bytes = 0;
  int64_t log_pieces = 0;
  // Once this is set, only cleaning up is left.
  bool ended = false;
  std::string failure;
  std::string failed_step;
};

class BuildRecord {
 public:
  static StatusOr<BuildRecord> Create(const Caller& caller, const BuildTarget& target);
  // NOT_FOUND unless it is the caller's build of that template.
  static StatusOr<BuildRecord> Open(const Caller& caller, const std::string& template_id,
                                    const std::string& build_id);
  // The builds of that template which have not ended.
  static StatusOr<std::vector<BuildRecord>> ListLive(const Caller& caller, const std::string& name);

  // A UUID.
  std::string id() const;
  const v1::Session& session() const { return session_; }
  const BuildTarget& target() const { return target_; }
  BuildProgress& progress() { return progress_; }
  const BuildProgress& progress() const { return progress_; }

  // "waiting", "building", "ready" or "error".
  std::string state() const;
  // Why it is "error".
  std::string failure() const;
  Duration time_left() const;

  // Stores the plan, which BuildPlan::Parse has taken. A retry with the same one does nothing.
  Status Start(const Json& plan);
  StatusOr<BuildPlan> ReadPlan() const;

  // Adds an entry, which the next Save stores.
  void Log(std::string level, std::string step, std::string message);
  // Stores the progress and the new entries, all or nothing. REQUEST_ID_REUSED if another gateway
  // has stored something since this was opened.
  Status Save();

  // Up to `limit` entries, from the one at `offset`. It reads only the pieces that have them.
  StatusOr<std::vector<BuildLogEntry>> ReadLog(int64_t offset, int64_t limit) const;

  // Removes its session. The build can be read until the daemon purges that.
  Status Close() const;

 private:
  BuildRecord(Client daemon, v1::Session session)
      : daemon_(std::move(daemon)), session_(std::move(session)) {}
  static StatusOr<BuildRecord> Of(const Client& daemon, v1::Session session);

  Client daemon_;
  v1::Session session_;
  BuildTarget target_;
  BuildProgress progress_;
  std::vector<BuildLogEntry> unsaved_;
};

}  // namespace snapvm::gateway
