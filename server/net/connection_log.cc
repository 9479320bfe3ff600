#include "server/net/connection_log.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/times.h"

namespace snapvm::server::net {
namespace {

// Reached only while the store takes no writes.
constexpr size_t kMaxWaiting = 8192;
constexpr int kMaxRefusalsOfStep = 16;
constexpr size_t kMaxAnswersBytes = 600;
constexpr uint64_t kMaxAnswerBytesOfStep = 2 * kGiB;
constexpr std::chrono::seconds kFloodDelay(5);

bool IsRepeat(const v1::Connection& a, const v1::Connection& b) {
  return a.id() == 0 && b.id() == 0 && a.protocol() == b.protocol() && a.host() == b.host() &&
         a.port() == b.port() && a.refusal() == b.refusal() && a.detail() == b.detail() &&
         a.rule() == b.rule() && a.approval_id() == b.approval_id() &&
         a.request().method() == b.request().method() && a.request().url() == b.request().url();
}

void CountRepeat(v1::Connection& connection) { connection.set_repeats(connection.repeats() + 1); }

void CountRefusal(const v1::Connection& connection, v1::NetworkUse& use) {
  use.set_refused(use.refused() + 1);
  for (v1::Connection& earlier : *use.mutable_refusals()) {
    if (IsRepeat(earlier, connection)) return CountRepeat(earlier);
  }
  if (use.refusals_size() == kMaxRefusalsOfStep) return;
  v1::Connection& listed = *use.add_refusals() = connection;
  if (listed.has_request()) listed.mutable_request()->clear_headers();
}

// Stands for all the refusals of a flood.
v1::Connection FloodFrom(const v1::Connection& first) {
  v1::Connection flood;
  flood.set_protocol(v1::Connection::OTHER);
  flood.set_refusal(v1::Connection::OVER_LIMIT);
  flood.set_detail("too many attempts were refused to record each one");
  *flood.mutable_start_time() = first.start_time();
  *flood.mutable_steps() = first.steps();
  return flood;
}

bool IsFlood(const ConnectionLog::Entry& entry) { return entry.connection.host().empty(); }

}  // namespace

bool RateLimiter::Take(Deadline now, int count) {
  const Deadline paid_until = std::max(paid_until_.value_or(now), now) + count * cost_;
  if (paid_until > now + credit_) return false;
  paid_until_ = paid_until;
  return true;
}

bool ConnectionLog::Admit() {
  const MutexLock lock(mutex_);
  return waiting_.size() < kMaxWaiting && connections_.Take(Clock::now());
}

void ConnectionLog::Opened(v1::Connection& connection) {
  const absl::Cleanup announce = [this] { Announce(); };
  const MutexLock lock(mutex_);
  connection.set_id(++last_id_);
  ++open_connections_;
  if (connection.inspected()) ++open_inspected_;
  for (auto& [step, use] : uses_) {
    use.set_connections(use.connections() + 1);
    if (connection.inspected()) use.set_inspected_connections(use.inspected_connections() + 1);
  }
  Add({Entry::kOpened, connection});
}

void ConnectionLog::Closed(const v1::Connection& connection) {
  const absl::Cleanup announce = [this] { Announce(); };
  const MutexLock lock(mutex_);
  if (connection.id() != 0) {
    CountEnd(connection);
  } else {
    // What the step did depended on the outside all the same.
    for (auto& [step, use] : uses_) use.set_connections(use.connections() + 1);
  }
  Add({Entry::kClosed, connection});
}

void ConnectionLog::Refused(const v1::Connection& connection, std::optional<Exchange> exchange) {
  const absl::Cleanup announce = [this] { Announce(); };
  const MutexLock lock(mutex_);
  for (auto& [step, use] : uses_) CountRefusal(connection, use);
  if (connection.id() != 0) {
    CountEnd(connection);
    return Add({Entry::kRefused, connection});
  }
  std::vector<Exchange> exchanges;
  if (exchange) exchanges.push_back(*std::move(exchange));
  exchanges_waiting_ += exchanges.size();
  const auto fold = [&](const v1::Connection& refused) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (size_t i = offered_; i < waiting_.size(); ++i) {
      if (waiting_[i].kind != Entry::kRefused || !IsRepeat(waiting_[i].connection, refused))
        continue;
      CountRepeat(waiting_[i].connection);
      std::ranges::move(exchanges, std::back_inserter(waiting_[i].exchanges));
      return true;
    }
    return false;
  };
  if (fold(connection)) return;
  if (waiting_.size() < kMaxWaiting && refusals_.Take(Clock::now())) {
    return Add({Entry::kRefused, connection, std::move(exchanges)});
  }
  v1::Connection flood = FloodFrom(connection);
  if (!fold(flood)) Add({Entry::kRefused, std::move(flood), std::move(exchanges)});
}

bool ConnectionLog::AdmitRequest(int weight) {
  const MutexLock lock(mutex_);
  if (std::max(waiting_.size(), exchanges_waiting_) >= kMaxWaiting ||
      !requests_.Take(Clock::now(), weight)) {
    return false;
  }
  for (auto& [step, use] : uses_) use.set_requests(use.requests() + 1);
  return true;
}

