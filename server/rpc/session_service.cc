#include "proto/times.h"
#include "server/api/create.h"
#include "server/api/event_filter.h"
#include "server/disk/gaps.h"
#include "server/records/paging.h"
#include "server/records/session_index.h"
#include "server/rpc/handlers.h"
#include "server/session/purge.h"
#include "server/session/refs.h"
#include "server/sharing/background.h"
#include "snapvm/v1/session.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

constexpr std::chrono::minutes kMaxEventWait(1);

// Begins the page tokens among imported sessions, which are listed last. No name begins so.
constexpr char kImportedSection[] = "/";

std::string Describe(const v1::SessionSettings& changes) {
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
  return text;
}

class SessionService final : public v1::SessionService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status CreateSession(Call* call, const v1::CreateSessionRequest* in,
                             v1::Session* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(Request request, Request::Open(context(), caller, in->request_id(), *in));
      request.SetCancelled(CancelledFn(call));
      ASSIGN_OR_RETURN(*out, server::CreateSession(sessions_, *in, request));
      return OkStatus();
    });
  }

  grpc::Status GetSession(Call* call, const v1::GetSessionRequest* in, v1::Session* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      *out = session->Describe();
      return OkStatus();
    });
  }

  grpc::Status ListSessions(Call* call, const v1::ListSessionsRequest* in,
                            v1::ListSessionsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(PageRequest page, PageRequest::Of(*in));
      if (caller.role() == v1::ROLE_AGENT) {
        return ListIndex(in->removed() ? kOwnedRemovedSessions : snapshot::kOwnedSessions,
                         snapshot::Key(caller.name(), ""), page, *out);
      }
      if (in->removed()) return ListIndex(kRemovedSessions, "", page, *out);
      const bool past_live = page.after.starts_with(kImportedSection);
      if (!past_live) RETURN_IF_ERROR(ListIndex(snapshot::kSessionNames, "", page, *out));
      if (!out->next_page_token().empty()) return OkStatus();
      page.section = kImportedSection;
      page.after = past_live ? page.after.substr(page.section.size()) : "";
      return ListIndex(kImportedSessions, "", page, *out);
    });
  }

  grpc::Status UpdateSession(Call* call, const v1::UpdateSessionRequest* in,
                             v1::Session* out) override {
    return Change(call, *in, out, [&](Session& session, const Request& request) -> Status {
      RETURN_IF_ERROR(CheckLabels(in->labels()));
      ASSIGN_OR_RETURN(const v1::SessionSettings changes,
                       ResolvePushSetting(context(), request.caller(), in->settings()));
      return session.Update(changes,
                            {v1::Step::UPDATE, Describe(in->settings()), in->labels(), request});
    });
  }

  grpc::Status PauseSession(Call* call, const v1::PauseSessionRequest* in,
                            v1::Session* out) override {
    return Change(call, *in, out, [&](Session& session, const Request& request) {
      return session.Pause(v1::Session::REQUESTED, request);
    });
  }

  grpc::Status ResumeSession(Call* call, const v1::ResumeSessionRequest* in,
                             v1::Session* out) override {
    return Change(call, *in, out, [&](Session& session, const Request& request) -> Status {
      if (!in->cold()) return session.Resume(request);
      RETURN_IF_ERROR(CheckLabels(in->labels()));
      return session.ColdBoot({v1::Step::COLD_BOOT, "", in->labels(), request},
                              in->allow_unsynced());
    });
  }

  grpc::Status ForkSession(Call* call, const v1::ForkSessionRequest* in,
                           v1::ForkSessionResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(Request request, Request::Open(context(), caller, in->request_id(), *in));
      request.SetCancelled(CancelledFn(call));
      ASSIGN_OR_RETURN(const auto forks, server::ForkSession(sessions_, *in, request));
      out->mutable_sessions()->Add(forks.begin(), forks.end());
      return OkStatus();
    });
  }

  grpc::Status RewindSession(Call* call, const v1::RewindSessionRequest* in,
                             v1::RewindSessionResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      RETURN_IF_ERROR(CheckLabels(in->labels()));
      ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(sessions_, caller, *in));
      if (on.retry()) {
        ASSIGN_OR_RETURN(*out->mutable_step(), on.session->GetStep(on.request.earlier()->step()));
      } else {
        RETURN_IF_ERROR(CheckNotThrowAway(on.session->Describe()));
        ASSIGN_OR_RETURN(const ResolvedRef target,
                         ResolveRef(sessions_, caller, in->ref(), Moment::kPresent));
        if (target.session != nullptr)
          RETURN_IF_ERROR(CheckNotPausedAgainst(caller, target.session->Describe()));
        const StepIntent intent{v1::Step::REWIND, Cat("to ", in->ref()), in->labels(), on.request};
        ASSIGN_OR_RETURN(*out->mutable_step(), on.session->Rewind(target.snapshot, intent));
      }
      *out->mutable_session() = on.session->Describe();
      return OkStatus();
    });
  }

  grpc::Status DeleteSession(Call* call, const v1::DeleteSessionRequest* in,
                             v1::DeleteSessionResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const Request request,
                       Request::Open(context(), caller, in->request_id(), *in));
      const auto session = sessions_.Find(in->session(), request);
      // Before a retry, it may have been purged too.
      if (!session.ok()) return request.earlier() ? OkStatus() : session.status();
      if (!request.earlier()) RETURN_IF_ERROR((*session)->Remove(request));
      *out->mutable_session() = (*session)->Describe();
      return OkStatus();
    });
  }

  grpc::Status PurgeSession(Call* call, const v1::PurgeSessionRequest* in,
                            v1::PurgeSessionResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      RETURN_IF_ERROR(CheckSize("the reason", in->reason().size(), kMaxPurgeReasonBytes));
      ASSIGN_OR_RETURN(const Request request,
                       Request::Open(context(), caller, in->request_id(), *in));
      if (request.earlier()) return OkStatus();
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      return server::PurgeSession(sessions_, session->id(), in->reason(), request);
    });
  }

  grpc::Status GetStep(Call* call, const v1::GetStepRequest* in, v1::Step* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      ASSIGN_OR_RETURN(*out, session->GetStep(in->number()));
      return MarkIfUnsynced(catalog(), *out);
    });
  }

  grpc::Status ListSteps(Call* call, const v1::ListStepsRequest* in,
                         v1::ListStepsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      const auto mark = [&](v1::Step& step) -> StatusOr<std::optional<v1::Step>> {
        RETURN_IF_ERROR(MarkIfUnsynced(catalog(), step));
        return std::move(step);
      };
      return ListPage(catalog(), snapshot::kSteps, snapshot::Key(session->id(), ""), page, *out,
                      *out->mutable_steps(), mark);
    });
  }

  grpc::Status ListEvents(Call* call, const v1::ListEventsRequest* in,
                          v1::ListEventsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(PageRequest page, PageRequest::Of(*in));
      if (FromProto(in->wait()) > kMaxEventWait) {
        return Error(v1::LIMIT_EXCEEDED, "the wait for events must be at most 1 minute");
      }
      ASSIGN_OR_RETURN(const EventFilter filter, EventFilter::Of(*in));
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      if (page.after.empty()) {
        out->set_last_sequence(in->after_sequence());
        session->AwaitEvent(in->after_sequence(), After(FromProto(in->wait())), CancelledFn(call));
        page.after = snapshot::KeyPart(in->after_sequence());
      }
      const auto select = [&](v1::Event& event) -> StatusOr<std::optional<v1::Event>> {
        out->set_last_sequence(event.sequence());
        if (!filter.Passes(event)) return std::nullopt;
        if (event.has_step()) RETURN_IF_ERROR(MarkIfUnsynced(catalog(), *event.mutable_step()));
        return std::move(event);
      };
      RETURN_IF_ERROR(ListPage(catalog(), snapshot::kEvents, snapshot::Key(session->id(), ""), page,
                               *out, *out->mutable_events(), select));
      return out->events().empty() && context().stopping ? ShuttingDown() : OkStatus();
    });
  }

 private:
  const snapshot::Catalog& catalog() const { return context().catalog; }

  Status ListIndex(LinkTable index, std::string_view prefix, const PageRequest& page,
                   v1::ListSessionsResponse& out) {
    const auto describe = [&](const records::Link& link) -> StatusOr<std::optional<v1::Session>> {
      StatusOr<v1::Session> session = sessions_.Describe(link.id());
      // It was purged after the scan began.
      if (ReasonOf(session.status()) == v1::SESSION_NOT_FOUND) return std::nullopt;
      RETURN_IF_ERROR(session.status());
      return *std::move(session);
    };
    return ListPage(catalog(), index, prefix, page, out, *out.mutable_sessions(), describe);
  }

  // Changes a session unless this is a retry, and answers with the session.
  template <typename Message>
  grpc::Status Change(Call* call, const Message& in, v1::Session* out,
                      const std::function<Status(Session&, const Request&)>& change) {
    return Handle(call, &in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(sessions_, caller, in));
      RETURN_IF_ERROR(CheckNotThrowAway(on.session->Describe()));
      if (!on.retry()) RETURN_IF_ERROR(change(*on.session, on.request));
      *out = on.session->Describe();
      return OkStatus();
    });
  }
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSessionService(Sessions& sessions) {
  return std::make_unique<SessionService>(sessions);
}

}  // namespace snapvm::server::rpc
