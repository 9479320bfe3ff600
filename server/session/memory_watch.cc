#include "server/session/memory_watch.h"

#include <algorithm>
#include <vector>

#include "base/log.h"
#include "server/core/repeat.h"
#include "server/machine/guest.h"
#include "server/session/session.h"

namespace snapvm::server {
namespace {

constexpr std::chrono::milliseconds kMemoryTick(100);
constexpr std::chrono::seconds kComplaintInterval(10);

// By rank, the lowest first.
template <typename Rank>
using Ranking = std::vector<std::pair<Rank, std::shared_ptr<Session>>>;

// One that cannot be paused must not stand in the way, but a full volume is the same for all.
template <typename Rank>
StatusOr<bool> PauseFirst(Ranking<Rank> ranking, bool only_if_idle) {
  std::ranges::sort(ranking, {}, [](const auto& entry) { return entry.first; });
  Status failure;
  for (const auto& [rank, session] : ranking) {
    const StatusOr<bool> paused = session->lifecycle().PauseForMemory(only_if_idle);
    if (paused.value_or(false) || ReasonOf(paused.status()) == v1::STORE_FULL) return paused;
    failure.Update(Annotate(paused.status(), Cat("session ", Quoted(session->name()))));
  }
  RETURN_IF_ERROR(failure);
  return false;
}

StatusOr<bool> PauseLeastRecentlyUsed(SessionRegistry& sessions,
                                      const Capacity::Shortfall& wanted) {
  Ranking<Deadline> idle;
  Capacity::Shortfall spare;
  for (const std::shared_ptr<Session>& session : sessions.AllInMemory()) {
    const std::optional<Deadline> since = session->lifecycle().IdleSince();
    const std::shared_ptr<Guest> guest = session->guest();
    if (!since || guest == nullptr) continue;
    idle.emplace_back(*since, session);
    spare.size_bytes += guest->machine().memory_bytes();
    if (spare.host_bytes < wanted.host_bytes) spare.host_bytes += guest->OwnHostBytes();
  }
  if (spare.size_bytes < wanted.size_bytes || spare.host_bytes < wanted.host_bytes) return false;
  return PauseFirst(std::move(idle), /*only_if_idle=*/true);
}

StatusOr<bool> PauseLargest(SessionRegistry& sessions) {
  Ranking<int64_t> running;
  for (const std::shared_ptr<Session>& session : sessions.AllInMemory()) {
    if (const std::shared_ptr<Guest> guest = session->guest()) {
      running.emplace_back(-static_cast<int64_t>(guest->OwnHostBytes()), session);
    }
  }
  return PauseFirst(std::move(running), /*only_if_idle=*/false);
}

// Returns whether it paused one.
StatusOr<bool> Relieve(SessionRegistry& sessions, const Capacity& capacity) {
  const uint64_t min_free_bytes = capacity.min_free_bytes();
  const uint64_t available_bytes = Capacity::available_bytes();
  if (available_bytes >= min_free_bytes) return false;
  const StatusOr<bool> paused = PauseLeastRecentlyUsed(sessions, {});
  if (paused.value_or(false) || available_bytes >= min_free_bytes / 2) return paused;
  return PauseLargest(sessions);
}

}  // namespace

Lease WatchMemory(SessionRegistry& sessions, Capacity& capacity, const ShutdownFlag& shutdown) {
  capacity.SetEvictor([&sessions](const Capacity::Shortfall& wanted) {
    return PauseLeastRecentlyUsed(sessions, wanted).value_or(false);
  });
  const auto relieve = [&sessions, &capacity, &shutdown,
                        next_try = Clock::now()](const std::stop_token& stop) mutable {
    while (Clock::now() >= next_try && !stop.stop_requested() && !shutdown.is_set()) {
      const StatusOr<bool> paused = Relieve(sessions, capacity);
      if (paused.value_or(false)) continue;
      if (paused.ok()) return;
      Log(LogLevel::kError, "memory is short, and a pause failed: ", paused.status().message());
      next_try = After(kComplaintInterval);
    }
  };
  return Lease(
      [&capacity, watch = std::make_shared<Lease>(Repeat("memory", kMemoryTick, relieve))] {
        watch->Release();
        capacity.SetEvictor(nullptr);
      });
}

}  // namespace snapvm::server
