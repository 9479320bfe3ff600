// Connection: reaching the server, and ending.

#include "server/net/connection.h"

#include <sys/socket.h>

#include <algorithm>

#include "base/text.h"
#include "server/net/address.h"

namespace snapvm::server::net {
namespace {

using namespace std::chrono_literals;

// A program that gives up on connecting says nothing, but its kernel stops repeating the request.
// It does so at intervals that double, up to two minutes.
Deadline GivesUpBy(Deadline start, Deadline last_heard) {
  const Duration interval = std::min<Duration>(last_heard - start + 1s, 2min);
  return last_heard + interval + interval / 4 + 5s;
}

NetworkVerdict NowInspected() {
  return Refusal(v1::Connection::POLICY_CHANGED,
                 "its requests must now be inspected; connect again");
}

}  // namespace

Connection::Connection(Shared& shared, const Segment& opening, size_t buffer_bytes,
                       Destination destination, const NetworkVerdict& verdict, Lease room)
    : shared_(shared),
      destination_(std::move(destination)),
      room_(std::move(room)),
      guest_(shared.link, opening, buffer_bytes),
      record_(shared.deps.Attempt(v1::Connection::TCP, destination_.host, destination_.port)) {
  NoteVerdict(verdict, record_);
  if (verdict.action == v1::ACTION_ALLOW) {
    verdict.inspect ? Inspect() : Resolve();
    return;
  }
  timer_ = GivesUpBy(start_, start_);
  question_ = shared_.deps.policy->Ask(destination_, [this](NetworkVerdict decision) {
    const MutexLock lock(decision_mutex_);
    decision_ = std::move(decision);
    shared_.wake();
  });
}

void Connection::Receive(const Segment& segment) {
  if (phase_ == Phase::kAsking) timer_ = GivesUpBy(start_, Clock::now());
  guest_.Receive(segment);
}

pollfd Connection::wanted() const {
  short events = 0;
  if (phase_ == Phase::kDialling || !to_server_.empty()) events |= POLLOUT;
  if (phase_ == Phase::kRelaying && !server_finished_ && guest_.room() > 0) events |= POLLIN;
  return {events != 0 ? server_.get() : -1, events, 0};
}

Deadline Connection::deadline() const { return std::min(timer_, guest_.deadline()); }

void Connection::Advance(Deadline now) {
  if (phase_ == Phase::kAsking) AwaitDecision(now);
  if (phase_ == Phase::kDialling) AwaitServer(now);
  if (phase_ == Phase::kResolving && lookup_->done) DialNext(now);
  if (phase_ == Phase::kRelaying) Relay(now);
  ready_ = 0;
}

void Connection::AwaitDecision(Deadline now) {
  MutexLock lock(decision_mutex_);
  const std::optional<NetworkVerdict> decision = decision_;
  lock.unlock();
  if (!decision) {
    if (now < timer_) return;
    return Refuse(Refusal(v1::Connection::NOT_APPROVED, "it gave up before an approver decided"));
  }
  if (decision->action != v1::ACTION_ALLOW) return Refuse(*decision);
  NoteVerdict(*decision, record_);
  approved_ = !decision->approval_id.empty();  // Or else the policy has come to allow it.
  if (decision->inspect) return Refuse(NowInspected());
  Resolve();
}

void Connection::Inspect() {
  record_.set_inspected(true);
  const auto start = [&]() -> Status {
    ASSIGN_OR_RETURN(SocketPair pair, MakeSocketPair(SOCK_STREAM | SOCK_NONBLOCK));
    server_ = std::move(pair.ours);
    const EgressDeps& deps = shared_.deps;
    ASSIGN_OR_RETURN(inspection_,
                     deps.inspector->Inspect(deps, destination_, std::move(pair.theirs)));
    return OkStatus();
  };
  if (const Status started = start(); !started.ok()) {
    return Refuse(Refusal(v1::Connection::OVER_LIMIT, Cat(started.message())));
  }
  StartRelaying(start_);
}

void Connection::Resolve() {
  question_.Release();
  phase_ = Phase::kResolving;
  timer_ = kNoDeadline;
  lookup_ = shared_.resolver.Find(destination_.host);
}

// Each address is judged just as it is dialled, so no answer of a resolver's can slip in between.
void Connection::DialNext(Deadline now) {
  server_.Reset();
  const std::vector<std::string>& addresses = lookup_->addresses;
  while (addresses_tried_ < addresses.size()) {
    const std::string& address = addresses[addresses_tried_++];
    NetworkVerdict verdict = shared_.deps.policy->JudgeAddress(destination_, address);
    if (verdict.action != v1::ACTION_ALLOW) {
      if (!guarded_) guarded_ = std::move(verdict);
      continue;
    }
    record_.set_address(address);
    StatusOr<Fd> server = StartDialling(address, destination_.port);
    if (!server.ok()) {
      record_.set_detail(Cat(server.status().message()));
      continue;
    }
    server_ = *std::move(server);
    phase_ = Phase::kDialling;
    timer_ = now + DialTimeout(/*last=*/addresses_tried_ == addresses.size());
    return;
  }
  if (guarded_ && record_.address().empty()) {
    record_.set_address(addresses[0]);
    return Refuse(*guarded_);
  }
  Cut(addresses.empty() ? lookup_->failure : record_.detail());
}

void Connection::AwaitServer(Deadline now) {
  if (ready_ == 0 && now < timer_) return;
  const Status outcome = ready_ != 0 ? DialOutcome(server_.get())
                                     : absl::UnavailableError("the server did not answer");
  record_.set_detail(Cat(outcome.message()));
  if (outcome.ok()) return StartRelaying(now);
  DialNext(now);
}

void Connection::Recheck() {
  if (done()) return;
  std::optional<NetworkVerdict> objection = PolicyViolation();
  if (!objection) return;
  // A command's last connection is often still closing when its grants end with it.
  if (guest_.guest_finished() && guest_.received().empty() && to_server_.empty() &&
      guest_.delivered()) {
    return Cut("the policy changed as it was closing");
  }
  // A rejection for the rest of the session gets here before the request that it answers has ended.
  if (phase_ == Phase::kAsking && objection->refusal == v1::Connection::NOT_APPROVED) {
    return Refuse(*objection);
  }
  if (objection->refusal != v1::Connection::POLICY_CHANGED) {
    const bool tools = !objection->tools.empty() || !record_.tools().empty();
    objection->action = v1::ACTION_DENY;
    objection->refusal = v1::Connection::POLICY_CHANGED;
    objection->detail =
        Cat("the policy no longer allows it", tools ? ", for the commands that now run" : "");
  }
  if (phase_ == Phase::kRelaying) Announce();
  record_.clear_rule();
  Refuse(*objection);
}

std::optional<NetworkVerdict> Connection::PolicyViolation() const {
  const ConnectionPolicy& policy = *shared_.deps.policy;
  NetworkVerdict verdict = policy.Judge(destination_);
  const bool asked = approved_ || phase_ == Phase::kAsking || inspected();
  if (verdict.action != v1::ACTION_ALLOW && !(verdict.action == v1::ACTION_ASK && asked)) {
    return verdict;
  }
  if (inspected()) return inspection_->PolicyViolation();
  if (verdict.inspect) return NowInspected();
  if (server_.valid()) {
    verdict = policy.JudgeAddress(destination_, record_.address());
    if (verdict.action != v1::ACTION_ALLOW) return verdict;
  }
  if (!claimed_name_.empty()) {
    verdict = policy.Judge({claimed_name_, destination_.port});
    if (verdict.action != v1::ACTION_ALLOW) return verdict;
  }
  return std::nullopt;
}

void Connection::Cut(std::string_view detail) {
  if (done()) return;
  // Whoever reads the record takes a connection that closed for one that was let through.
  if (phase_ == Phase::kAsking) {
    return Refuse(
        Refusal(v1::Connection::NOT_APPROVED, Cat(detail, " while it waited for an approver")));
  }
  if (phase_ == Phase::kRelaying) Announce();
  inspection_.reset();  // So that its last request is on record first.
  record_.set_detail(Printable(detail));
  shared_.deps.log->Closed(record_);
  End();
}

void Connection::Supersede() {
  // The guest may have closed it only just now.
  if (phase_ == Phase::kRelaying) Relay(Clock::now());
  guest_.Abandon();
  Cut("the guest broke it off");
}

void Connection::Announce() {
  if (record_.id() != 0) return;
  timer_ = kNoDeadline;
  shared_.deps.log->Opened(record_);
}

// On record before the guest hears of it, so that the step that it fails has it.
void Connection::Refuse(const NetworkVerdict& verdict) {
  inspection_.reset();
  NoteVerdict(verdict, record_);
  shared_.deps.log->Refused(record_);
  End();
}

void Connection::End() {
  const bool orderly = server_finished_ && server_told_of_end_ && guest_.closed();
  if (!orderly && server_.valid()) BreakOff(server_.get());
  if (!guest_.closed() && !guest_.broken()) guest_.Reset();
  server_.Reset();
  question_.Release();
  room_.Release();
  phase_ = Phase::kDone;
}

}  // namespace snapvm::server::net
