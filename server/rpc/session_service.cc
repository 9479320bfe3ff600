#include <memory>

#include "server/api/create.h"
#include "server/api/history.h"
#include "server/api/restore_files.h"
#include "server/api/sessions.h"
#include "server/core/caller.h"
#include "server/rpc/gate.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "snapvm/v1/session.grpc.pb.h"

namespace snapvm::server::rpc {
namespace {

class SessionService final : public v1::SessionService::Service, Handlers {
 public:
  SessionService(Gate& gate, SessionFactory& factory, SessionApi& api, RestoreApi& restore,
                 HistoryApi& history)
      : Handlers(gate), factory_(factory), api_(api), restore_(restore), history_(history) {}

  grpc::Status CreateSession(Call* call, const v1::CreateSessionRequest* in,
                             v1::Session* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return Reply(out, factory_.Create(caller, *in, ClientOf(call)));
    });
  }

  grpc::Status ForkSession(Call* call, const v1::ForkSessionRequest* in,
                           v1::ForkSessionResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) -> Status {
      ASSIGN_OR_RETURN(const auto forks, factory_.Fork(caller, *in, ClientOf(call)));
      out->mutable_sessions()->Add(forks.begin(), forks.end());
      return OkStatus();
    });
  }

  grpc::Status GetSession(Call* call, const v1::GetSessionRequest* in, v1::Session* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Get(caller, *in, *out); });
  }

  grpc::Status ListSessions(Call* call, const v1::ListSessionsRequest* in,
                            v1::ListSessionsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.List(caller, *in, *out); });
  }

  grpc::Status UpdateSession(Call* call, const v1::UpdateSessionRequest* in,
                             v1::Session* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Update(caller, *in, *out); });
  }

  grpc::Status PauseSession(Call* call, const v1::PauseSessionRequest* in,
                            v1::Session* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Pause(caller, *in, *out); });
  }

  grpc::Status ResumeSession(Call* call, const v1::ResumeSessionRequest* in,
                             v1::Session* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Resume(caller, *in, *out); });
  }

  grpc::Status RewindSession(Call* call, const v1::RewindSessionRequest* in,
                             v1::RewindSessionResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Rewind(caller, *in, *out); });
  }

  grpc::Status RestoreFiles(Call* call, const v1::RestoreFilesRequest* in,
                            v1::RestoreFilesResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return restore_.Restore(caller, *in, *out, ClientOf(call));
    });
  }

  grpc::Status DeleteSession(Call* call, const v1::DeleteSessionRequest* in,
                             v1::DeleteSessionResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Delete(caller, *in, *out); });
  }

  grpc::Status PurgeSession(Call* call, const v1::PurgeSessionRequest* in,
                            v1::PurgeSessionResponse* /*out*/) override {
    return Handle(call, in, [&](const Caller& caller) { return api_.Purge(caller, *in); });
  }

  grpc::Status GetStep(Call* call, const v1::GetStepRequest* in, v1::Step* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return history_.GetStep(caller, *in, *out); });
  }

  grpc::Status ListSteps(Call* call, const v1::ListStepsRequest* in,
                         v1::ListStepsResponse* out) override {
    return Handle(call, in,
                  [&](const Caller& caller) { return history_.ListSteps(caller, *in, *out); });
  }

  grpc::Status ListEvents(Call* call, const v1::ListEventsRequest* in,
                          v1::ListEventsResponse* out) override {
    return Handle(call, in, [&](const Caller& caller) {
      return history_.ListEvents(caller, *in, *out, ClientOf(call));
    });
  }

 private:
  SessionFactory& factory_;
  SessionApi& api_;
  RestoreApi& restore_;
  HistoryApi& history_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeSessionService(Gate& gate, SessionFactory& factory,
                                                  SessionApi& api, RestoreApi& restore,
                                                  HistoryApi& history) {
  return std::make_shared<SessionService>(gate, factory, api, restore, history);
}

}  // namespace snapvm::server::rpc
