#include "server/api/sessions.h"

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "proto/times.h"
#include "server/access/scope.h"
#include "server/api/outside_effects.h"
#include "server/api/push_setting.h"
#include "server/api/session_call.h"
#include "server/core/validation.h"
#include "server/records/session_change.h"
#include "server/records/session_state.h"
#include "server/session/refs.h"

namespace snapvm::server {
namespace {

// Begins the page tokens among imported sessions, which are listed last. No name begins so.
constexpr char kImportedSection[] = "/";

std::string DescribeChanges(const v1::UpdateSessionRequest& update) {
  const v1::SessionSettings& changes = update.settings();
  std::string text;
  const auto add = [&](const char* name, const std::string& value) {
    text += Cat(text.empty() ? "" : ", ", name, " ", value);
  };
  const auto time = [](const google::protobuf::Duration& setting) {
    return FromProto(setting).count() == 0 ? "never" : FormatDuration(FromProto(setting));
  };
  if (changes.has_idle_timeout()) add("idle", time(changes.idle_timeout()));
  if (changes.has_snapshot_interval()) add("snapshot interval", time(changes.snapshot_interval()));
  if (changes.snapshot_mode() != v1::SNAPSHOT_MODE_UNSPECIFIED) {
    add("snapshots",
        changes.snapshot_mode() == v1::SNAPSHOT_MODE_ON_REQUEST ? "on request" : "every step");
  }
  if (changes.has_push_to()) add("push to", changes.push_to().empty() ? "none" : changes.push_to());
  if (changes.has_work_tree())
    add("work tree", changes.work_tree().empty() ? "none" : changes.work_tree());
  if (changes.has_ttl()) add("ttl", time(changes.ttl()));
  if (changes.has_pause_at_ttl()) add("at ttl", changes.pause_at_ttl() ? "pause" : "remove");
  if (changes.has_auto_resume()) add("auto-resume", changes.auto_resume() ? "on" : "off");
  for (const std::string& entry : changes.environment()) {
    const size_t equals = entry.find('=');
    add(equals == std::string::npos ? "unset" : "variable", entry.substr(0, equals));
  }
  const Labels& labels = update.set_session_labels();
  for (const auto& [key, value] :
       std::map<std::string, std::string>(labels.begin(), labels.end())) {
    add("label", Cat(key, "=", value));
  }
  for (const std::string& key : update.remove_session_labels()) add("label", key + "-");
  const v1::Machine& machine = update.machine();
  if (machine.memory_bytes() != 0) add("memory", FormatSize(machine.memory_bytes()));
  if (machine.disk_bytes() != 0) add("disk", FormatSize(machine.disk_bytes()));
  if (machine.cpus() != 0) add("CPUs", Cat(machine.cpus()));
  return text;
}

}  // namespace

template <typename Message>
Status SessionApi::Change(const Caller& caller, const Message& in, v1::Session& out,
                          const std::function<Status(Session&, const Request&)>& change) {
  ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(requests_, sessions_, caller, in));
  RETURN_IF_ERROR(CheckNotThrowAway(on.session->Describe()));
  if (!on.retry()) RETURN_IF_ERROR(change(*on.session, on.request));
  out = on.session->Describe();
  return OkStatus();
}

Status SessionApi::Get(const Caller& caller, const v1::GetSessionRequest& in, v1::Session& out) {
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  ASSIGN_OR_RETURN(out, WithLease(session->Describe()));
  out = ShownTo(caller, std::move(out));
  return OkStatus();
}

Status SessionApi::List(const Caller& caller, const v1::ListSessionsRequest& in,
                        v1::ListSessionsResponse& out) {
  ASSIGN_OR_RETURN(PageRequest page, PageRequest::Of(in));
  const Labels& selector = in.selector();
  RETURN_IF_ERROR(CheckLabels(selector));
  if (caller.role() == v1::ROLE_AGENT) {
    return ListIndex(in.removed() ? kOwnedRemovedSessions : snapshot::kOwnedSessions,
                     snapshot::Key(caller.name(), ""), page, selector, out);
  }
  if (in.removed()) return ListIndex(kRemovedSessions, "", page, selector, out);
  const bool past_live = page.after.starts_with(kImportedSection);
  if (!past_live) RETURN_IF_ERROR(ListIndex(snapshot::kSessionNames, "", page, selector, out));
  if (!out.next_page_token().empty()) return OkStatus();
  page.section = kImportedSection;
  page.after = past_live ? page.after.substr(page.section.size()) : "";
  return ListIndex(kImportedSessions, "", page, selector, out);
}

Status SessionApi::Update(const Caller& caller, const v1::UpdateSessionRequest& in,
                          v1::Session& out) {
  return Change(caller, in, out, [&](Session& session, const Request& request) -> Status {
    v1::UpdateSessionRequest update = in;
    ASSIGN_OR_RETURN(*update.mutable_settings(),
                     ResolvePushSetting(ownership_, request.caller(), in.settings()));
    return session.steps().Update(update,
                                  {v1::Step::UPDATE, DescribeChanges(in), in.labels(), request});
  });
}

