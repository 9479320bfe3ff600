#include "server/session/network_events.h"

#include <optional>
#include <utility>

namespace snapvm::server {
namespace {

using net::ConnectionLog;

v1::Event::Kind KindOf(const ConnectionLog::Entry& entry) {
  switch (entry.kind) {
    case ConnectionLog::Entry::kOpened:
      return v1::Event::CONNECTION_OPENED;
    case ConnectionLog::Entry::kClosed:
      return v1::Event::CONNECTION_CLOSED;
    case ConnectionLog::Entry::kRequestSent:
      return v1::Event::REQUEST_SENT;
    case ConnectionLog::Entry::kRequestEnded:
      return v1::Event::REQUEST_ENDED;
    default:
      return v1::Event::NETWORK_REFUSED;
  }
}

}  // namespace

void AddNetworkEvents(ConnectionLog& log, SessionChange& change) {
  change.BeforeEachStepEnds([&log](v1::Step& step) {
    if (std::optional<v1::NetworkUse> use = log.UseOf(step.number())) {
      *step.mutable_network() = *std::move(use);
    }
    if (step.has_turn()) step.mutable_turn()->set_answer(log.AnswersIn(step.number()));
  });
  // Only its owner adds to a session's record.
  if (change.info().released()) return;
  for (ConnectionLog::Entry& entry : log.OfferPending()) {
    v1::Event event;
    *event.mutable_connection() = std::move(entry.connection);
    *event.mutable_time() = entry.time;
    change.AddEvent(KindOf(entry), entry.exchanges.empty() ? "" : entry.exchanges[0].answer,
                    std::move(event));
    for (ConnectionLog::Exchange& exchange : entry.exchanges) {
      change.PutExchange(std::move(exchange.record));
    }
  }
}

void NetworkEventsCommitted(ConnectionLog& log, const SessionChange& change) {
  log.DropOffered();
  log.SetOpenSteps({change.open_steps().begin(), change.open_steps().end()});
}

}  // namespace snapvm::server
