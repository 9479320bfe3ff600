// Asking for a build, starting it, and following it.
#include <algorithm>
#include <array>

#include "base/text.h"
#include "clients/gateway/e2b/sandbox.h"
#include "clients/gateway/e2b/templates/follower.h"
#include "clients/gateway/e2b/templates/handlers.h"
#include "clients/gateway/errors.h"

namespace snapvm::gateway {
namespace {

constexpr int64_t kLogPageEntries = 100;
constexpr int64_t kReasonLogEntries = 20;
constexpr int64_t kWholeLog = 2 * kMaxBuildLogEntries;
constexpr std::array<std::string_view, 4> kLogLevels = {"debug", "info", "warn", "error"};

auto RankOfLevel(std::string_view level) { return std::ranges::find(kLogLevels, level); }

// `offset` counts among the entries of the call's `level`.
StatusOr<std::vector<BuildLogEntry>> ReadLogAtLevel(const Call& call, const BuildRecord& record,
                                                    int64_t offset, int64_t limit) {
  const auto* const least = RankOfLevel(call.Parameter("level").value_or("info"));
  if (least == kLogLevels.end()) {
    return absl::InvalidArgumentError("level must be debug, info, warn or error");
  }
  if (least <= RankOfLevel("info")) return record.ReadLog(offset, limit);
  ASSIGN_OR_RETURN(std::vector<BuildLogEntry> entries, record.ReadLog(0, kWholeLog));
  int64_t index = -1;
  std::erase_if(entries, [&](const BuildLogEntry& entry) {
    return RankOfLevel(entry.level) < least || ++index < offset || index - offset >= limit;
  });
  return entries;
}

Json LogAsJson(const std::vector<BuildLogEntry>& entries) {
  Json list = Json::array();
  for (const BuildLogEntry& entry : entries) list.push_back(entry.ToJson());
  return list;
}

StatusOr<Json> FailureAsJson(const BuildRecord& record) {
  const BuildProgress& progress = record.progress();
  ASSIGN_OR_RETURN(std::vector<BuildLogEntry> last,
                   record.ReadLog(std::max<int64_t>(progress.log_entries - kReasonLogEntries, 0),
                                  kReasonLogEntries));
  std::erase_if(last, [&](const auto& entry) { return entry.step != progress.failed_step; });
  Json reason = {{"message", record.failure()}, {"logEntries", LogAsJson(last)}};
  if (!progress.failed_step.empty()) reason["step"] = progress.failed_step;
  return reason;
}

StatusOr<BuildRecord> OpenAndDrive(const Call& call, const Caller& caller, BuildRunners& runners) {
  ASSIGN_OR_RETURN(BuildRecord record,
                   BuildRecord::Open(caller, call.captures[0], call.captures[1]));
  if (record.state() == "building") {
    RETURN_IF_ERROR(runners.Drive(caller, record.target().name, record.id()));
  }
  return record;
}

}  // namespace

Status RequestTemplateBuild(Call& call, const Caller& caller) {
  ASSIGN_OR_RETURN(const Json json, call.ReadJson());
  const JsonFields body(json);
  const std::string name = body.String(body.IsSet("name") ? "name" : "alias");
  BuildTarget target{.tags = body.Strings("tags"),
                     .cpus = body.Integer("cpuCount", 1, 8).value_or(0),
                     .memory_mib = body.Integer("memoryMB", 128, 32 << 10).value_or(0),
                     .free_disk_mib = body.Integer("minFreeDiskMb", 0, 512 << 10).value_or(0)};
  if (body.IsSet("teamID")) return NotImplemented("E2B's teams");
  RETURN_IF_ERROR(body.status());
  ASSIGN_OR_RETURN(const TemplateRef ref, ParseTemplateRef(name));
  target.name = ref.name;
  if (!ref.tag.empty()) target.tags.insert(target.tags.begin(), ref.tag);
  if (target.tags.empty()) target.tags.emplace_back(kDefaultTag);
  ASSIGN_OR_RETURN(target.tags, ParseTemplateTags(target.tags));
  RETURN_IF_ERROR(CheckMayTag(caller, ref, target.tags));
  ASSIGN_OR_RETURN(const BuildRecord record, BuildRecord::Create(caller, target));
  return call.RespondJson(202, {{"templateID", target.name},
                                {"buildID", record.id()},
                                {"aliases", Json::array({target.name})},
                                {"names", Json::array({Cat(caller.token.name(), "/", ref.name)})},
                                {"tags", target.tags},
                                {"public", false}});
}

Status StartTemplateBuild(Call& call, const Caller& caller, BuildRunners& runners) {
  ASSIGN_OR_RETURN(BuildRecord record,
                   BuildRecord::Open(caller, call.captures[0], call.captures[1]));
  ASSIGN_OR_RETURN(const Json plan, call.ReadJson());
  if (const Status valid = BuildPlan::Parse(plan).status(); !valid.ok()) {
    // No SDK tries the same build again, and it would count against the quota for an hour.
    if (record.state() == "waiting") record.Close().IgnoreError();
    return valid;
  }
  RETURN_IF_ERROR(record.Start(plan));
  RETURN_IF_ERROR(runners.Drive(caller, record.target().name, record.id()));
  return call.http().Respond(202, {});
}

Status GetTemplateBuildStatus(Call& call, const Caller& caller, BuildRunners& runners) {
  ASSIGN_OR_RETURN(const auto offset, call.IntegerParameter("logsOffset", 0, INT32_MAX));
  ASSIGN_OR_RETURN(const auto limit, call.IntegerParameter("limit", 0, kLogPageEntries));
  ASSIGN_OR_RETURN(const BuildRecord record, OpenAndDrive(call, caller, runners));
  ASSIGN_OR_RETURN(
      const std::vector<BuildLogEntry> entries,
      ReadLogAtLevel(call, record, offset.value_or(0), limit.value_or(kLogPageEntries)));
  Json lines = Json::array();
  for (const BuildLogEntry& entry : entries) {
    lines.push_back(Cat("[", entry.timestamp(), "] ", entry.message, "\n"));
  }
  Json answer = {{"templateID", record.target().name},
                 {"buildID", record.id()},
                 {"status", record.state()},
                 {"logEntries", LogAsJson(entries)},
                 {"logs", std::move(lines)}};
  if (record.state() == "error") {
    ASSIGN_OR_RETURN(answer["reason"], FailureAsJson(record));
  }
  return call.RespondJson(200, answer);
}

Status GetTemplateBuildLogs(Call& call, const Caller& caller, BuildRunners& runners) {
  ASSIGN_OR_RETURN(const auto cursor, call.IntegerParameter("cursor", 0, INT64_MAX));
  ASSIGN_OR_RETURN(const auto limit, call.IntegerParameter("limit", 0, kLogPageEntries));
  const std::string direction = call.Parameter("direction").value_or("forward");
  const bool backward = direction == "backward";
  if (!backward && direction != "forward") {
    return absl::InvalidArgumentError("direction must be forward or backward");
  }
  ASSIGN_OR_RETURN(const BuildRecord record, OpenAndDrive(call, caller, runners));
  ASSIGN_OR_RETURN(std::vector<BuildLogEntry> entries, ReadLogAtLevel(call, record, 0, kWholeLog));
  std::erase_if(entries, [&](const BuildLogEntry& entry) {
    return cursor && (backward ? entry.time_millis > *cursor : entry.time_millis < *cursor);
  });
  if (backward) std::ranges::reverse(entries);
  entries.resize(std::min<size_t>(entries.size(), limit.value_or(kLogPageEntries)));
  return call.RespondJson(200, {{"logs", LogAsJson(entries)}});
}

}  // namespace snapvm::gateway