void ConnectionLog::RequestSent(v1::Connection& request) {
  const absl::Cleanup announce = [this] { Announce(); };
  const MutexLock lock(mutex_);
  request.set_id(++last_id_);
  Add({Entry::kRequestSent, request});
}

void ConnectionLog::RequestEnded(const v1::Connection& request, Exchange exchange) {
  const absl::Cleanup announce = [this] { Announce(); };
  const MutexLock lock(mutex_);
  ++exchanges_waiting_;
  if (const uint64_t step = exchange.record.answer_step();
      !exchange.answer.empty() && exchange.record.has_answer_step() && uses_.contains(step)) {
    std::string& answers = answers_[step];
    answers =
        Printable(Cat(answers, answers.empty() ? "" : "; ", exchange.answer), kMaxAnswersBytes);
  }
  Add({Entry::kRequestEnded, request, {std::move(exchange)}});
}

bool ConnectionLog::TakeRoomForAnswer(uint64_t bytes) {
  const MutexLock lock(mutex_);
  answer_bytes_ += bytes;
  return answer_bytes_ <= kMaxAnswerBytesOfStep;
}

void ConnectionLog::CountEnd(const v1::Connection& connection) {
  --open_connections_;
  if (connection.inspected()) --open_inspected_;
}

void ConnectionLog::Add(Entry entry) {
  if (waiting_.empty()) oldest_ = Clock::now();
  entry.time = TimestampNow();
  if (entry.kind == Entry::kOpened || entry.kind == Entry::kRequestSent) {
    in_flight_.emplace(entry.connection.id(), entry);
  } else {
    in_flight_.erase(entry.connection.id());
  }
  waiting_.push_back(std::move(entry));
  if (!std::exchange(announced_, true)) news_due_ = true;
}

void ConnectionLog::Announce() {
  if (news_due_.exchange(false)) on_news_();
}

std::vector<uint64_t> ConnectionLog::open_steps() const {
  const MutexLock lock(mutex_);
  std::vector<uint64_t> steps;
  steps.reserve(uses_.size());
  for (const auto& [step, use] : uses_) steps.push_back(step);
  return steps;
}

void ConnectionLog::SkipIds(uint64_t last) {
  const MutexLock lock(mutex_);
  last_id_ = std::max(last_id_, last);
}

void ConnectionLog::SetOpenSteps(const std::vector<uint64_t>& steps) {
  const MutexLock lock(mutex_);
  std::map<uint64_t, v1::NetworkUse> uses;
  for (const uint64_t step : steps) {
    if (uses.insert(uses_.extract(step)).inserted) continue;
    uses[step].set_connections(open_connections_);
    uses[step].set_inspected_connections(open_inspected_);
    answer_bytes_ = 0;
  }
  uses_ = std::move(uses);
  for (auto each = answers_.begin(); each != answers_.end();) {
    each = uses_.contains(each->first) ? std::next(each) : answers_.erase(each);
  }
}

std::optional<v1::NetworkUse> ConnectionLog::UseOf(uint64_t step) const {
  const MutexLock lock(mutex_);
  const auto use = uses_.find(step);
  if (use == uses_.end() || use->second.connections() + use->second.refused() == 0) return {};
  return use->second;
}

std::string ConnectionLog::AnswersIn(uint64_t step) const {
  const MutexLock lock(mutex_);
  const auto answers = answers_.find(step);
  return answers != answers_.end() ? answers->second : "";
}

std::vector<ConnectionLog::Entry> ConnectionLog::OfferPending() {
  const MutexLock lock(mutex_);
  offered_ = waiting_.size();
  return waiting_;
}

void ConnectionLog::DropOffered() {
  const MutexLock lock(mutex_);
  for (size_t i = 0; i < offered_; ++i) exchanges_waiting_ -= waiting_[i].exchanges.size();
  waiting_.erase(waiting_.begin(), waiting_.begin() + std::exchange(offered_, 0));
  oldest_ = Clock::now();
}

std::vector<ConnectionLog::Entry> ConnectionLog::Unrecorded() const {
  const MutexLock lock(mutex_);
  std::vector<Entry> entries;
  entries.reserve(waiting_.size() + in_flight_.size());
  for (const Entry& entry : waiting_)
    entries.push_back({entry.kind, entry.connection, {}, entry.time});
  for (const auto& [id, entry] : in_flight_) entries.emplace_back(entry).time = TimestampNow();
  return entries;
}

bool ConnectionLog::Due() const {
  const MutexLock lock(mutex_);
  if (waiting_.empty()) return false;
  return !std::all_of(waiting_.begin(), waiting_.end(), IsFlood) ||
         Clock::now() >= oldest_ + kFloodDelay;
}

bool ConnectionLog::CaughtUp() {
  const MutexLock lock(mutex_);
  announced_ = !waiting_.empty();
  return waiting_.empty();
}

}  // namespace snapvm::server::net
