#include "clients/gateway/e2b/templates/record.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "clients/gateway/e2b/sandbox.h"
#include "clients/gateway/e2b/templates/names.h"
#include "clients/gateway/hosts.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::gateway {
namespace {

constexpr char kBuildOfLabel[] = "e2b.build-of";
constexpr char kTargetLabel[] = "e2b.target";
constexpr char kProgressLabel[] = "e2b.progress";
constexpr char kPlanLabel[] = "e2b.plan";
constexpr char kLogLabel[] = "e2b.log";
// The number of entries before a piece.
constexpr char kLogOffsetLabel[] = "e2b.log-offset";

constexpr uint64_t kPlanStep = 1;
constexpr uint64_t kFirstLogStep = 2;
// More than a whole log's text. The session's owner can write any amount there.
constexpr size_t kMaxReadLogBytes = 16 * kMiB;
// A build that runs out of time needs its record a little longer, to say so.
constexpr std::chrono::minutes kRecordGrace(5);

std::string EncodeProgress(const BuildProgress& progress) {
  return Dump({{"started", progress.started},
               {"workSession", progress.work_session},
               {"firstStage", progress.first_stage},
               {"stage", progress.stage},
               {"announced", progress.announced},
               {"outputBytes", progress.output_bytes},
               {"startOutputBytes", progress.start_output_bytes},
               {"logEntries", progress.log_entries},
               {"logBytes", progress.log_bytes},
               {"logPieces", progress.log_pieces},
               {"ended", progress.ended},
               {"failure", progress.failure},
               {"failedStep", progress.failed_step}});
}

int64_t CountIn(const JsonFields& fields, const char* key) {
  return fields.Integer(key, 0, int64_t{1} << 50).value_or(0);
}

BuildProgress DecodeProgress(const JsonFields& fields) {
  return {.started = fields.IsSet("started"),
          .work_session = fields.String("workSession"),
          .first_stage = CountIn(fields, "firstStage"),
          .stage = CountIn(fields, "stage"),
          .announced = fields.IsSet("announced"),
          .output_bytes = CountIn(fields, "outputBytes"),
          .start_output_bytes = CountIn(fields, "startOutputBytes"),
          .log_entries = CountIn(fields, "logEntries"),
          .log_bytes = CountIn(fields, "logBytes"),
          .log_pieces = CountIn(fields, "logPieces"),
          .ended = fields.IsSet("ended"),
          .failure = fields.String("failure"),
          .failed_step = fields.String("failedStep")};
}

}  // namespace

StatusOr<std::vector<v1::Session>> ListBuildSessions(
    const Caller& caller, const char* kind, const std::map<std::string, std::string>& labels,
    bool removed) {
  v1::ListSessionsRequest request;
  request.set_removed(removed);
  request.mutable_selector()->insert(labels.begin(), labels.end());
  (*request.mutable_selector())[kBuildLabel] = kind;
  ASSIGN_OR_RETURN(std::vector<v1::Session> sessions, caller.daemon.ListSessions(request));
  std::erase_if(sessions, [&](const v1::Session& session) {
    return session.owner() != caller.token.name() || session.state() == v1::Session::IMPORTED;
  });
  return sessions;
}

StatusOr<v1::CreateSessionRequest> StorageSessionRequest(const Caller& caller, const char* kind,
                                                         Duration ttl) {
  ASSIGN_OR_RETURN(std::vector<v1::Image> images, caller.daemon.ListImages());
  // An admin sees other tokens' images, whose guests must not handle its archives.
  std::erase_if(images, [&](const v1::Image& image) {
    return !TemplateOwner(image).empty() && TemplateOwner(image) != caller.token.name();
  });
  if (images.empty()) {
    return absl::FailedPreconditionError(
        "a build needs some image to begin with; an admin makes one with 'snapctl image build base "
        "--preset debian'");
  }
  // The quickest to boot.
  const v1::Image& image = *std::ranges::min_element(images, {}, [](const v1::Image& each) {
    return std::tuple(!TemplateOwner(each).empty(), !each.config().start_command().empty(),
                      !each.snapshot().empty(), each.data_bytes());
  });
  v1::CreateSessionRequest request;
  request.set_image(image.name());
  if (image.snapshot().empty()) request.mutable_machine()->set_memory_bytes(256 * kMiB);
  *request.mutable_settings()->mutable_ttl() = ToProto(ttl);
  *request.mutable_settings()->mutable_idle_timeout() = ToProto(std::chrono::seconds(10));
  (*request.mutable_labels())[kBuildLabel] = kind;
  return request;
}

