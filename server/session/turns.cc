#include "server/session/turns.h"

#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "base/log.h"
#include "server/records/session_state.h"
#include "server/session/lost_commands.h"
#include "server/session/turn_steps.h"
#include "server/transcript/transcriber.h"

namespace snapvm::server {
namespace {

constexpr uint64_t kMaxKeptBytes = 192 * kMiB;
constexpr int kTurnBurst = 256;
constexpr int kTurnsPerSecond = 1;
constexpr std::chrono::milliseconds kTurnAllowanceTick(50);
constexpr int kMarkBurst = 20;
constexpr int kMarksPerSecond = 1;
constexpr size_t kMaxWaitingMarks = 8;

std::vector<records::Command> RunningCommands(const std::shared_ptr<Guest>& guest) {
  std::vector<records::Command> running;
  if (guest == nullptr) return running;
  for (const auto& command : guest->commands().Running()) {
    running.push_back(command->GetState().record);
  }
  return running;
}

}  // namespace

Turns::Turns(Database& db, Threads& threads, SessionRecord& record, OperationLock& operation,
             GuestSlot& slot, StepQueue& queue)
    : threads_(threads),
      record_(record),
      operation_(operation),
      slot_(slot),
      queue_(queue),
      transcriber_(std::make_unique<Transcriber>(db.catalog(), db.volumes(), record.id())),
      turns_(kTurnBurst, kTurnsPerSecond),
      marks_(kMarkBurst, kMarksPerSecond) {}

Turns::~Turns() = default;

void Turns::Adopt(const std::shared_ptr<Guest>& guest) {
  const MutexLock lock(mutex_);
  guest_ = guest;
  latest_ = current_ = nullptr;
  told_of_hold_ = false;
}

Status Turns::Release(const Caller& caller) {
  if (!record_.Describe().turns_held()) return OkStatus();
  return record_.Commit([&](SessionChange& change) {
    if (!change.info().turns_held()) return OkStatus();
    change.info().set_turns_held(false);
    v1::Event event;
    event.set_caller(caller.name());
    change.AddEvent(v1::Event::TURN_RELEASED, "", std::move(event));
    return OkStatus();
  });
}

Status Turns::EndTurn() {
  if (!record_.Get().agent().has_open_turn()) return OkStatus();
  return record_.Commit([](SessionChange& change) {
    return EndOpenTurn(change, change.info().head_snapshot()).status();
  });
}

bool Turns::Holds(const std::string& summary) {
  if (!record_.Describe().turns_held()) return false;
  MutexLock lock(mutex_);
  if (std::exchange(told_of_hold_, true)) return true;
  lock.unlock();
  const auto tell = [&](SessionChange& change) {
    if (change.info().turns_held()) {
      change.AddEvent(
          v1::Event::TURN_HELD,
          Cat(Summarise(summary), " waits; to send it: snapctl resume ", record_.name()));
    }
    return OkStatus();
  };
  record_.Commit(tell).IgnoreError();
  return true;
}

std::shared_ptr<Turn> Turns::Begin(const std::string& summary, const std::string& body_hash) {
  const records::Session session = record_.Get();
  MutexLock lock(mutex_);
  if (latest_ != nullptr) {
    // One that is settled may have ended since, with its command.
    const std::optional<StatusOr<Turn::Steps>> outcome = latest_->outcome();
    const bool ended = outcome && outcome->ok() &&
                       (*outcome)->begun <= session.info().last_step() &&
                       std::ranges::count(session.open_steps(), (*outcome)->begun) == 0;
    if (!ended && latest_->Join(body_hash, /*always=*/latest_waits_)) return latest_;
  }
  Pending pending{v1::Step::TURN, summary, guest_};
  const std::shared_ptr<Turn> turn = latest_ = pending.turn;
  latest_waits_ = true;
  turn->Join(body_hash, /*always=*/true);
  lock.unlock();
  Start(std::move(pending));
  return turn;
}

std::shared_ptr<Turn> Turns::Current() const {
  const MutexLock lock(mutex_);
  return current_;
}

StatusOr<std::shared_ptr<Turn>> Turns::Mark(const std::string& text) {
  MutexLock lock(mutex_);
  Pending pending{v1::Step::MARK, text, guest_};
  if (waiting_marks_ >= kMaxWaitingMarks || !marks_.Take(Clock::now())) {
    return absl::ResourceExhaustedError(Cat("a guest may mark ", kMarkBurst,
                                            " steps at once, then ", kMarksPerSecond, " a second"));
  }
  ++waiting_marks_;
  lock.unlock();
  const std::shared_ptr<Turn> mark = pending.turn;
  Start(std::move(pending));
  return mark;
}

bool Turns::TakeRoom(uint64_t bytes) {
  if ((kept_bytes_ += bytes) <= kMaxKeptBytes) return true;
  kept_bytes_ -= bytes;
  return false;
}

void Turns::Start(Pending pending) {
  // Moved, so that the session's last reference is never dropped on its network's thread.
  std::shared_ptr<SessionRecord> session = record_.Retain();
  if (session == nullptr) return pending.turn->Settle(ShuttingDown());
  threads_.StartWhenPossible("turn", [session = std::move(session), pending = std::move(pending),
                                      this] { Make(pending); });
}

// A turn that comes too soon is put off and not refused, since not every agent tries again.
void Turns::AwaitAllowance() {
  MutexLock lock(mutex_);
  while (!turns_.Take(Clock::now())) {
    lock.unlock();
    std::this_thread::sleep_for(kTurnAllowanceTick);
    lock.lock();
  }
}

void Turns::Make(const Pending& pending) {
  const Request request;
  // Before any wait, during which the command that asked may end.
  const std::vector<records::Command> running = RunningCommands(pending.guest.lock());
  if (pending.kind == v1::Step::TURN) AwaitAllowance();
  const StatusOr<OperationLock::Held> held = operation_.Lock();
  MutexLock lock(mutex_);
  if (pending.turn == latest_) latest_waits_ = false;
  lock.unlock();

  const StatusOr<Turn::Steps> outcome =
      held.ok() ? Commit(*held, pending, request, running) : held.status();
  if (!outcome.ok()) {
    Log(LogLevel::kWarning, "session ", record_.name(),
        ": no snapshot for a turn or a mark: ", outcome.status().message());
  }
  lock.lock();
  if (pending.kind == v1::Step::MARK) {
    --waiting_marks_;
  } else {
    store_failed_ = !outcome.ok();
    if (outcome.ok()) current_ = pending.turn;
  }
  lock.unlock();
  // Still under the operation lock, so that what waits for this is logged before any later step.
  pending.turn->Settle(outcome);
}

StatusOr<Turn::Steps> Turns::Commit(const OperationLock::Held& held, const Pending& pending,
                                    const Request& request,
                                    const std::vector<records::Command>& running) {
  const std::shared_ptr<Guest> guest = slot_.guest();
  if (guest == nullptr || guest != pending.guest.lock()) return ChangedMeanwhile(record_.name());
  const bool is_turn = pending.kind == v1::Step::TURN;
  Turn::Steps steps{};
  const auto add_step = [&](SessionChange& change, const std::string& snapshot,
                            const std::set<std::string>& still_running) {
    const GuestStep step{pending.kind, pending.summary, request, AgentCommand(change, running)};
    const std::string& id = step.command.info().id();
    const bool goes_on = is_turn && (id.empty() || still_running.contains(id));
    steps.begun = goes_on ? BeginTurn(change, step) : AddWholeGuestStep(change, step, snapshot);
  };
  if (const records::Agent agent = record_.Get().agent(); is_turn && agent.has_open_turn()) {
    steps.ended = agent.open_turn();
  }

  if (queue_.SettingsFor(record_.Describe()).snapshot_mode() != v1::SNAPSHOT_MODE_EVERY_STEP) {
    std::set<std::string> still_running;
    for (const auto& command : guest->commands().Running()) still_running.insert(command->id());
    RETURN_IF_ERROR(slot_.Commit(guest, [&](SessionChange& change) -> Status {
      if (is_turn) RETURN_IF_ERROR(EndOpenTurn(change, "").status());
      add_step(change, "", still_running);
      return OkStatus();
    }));
    return steps;
  }

  StepQueue::SnapshotOptions options{.cause = v1::Snapshot::TURN, .ends_turn = is_turn};
  if (is_turn) {
    options.captured = [&] { NoteCaptured(pending); };
    options.edit = [&](SessionChange& change, v1::Snapshot& snapshot,
                       const records::CommandTable& commands) {
      if (snapshot.cause() == v1::Snapshot::TURN) {
        v1::Event event;
        event.set_snapshot(snapshot.id());
        change.AddEvent(v1::Event::SNAPSHOT_TAKEN, "", std::move(event));
      }
      add_step(change, snapshot.id(), RunningIn(commands));
      return OkStatus();
    };
  } else {
    options.whole_step = [&](SessionChange& change, const std::string& snapshot) {
      add_step(change, snapshot, {});
      return steps.begun;
    };
  }
  RETURN_IF_ERROR(queue_.TakeSnapshot(held, guest, options).status());
  return steps;
}

void Turns::NoteCaptured(const Pending& pending) {
  MutexLock lock(mutex_);
  current_ = pending.turn;
  if (store_failed_) return;
  lock.unlock();
  pending.turn->SetCaptured();
}

}  // namespace snapvm::server
