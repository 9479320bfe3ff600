#include "server/session/network.h"

#include <cstdlib>
#include <thread>

#include "server/machine/command_table.h"
#include "server/net/egress_deps.h"
#include "server/proxy/forwarder.h"
#include "server/records/session_change.h"

namespace snapvm::server {
namespace {

// Entries go with any commit of their session's. They wait this long for one.
constexpr std::chrono::milliseconds kBatchDelay(250);

// A fork's commands may have been started by its parent's steps.
std::vector<uint64_t> StepsOf(const CommandTable& commands, const std::string& session_id) {
  std::vector<uint64_t> steps;
  for (const auto& command : commands.Running()) {
    const records::Command record = command->GetState().record;
    if (record.session_id() == session_id) steps.push_back(record.step());
  }
  return steps;
}

// The number of entries in the session's record.
uint64_t RecordLength(const v1::Session& session) {
  return std::strtoull(session.record_head().c_str(), nullptr, 10);
}

template <typename T>
std::shared_ptr<T> Unowned(T& object) {
  return {std::shared_ptr<void>(), &object};
}

}  // namespace

void SessionNetwork::Stop() {
  if (const std::shared_ptr<Guest> last = guest()) last->network().Stop();
}

void SessionNetwork::Open(const std::shared_ptr<Guest>& guest, TurnKeeper& turns) {
  MutexLock lock(mutex_);
  const std::shared_ptr<Guest> former = std::exchange(guest_, guest).lock();
  lock.unlock();
  if (former != nullptr) former->network().Stop();

  const v1::Session info = record_.Describe();
  // Each id on record has an entry, and came after those that were skipped here before.
  log_.SkipIds(RecordLength(info));
  // These own nothing: the network is stopped before the session or the daemon is destroyed.
  const auto log = Unowned(log_);
  net::EgressDeps deps = info.throw_away()
                             ? net::DenyAllEgress(log)
                             : net::EgressDeps{Unowned(egress_), Unowned(policy_), log};
  deps.command_steps = [&commands = guest->commands(), id = info.id()] {
    return StepsOf(commands, id);
  };
  deps.inspector = proxy::MakeForwarder(volumes_, tls_, policy_, turns);
  deps.tenant = record_.tenant();
  guest->network().Open(deps);
}

void SessionNetwork::CutConnections() {
  if (const std::shared_ptr<Guest> leaving = guest()) {
    leaving->network().Cut("its machine was stopped");
  }
}

std::shared_ptr<Guest> SessionNetwork::guest() {
  const MutexLock lock(mutex_);
  return guest_.lock();
}

void SessionNetwork::ScheduleCommit() {
  // Moved, so that the session's last reference is never dropped on its network's thread.
  if (std::shared_ptr<SessionRecord> session = record_.Retain()) {
    threads_.StartWhenPossible("network-log",
                               [session = std::move(session), this] { CommitEntries(); });
  }
}

// While the store takes no writes the entries stay, and the log soon admits no connection.
void SessionNetwork::CommitEntries() {
  do {
    std::this_thread::sleep_for(kBatchDelay);
    if (!log_.Due()) continue;
    const Status status = record_.Commit([](SessionChange&) { return OkStatus(); });
    if (ReasonOf(status) == v1::SESSION_NOT_FOUND) return;
  } while (!log_.CaughtUp() && !shutdown_.is_set());
}

}  // namespace snapvm::server