StatusOr<BuildRecord> BuildRecord::Of(const Client& daemon, v1::Session session) {
  ASSIGN_OR_RETURN(const Json target_json, ParseJson(LabelOf(session, kTargetLabel)));
  ASSIGN_OR_RETURN(const Json progress_json, ParseJson(LabelOf(session, kProgressLabel)));
  const JsonFields target(target_json);
  const JsonFields progress(progress_json);
  BuildRecord record(daemon, std::move(session));
  record.target_ = {.name = LabelOf(record.session_, kBuildOfLabel),
                    .tags = target.Strings("tags"),
                    .cpus = CountIn(target, "cpus"),
                    .memory_mib = CountIn(target, "memoryMib"),
                    .free_disk_mib = CountIn(target, "freeDiskMib")};
  record.progress_ = DecodeProgress(progress);
  RETURN_IF_ERROR(target.status());
  RETURN_IF_ERROR(progress.status());
  return record;
}

StatusOr<BuildRecord> BuildRecord::Create(const Caller& caller, const BuildTarget& target) {
  ASSIGN_OR_RETURN(const auto live, ListBuildSessions(caller, kRecordSession));
  if (live.size() >= kMaxBuildsPerToken) {
    return Error(v1::QUOTA_EXCEEDED,
                 Cat("a token may have ", kMaxBuildsPerToken, " builds at once; wait for one"));
  }
  ASSIGN_OR_RETURN(v1::CreateSessionRequest request,
                   StorageSessionRequest(caller, kRecordSession, kBuildTimeLimit));
  *request.mutable_settings()->mutable_idle_timeout() = ToProto(std::chrono::seconds(1));
  auto& labels = *request.mutable_labels();
  labels[kBuildOfLabel] = target.name;
  labels[kTargetLabel] = Dump({{"tags", target.tags},
                               {"cpus", target.cpus},
                               {"memoryMib", target.memory_mib},
                               {"freeDiskMib", target.free_disk_mib}});
  labels[kProgressLabel] = EncodeProgress({});
  ASSIGN_OR_RETURN(v1::Session session, caller.daemon.CreateSession(request));
  return Of(caller.daemon, std::move(session));
}

StatusOr<BuildRecord> BuildRecord::Open(const Caller& caller, const std::string& template_id,
                                        const std::string& build_id) {
  const Status missing = absl::NotFoundError(
      Cat("build ", Quoted(build_id), " of template ", Quoted(template_id), " not found"));
  const std::string id = absl::StrReplaceAll(build_id, {{"-", ""}});
  if (!IsSessionId(id)) return missing;
  StatusOr<v1::Session> session = caller.daemon.GetSession(id);
  if (absl::IsNotFound(session.status())) return missing;
  RETURN_IF_ERROR(session.status());
  if (session->owner() != caller.token.name() || LabelOf(*session, kBuildLabel) != kRecordSession ||
      LabelOf(*session, kBuildOfLabel) != absl::AsciiStrToLower(template_id)) {
    return missing;
  }
  return Of(caller.daemon, *std::move(session));
}

StatusOr<std::vector<BuildRecord>> BuildRecord::ListLive(const Caller& caller,
                                                         const std::string& name) {
  ASSIGN_OR_RETURN(std::vector<v1::Session> sessions,
                   ListBuildSessions(caller, kRecordSession, {{kBuildOfLabel, name}}));
  std::vector<BuildRecord> records;
  for (v1::Session& session : sessions) {
    ASSIGN_OR_RETURN(BuildRecord record, Of(caller.daemon, std::move(session)));
    records.push_back(std::move(record));
  }
  return records;
}

std::string BuildRecord::id() const { return AsUuid(session_.id()); }

std::string BuildRecord::state() const {
  if (IsLive(session_)) return progress_.started ? "building" : "waiting";
  return failure().empty() ? "ready" : "error";
}

std::string BuildRecord::failure() const {
  return progress_.ended ? progress_.failure : "the build was cancelled, or has run out of time";
}

Duration BuildRecord::time_left() const {
  return Between(TimestampNow(), session_.expire_time()) - kRecordGrace;
}

