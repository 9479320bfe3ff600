#include "clients/gateway/e2b/templates/workspace.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/gateway/e2b/network.h"
#include "clients/gateway/e2b/sandbox.h"
#include "clients/gateway/e2b/templates/record.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm::gateway {
namespace {

// On a step.
constexpr char kStageKeyLabel[] = "e2b.key";
// On the session: its build, its first key, reused_stages(), and at its end "KEY=STEP ...".
constexpr char kWorkOfLabel[] = "e2b.work-of";
constexpr char kBaseKeyLabel[] = "e2b.base";
constexpr char kReusedLabel[] = "e2b.reused";
constexpr char kDoneLabel[] = "e2b.done";

// Snapshots may have expired, so more than the best is tried.
constexpr size_t kMaxCacheTries = 32;

struct CachedStage {
  size_t stages = 0;
  Duration made{};
  std::string ref;
};

// The best comes first.
StatusOr<std::vector<CachedStage>> FindCachedStages(const Caller& caller,
                                                    const BuildWorkspace::Request& request) {
  std::vector<CachedStage> found;
  if (request.reusable == 0) return found;
  std::map<std::string, size_t> stages;
  for (size_t i = 0; i < request.reusable; ++i) stages[request.keys[i]] = i + 1;
  ASSIGN_OR_RETURN(const std::vector<v1::Session> earlier,
                   ListBuildSessions(caller, kWorkSession, {{kBaseKeyLabel, request.keys[0]}},
                                     /*removed=*/true));
  for (const v1::Session& session : earlier) {
    for (const absl::string_view word : absl::StrSplit(LabelOf(session, kDoneLabel), ' ')) {
      const std::pair<std::string, std::string> done = absl::StrSplit(word, '=');
      if (const auto stage = stages.find(done.first); stage != stages.end()) {
        found.push_back({stage->second, Between({}, session.create_time()),
                         Cat(session.id(), "@", done.second)});
      }
    }
  }
  std::ranges::sort(found, std::greater(),
                    [](const CachedStage& each) { return std::tuple(each.stages, each.made); });
  found.resize(std::min(found.size(), kMaxCacheTries));
  return found;
}

}  // namespace

StatusOr<BuildWorkspace> BuildWorkspace::Create(const Caller& caller, const Request& request) {
  ASSIGN_OR_RETURN(const std::vector<v1::Session> made,
                   ListBuildSessions(caller, kWorkSession, {{kWorkOfLabel, request.build_id}}));
  if (!made.empty()) return Open(caller, made[0].id());

  v1::CreateSessionRequest create;
  create.set_image(request.image);
  *create.mutable_machine() = request.machine;
  *create.mutable_policy() = DefaultPolicy(caller.token);
  *create.mutable_settings()->mutable_ttl() = ToProto(request.ttl);
  auto& labels = *create.mutable_labels();
  labels[kBuildLabel] = kWorkSession;
  labels[kWorkOfLabel] = request.build_id;
  labels[kBaseKeyLabel] = request.keys[0];
  labels[kDoneLabel] = "";

  ASSIGN_OR_RETURN(const std::vector<CachedStage> cached, FindCachedStages(caller, request));
  for (const CachedStage& stage : cached) {
    v1::ForkSessionRequest fork;
    fork.set_ref(stage.ref);
    *fork.mutable_policy() = create.policy();
    *fork.mutable_settings() = create.settings();
    *fork.mutable_labels() = labels;
    (*fork.mutable_labels())[kReusedLabel] = Cat(stage.stages);
    const StatusOr<v1::ForkSessionResponse> forked = caller.daemon.ForkSession(fork);
    if (forked.ok() && !forked->sessions().empty()) {
      return BuildWorkspace(caller.daemon, forked->sessions(0));
    }
    if (ReasonOf(forked.status()) == v1::SNAPSHOT_INCOMPATIBLE) break;
    if (!absl::IsNotFound(forked.status())) RETURN_IF_ERROR(forked.status());
  }
  ASSIGN_OR_RETURN(v1::Session session, caller.daemon.CreateSession(create));
  return BuildWorkspace(caller.daemon, std::move(session));
}

StatusOr<BuildWorkspace> BuildWorkspace::Open(const Caller& caller, const std::string& session) {
  ASSIGN_OR_RETURN(v1::Session found, caller.daemon.GetSession(session));
  BuildWorkspace workspace(caller.daemon, std::move(found));
  v1::ListStepsRequest request;
  request.set_session(session);
  ASSIGN_OR_RETURN(const std::vector<v1::Step> steps, caller.daemon.ListSteps(request));
  for (const v1::Step& step : steps) {
    const auto key = step.labels().find(kStageKeyLabel);
    if (key != step.labels().end()) workspace.steps_.emplace(key->second, step);
  }
  return workspace;
}

Status BuildWorkspace::Remove(const Caller& caller, const std::string& build_id) {
  ASSIGN_OR_RETURN(const std::vector<v1::Session> sessions,
                   ListBuildSessions(caller, kWorkSession, {{kWorkOfLabel, build_id}}));
  for (const v1::Session& session : sessions) {
    ASSIGN_OR_RETURN(const BuildWorkspace workspace, Open(caller, session.id()));
    v1::UpdateSessionRequest update;
    update.set_session(session.id());
    std::string& done = (*update.mutable_set_session_labels())[kDoneLabel];
    for (const auto& [key, step] : workspace.steps_) {
      if (step.has_exit_status() && step.exit_status() == 0 && !step.snapshot().empty()) {
        done += Cat(key, "=", step.number(), " ");
      }
    }
    // Without this, such as past a quota, later builds only take longer.
    caller.daemon.UpdateSession(update).IgnoreError();
    v1::DeleteSessionRequest remove;
    remove.set_session(session.id());
    const Status removed = caller.daemon.DeleteSession(remove);
    if (!absl::IsNotFound(removed)) RETURN_IF_ERROR(removed);
  }
  return OkStatus();
}

std::string BuildWorkspace::base_key() const { return LabelOf(session_, kBaseKeyLabel); }

size_t BuildWorkspace::reused_stages() const {
  uint32_t stages = 0;
  return absl::SimpleAtoi(LabelOf(session_, kReusedLabel), &stages) ? stages : 0;
}

StatusOr<v1::Step> BuildWorkspace::Begin(const std::string& key, v1::CommandSpec spec,
                                         bool detach) {
  if (const auto begun = steps_.find(key); begun != steps_.end()) return begun->second;
  v1::ExecRequest request;
  request.set_session(session_.id());
  request.set_request_id(Cat("e2b-", session_.id(), "-", key));
  *request.mutable_spec() = std::move(spec);
  request.set_detach(detach);
  (*request.mutable_labels())[kStageKeyLabel] = key;
  ASSIGN_OR_RETURN(const CommandHandle command, daemon_.Exec(std::move(request)));
  return steps_[key] = command.started().step();
}

}  // namespace snapvm::gateway
