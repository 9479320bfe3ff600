#include "server/session/network.h"

#include <cstdlib>
#include <thread>

#include "server/net/egress_deps.h"
#include "server/net/gateway.h"
#include "server/proxy/forwarder.h"
#include "server/session/policy.h"
#include "server/session/session.h"

namespace snapvm::server {
namespace {

using egress::Ledger;

// Entries go with any commit of their session's. They wait this long for one.
constexpr std::chrono::milliseconds kBatchDelay(250);

v1::Event::Kind KindOf(const Ledger::Entry& entry) {
  switch (entry.kind) {
    case Ledger::Entry::kOpened:
      return v1::Event::CONNECTION_OPENED;
    case Ledger::Entry::kClosed:
      return v1::Event::CONNECTION_CLOSED;
    case Ledger::Entry::kRequestSent:
      return v1::Event::REQUEST_SENT;
    case Ledger::Entry::kRequestEnded:
      return v1::Event::REQUEST_ENDED;
    default:
      return v1::Event::NETWORK_REFUSED;
  }
}

// While the store takes no writes the entries stay, and the ledger soon admits no connection.
void CommitEntries(Session& session, Ledger& ledger) {
  do {
    std::this_thread::sleep_for(kBatchDelay);
    if (!ledger.Due()) continue;
    const Status status = session.Record([](SessionChange&) { return OkStatus(); });
    if (ReasonOf(status) == v1::SESSION_NOT_FOUND) return;
  } while (!ledger.CaughtUp() && !session.context().stopping);
}

// A fork's commands may have been started by its parent's steps.
std::vector<uint64_t> StepsOf(const CommandTable& commands, const std::string& session_id) {
  std::vector<uint64_t> steps;
  for (const auto& command : commands.Running()) {
    const records::Command record = command->TakeMark().record;
    if (record.session_id() == session_id) steps.push_back(record.step());
  }
  return steps;
}

// The number of entries in the session's record.
uint64_t RecordLength(const v1::Session& session) {
  return std::strtoull(session.record_head().c_str(), nullptr, 10);
}

}  // namespace

SessionNetwork::SessionNetwork(Session& session)
    : session_(session), ledger_(std::make_shared<Ledger>([this] {
        // Moved, so that the session's last reference is never dropped on its network's thread.
        if (std::shared_ptr<Session> held = session_.weak_from_this().lock()) {
          session_.context().threads.StartWhenPossible(
              "network-log", [held = std::move(held), this] { CommitEntries(*held, *ledger_); });
        }
      })) {}

SessionNetwork::~SessionNetwork() {
  if (const std::shared_ptr<Guest> last = guest()) last->network().Stop();
}

void SessionNetwork::Open(const std::shared_ptr<Guest>& guest) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Guest> former = std::exchange(guest_, guest).lock();
  lock.unlock();
  if (former != nullptr) former->network().Stop();

  const v1::Session info = session_.Describe();
  // Each id on record has an entry, and came after those that were skipped here before.
  ledger_->SkipIds(RecordLength(info));
  // It owns nothing: the network is stopped before the session's policy is destroyed.
  const std::shared_ptr<Warden> warden(std::shared_ptr<void>(), &session_.policy());
  egress::Outside outside = info.throw_away()
                                ? egress::NoOutside(ledger_)
                                : egress::Outside{session_.context().egress, warden, ledger_};
  outside.command_steps = [&commands = guest->commands(), id = info.id()] {
    return StepsOf(commands, id);
  };
  outside.inspector = proxy::MakeForwarder(session_.context(), session_.policy());
  outside.tenant = session_.tenant();
  guest->network().Open(outside);
}

void SessionNetwork::CutConnections() {
  if (const std::shared_ptr<Guest> leaving = guest()) {
    leaving->network().Cut("its machine was stopped");
  }
}

void SessionNetwork::AddPendingEvents(SessionChange& change) {
  for (Ledger::Entry& entry : ledger_->Offer()) {
    v1::Event event;
    *event.mutable_connection() = std::move(entry.connection);
    change.AddEvent(KindOf(entry), "", std::move(event));
    for (Ledger::Exchange& exchange : entry.exchanges)
      change.PutExchange(std::move(exchange.record));
  }
}

void SessionNetwork::Describe(v1::Step& step) {
  if (std::optional<v1::NetworkUse> use = ledger_->UseOf(step.number())) {
    *step.mutable_network() = *std::move(use);
  }
}

void SessionNetwork::Committed(const SessionChange& change) {
  ledger_->Settle();
  ledger_->SetOpenSteps({change.open_steps().begin(), change.open_steps().end()});
}

std::shared_ptr<Guest> SessionNetwork::guest() {
  const std::lock_guard lock(mutex_);
  return guest_.lock();
}

}  // namespace snapvm::server