Status BuildRecord::Start(const Json& plan) {
  if (!progress_.started && !IsLive(session_)) return absl::FailedPreconditionError(failure());
  v1::UpdateSessionRequest request;
  request.set_session(session_.id());
  request.set_request_id(Cat("e2b-", session_.id(), "-plan"));
  *request.mutable_settings()->mutable_ttl() = ToProto(kBuildTimeLimit + kRecordGrace);
  (*request.mutable_labels())[kPlanLabel] = Dump(plan);
  (*request.mutable_set_session_labels())[kProgressLabel] = EncodeProgress({.started = true});
  const Status status = daemon_.UpdateSession(request).status();
  if (ReasonOf(status) != v1::REQUEST_ID_REUSED) return status;
  return absl::FailedPreconditionError("the build has been started already, with other steps");
}

StatusOr<BuildPlan> BuildRecord::ReadPlan() const {
  ASSIGN_OR_RETURN(const v1::Step step, daemon_.GetStep(session_.id(), kPlanStep));
  ASSIGN_OR_RETURN(const Json plan, ParseJson(LabelOf(step, kPlanLabel)));
  return BuildPlan::Parse(plan);
}

void BuildRecord::Log(std::string level, std::string step, std::string message) {
  const google::protobuf::Timestamp now = TimestampNow();
  progress_.log_bytes += static_cast<int64_t>(message.size());
  ++progress_.log_entries;
  unsaved_.push_back({now.seconds() * 1000 + now.nanos() / 1'000'000, std::move(level),
                      std::move(step), std::move(message)});
}

Status BuildRecord::Save() {
  BuildProgress next = progress_;
  ++next.log_pieces;
  v1::UpdateSessionRequest request;
  request.set_session(session_.id());
  request.set_request_id(Cat("e2b-", session_.id(), "-log-", next.log_pieces));
  (*request.mutable_labels())[kLogLabel] = EncodeBuildLog(unsaved_);
  (*request.mutable_labels())[kLogOffsetLabel] = Cat(next.log_entries - std::ssize(unsaved_));
  (*request.mutable_set_session_labels())[kProgressLabel] = EncodeProgress(next);
  const Status status = daemon_.UpdateSession(request).status();
  // What could not be stored must not keep the failure from being stored.
  if (status.ok()) progress_ = next;
  if (!status.ok()) progress_.log_entries -= std::ssize(unsaved_);
  unsaved_.clear();
  return status;
}

StatusOr<std::vector<BuildLogEntry>> BuildRecord::ReadLog(int64_t offset, int64_t limit) const {
  std::vector<BuildLogEntry> entries;
  if (offset >= progress_.log_entries) return entries;
  const Status changed = absl::DataLossError(
      Cat("session ", session_.name(), " holds this build's log, and has been changed"));
  const auto read_piece = [&](int64_t piece) -> StatusOr<std::pair<int64_t, std::string>> {
    ASSIGN_OR_RETURN(const v1::Step step, daemon_.GetStep(session_.id(), kFirstLogStep + piece));
    if (uint32_t start = 0; absl::SimpleAtoi(LabelOf(step, kLogOffsetLabel), &start)) {
      return std::pair<int64_t, std::string>(start, LabelOf(step, kLogLabel));
    }
    return changed;
  };
  // The last piece that begins at or before `offset`. A client that keeps up wants the newest.
  int64_t low = 0;
  for (int64_t high = progress_.log_pieces - 1, probe = high; low < high;
       probe = (low + high + 1) / 2) {
    ASSIGN_OR_RETURN(const auto piece, read_piece(probe));
    if (piece.first <= offset) {
      low = probe;
    } else {
      high = probe - 1;
    }
  }
  for (size_t bytes = 0; low < progress_.log_pieces && std::ssize(entries) < limit; ++low) {
    ASSIGN_OR_RETURN(auto piece, read_piece(low));
    ASSIGN_OR_RETURN(std::vector<BuildLogEntry> stored, DecodeBuildLog(piece.second));
    for (BuildLogEntry& entry : stored) {
      if (piece.first++ >= offset && std::ssize(entries) < limit) {
        bytes += entry.level.size() + entry.step.size() + entry.message.size();
        if (bytes > kMaxReadLogBytes) return changed;
        entries.push_back(std::move(entry));
      }
    }
  }
  return entries;
}

Status BuildRecord::Close() const {
  v1::DeleteSessionRequest request;
  request.set_session(session_.id());
  const Status status = daemon_.DeleteSession(request);
  return absl::IsNotFound(status) ? OkStatus() : status;
}

}  // namespace snapvm::gateway
