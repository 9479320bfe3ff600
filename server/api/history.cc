#include "server/api/history.h"

#include <chrono>
#include <optional>
#include <utility>

#include "proto/times.h"
#include "server/api/event_filter.h"
#include "server/records/paging.h"
#include "server/records/snapshots.h"

namespace snapvm::server {
namespace {

constexpr std::chrono::minutes kMaxEventWait(1);

}  // namespace

Status HistoryApi::GetStep(const Caller& caller, const v1::GetStepRequest& in, v1::Step& out) {
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  ASSIGN_OR_RETURN(out, session->record().GetStep(in.number()));
  return MarkIfUnsynced(db_.catalog(), out);
}

Status HistoryApi::ListSteps(const Caller& caller, const v1::ListStepsRequest& in,
                             v1::ListStepsResponse& out) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(in));
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  const auto mark = [&](v1::Step& step) -> StatusOr<std::optional<v1::Step>> {
    RETURN_IF_ERROR(MarkIfUnsynced(db_.catalog(), step));
    return std::move(step);
  };
  return ListPage(db_.catalog(), snapshot::kSteps, snapshot::Key(session->id(), ""), page, out,
                  *out.mutable_steps(), mark);
}

Status HistoryApi::ListEvents(const Caller& caller, const v1::ListEventsRequest& in,
                              v1::ListEventsResponse& out, const ClientCall& client) {
  ASSIGN_OR_RETURN(PageRequest page, PageRequest::Of(in));
  if (FromProto(in.wait()) > kMaxEventWait) {
    return Error(v1::LIMIT_EXCEEDED, "the wait for events must be at most 1 minute");
  }
  ASSIGN_OR_RETURN(EventFilter filter, EventFilter::Of(in));
  ASSIGN_OR_RETURN(const auto session, sessions_.Find(caller, in.session()));
  if (page.after.empty()) {
    out.set_last_sequence(in.after_sequence());
    session->record().AwaitEvent(in.after_sequence(), After(FromProto(in.wait())),
                                 client.cancelled);
    page.after = snapshot::KeyPart(in.after_sequence());
  }
  const transcript::StoredTranscript transcript(db_.catalog(), db_.volumes(), session->id());
  const auto select = [&](v1::Event& event) -> StatusOr<std::optional<v1::Event>> {
    out.set_last_sequence(event.sequence());
    ASSIGN_OR_RETURN(const bool passes, filter.Passes(event, transcript));
    if (!passes) return std::nullopt;
    if (event.has_step()) RETURN_IF_ERROR(MarkIfUnsynced(db_.catalog(), *event.mutable_step()));
    return std::move(event);
  };
  RETURN_IF_ERROR(ListPage(db_.catalog(), snapshot::kEvents, snapshot::Key(session->id(), ""), page,
                           out, *out.mutable_events(), select));
  return out.events().empty() ? shutdown_.Check() : OkStatus();
}

}  // namespace snapvm::server