Status SessionApi::Pause(const Caller& caller, const v1::PauseSessionRequest& in,
                         v1::Session& out) {
  return Change(caller, in, out, [&](Session& session, const Request& request) -> Status {
    return session.lifecycle().Pause(v1::Session::REQUESTED, request);
  });
}

Status SessionApi::Resume(const Caller& caller, const v1::ResumeSessionRequest& in,
                          v1::Session& out) {
  return Change(caller, in, out, [&](Session& session, const Request& request) -> Status {
    if (!in.cold()) {
      // Whoever starts a session that would not wake by itself may only want to look at it. This
      // comes first, since a retry is not run once the resume is on record.
      const v1::Session info = session.Describe();
      if (info.state() != v1::Session::FAILED && info.pause_reason() != v1::Session::REQUESTED &&
          !info.released()) {
        RETURN_IF_ERROR(session.turns().Release(caller));
      }
      return session.lifecycle().Resume(request);
    }
    RETURN_IF_ERROR(CheckLabels(in.labels()));
    return session.lifecycle().ColdBoot({v1::Step::COLD_BOOT, "", in.labels(), request},
                                        in.allow_unsynced());
  });
}

Status SessionApi::Rewind(const Caller& caller, const v1::RewindSessionRequest& in,
                          v1::RewindSessionResponse& out) {
  RETURN_IF_ERROR(CheckLabels(in.labels()));
  ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(requests_, sessions_, caller, in));
  if (on.retry()) {
    ASSIGN_OR_RETURN(*out.mutable_step(),
                     on.session->record().GetStep(on.request.earlier()->step()));
  } else {
    RETURN_IF_ERROR(CheckNotThrowAway(on.session->Describe()));
    ASSIGN_OR_RETURN(const ResolvedRef target,
                     ResolveRef(db_, sessions_, caller, in.ref(), RefTime::kPresent));
    if (target.session != nullptr)
      RETURN_IF_ERROR(CheckNotPausedAgainst(caller, target.session->Describe()));
    const StepIntent intent{v1::Step::REWIND, Cat("to ", in.ref()), in.labels(), on.request};
    ASSIGN_OR_RETURN(*out.mutable_step(), on.session->lifecycle().Rewind(target.snapshot, intent));
  }
  *out.mutable_session() = on.session->Describe();
  // With no snapshot to count from, all that the session has sent is listed.
  const auto reached = db_.catalog().Find(snapshot::kSnapshots, out.step().snapshot());
  *out.mutable_outside() = FindOutsideEffects(
      db_, sessions_, *on.session, reached.ok() && *reached ? (*reached)->info() : v1::Snapshot());
  return OkStatus();
}

Status SessionApi::Delete(const Caller& caller, const v1::DeleteSessionRequest& in,
                          v1::DeleteSessionResponse& out) {
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, in));
  const auto session = sessions_.Find(in.session(), request);
  // Before a retry, it may have been purged too.
  if (!session.ok()) return request.earlier() ? OkStatus() : session.status();
  if (!request.earlier()) RETURN_IF_ERROR((*session)->removal().Remove(request));
  *out.mutable_session() = (*session)->Describe();
  return OkStatus();
}

Status SessionApi::Purge(const Caller& caller, const v1::PurgeSessionRequest& in) {
  RETURN_IF_ERROR(CheckSize("the reason", in.reason().size(), kMaxPurgeReasonBytes));
  ASSIGN_OR_RETURN(const Request request, requests_.Open(caller, in));
  if (request.earlier()) return OkStatus();
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  return purger_.PurgeSession(session->id(), in.reason(), request);
}

Status SessionApi::ListIndex(LinkTable index, std::string_view prefix, const PageRequest& page,
                             const Labels& selector, v1::ListSessionsResponse& out) {
  const auto describe = [&](const records::Link& link) -> StatusOr<std::optional<v1::Session>> {
    StatusOr<v1::Session> session = sessions_.Describe(link.id());
    // It was purged after the scan began.
    if (ReasonOf(session.status()) == v1::SESSION_NOT_FOUND) return std::nullopt;
    RETURN_IF_ERROR(session.status());
    for (const auto& [key, value] : selector) {
      const auto label = session->labels().find(key);
      if (label == session->labels().end() || label->second != value) return std::nullopt;
    }
    ASSIGN_OR_RETURN(v1::Session selected, WithLease(*std::move(session)));
    return selected;
  };
  return ListPage(db_.catalog(), index, prefix, page, out, *out.mutable_sessions(), describe);
}

StatusOr<v1::Session> SessionApi::WithLease(v1::Session session) {
  ASSIGN_OR_RETURN(const auto lease, db_.catalog().Find(kLeases, session.id()));
  session.set_leased(lease.has_value());
  return session;
}

}  // namespace snapvm::server
