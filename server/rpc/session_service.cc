#include "proto/times.h"
#include "server/births.h"
#include "server/paging.h"
#include "server/refs.h"
#include "server/rpc/handlers.h"
#include "snapvm/v1/session.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

constexpr std::chrono::minutes kMaxEventWait(1);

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
  return text;
}

class SessionService final : public v1::SessionService::Service, Handlers {
 public:
  using Handlers::Handlers;

  grpc::Status CreateSession(Call* call, const v1::CreateSessionRequest* in,
                             v1::Session* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const Request request,
                       Request::Open(context(), caller, in->request_id(), *in));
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
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      const auto describe = [&](const records::Link& link) {
        return sessions_.Describe(link.id());
      };
      const bool own = caller.role() == v1::ROLE_AGENT;
      return ListPage(catalog(), own ? snapshot::kOwnedSessions : snapshot::kSessionNames,
                      own ? snapshot::Key(caller.name(), "") : "", page, *out,
                      *out->mutable_sessions(), describe);
    });
  }

  grpc::Status UpdateSession(Call* call, const v1::UpdateSessionRequest* in,
                             v1::Session* out) override {
    return Change(call, *in, out, [&](Session& session, const Request& request) -> Status {
      RETURN_IF_ERROR(CheckLabels(in->labels()));
      return session.Update(in->settings(),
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
      return session.ColdBoot({v1::Step::COLD_BOOT, "", in->labels(), request});
    });
  }

  grpc::Status ForkSession(Call* call, const v1::ForkSessionRequest* in,
                           v1::ForkSessionResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const Request request,
                       Request::Open(context(), caller, in->request_id(), *in));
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
        ASSIGN_OR_RETURN(const ResolvedRef target,
                         ResolveRef(sessions_, caller, in->ref(), Moment::kPresent));
        const StepIntent intent{v1::Step::REWIND, Cat("to ", in->ref()), in->labels(), on.request};
        ASSIGN_OR_RETURN(*out->mutable_step(), on.session->Rewind(target.snapshot, intent));
      }
      *out->mutable_session() = on.session->Describe();
      return OkStatus();
    });
  }

  grpc::Status DeleteSession(Call* call, const v1::DeleteSessionRequest* in,
                             v1::DeleteSessionResponse* /*out*/) override {
    v1::Session removed;
    return Change(call, *in, &removed,
                  [](Session& session, const Request& request) { return session.Remove(request); });
  }

  grpc::Status GetStep(Call* call, const v1::GetStepRequest* in, v1::Step* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      ASSIGN_OR_RETURN(*out, session->GetStep(in->number()));
      return OkStatus();
    });
  }

  grpc::Status ListSteps(Call* call, const v1::ListStepsRequest* in,
                         v1::ListStepsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(*in));
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      return ListPage(catalog(), snapshot::kSteps, snapshot::Key(session->id(), ""), page, *out,
                      *out->mutable_steps(), std::identity());
    });
  }

  grpc::Status ListEvents(Call* call, const v1::ListEventsRequest* in,
                          v1::ListEventsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(PageRequest page, PageRequest::Of(*in));
      if (FromProto(in->wait()) > kMaxEventWait) {
        return Error(v1::LIMIT_EXCEEDED, "the wait for events must be at most 1 minute");
      }
      ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in->session()));
      if (page.after.empty()) {
        session->AwaitEvent(in->after_sequence(), After(FromProto(in->wait())), CancelledFn(call));
        page.after = snapshot::KeyPart(in->after_sequence());
      }
      RETURN_IF_ERROR(ListPage(catalog(), snapshot::kEvents, snapshot::Key(session->id(), ""), page,
                               *out, *out->mutable_events(), std::identity()));
      return out->events().empty() && context().stopping ? ShuttingDown() : OkStatus();
    });
  }

 private:
  const snapshot::Catalog& catalog() const { return context().catalog; }

  // Changes a session unless this is a retry, and answers with the session.
  template <typename Message>
  grpc::Status Change(Call* call, const Message& in, v1::Session* out,
                      const std::function<Status(Session&, const Request&)>& change) {
    return Handle(call, &in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const SessionCall on, SessionCall::Open(sessions_, caller, in));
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
