#include "server/replay/recorded_network.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/mutex.h"
#include "policy/request_forms.h"
#include "server/core/lease.h"
#include "server/net/address.h"
#include "server/net/connection_log.h"
#include "server/net/connection_policy.h"
#include "server/net/inspector.h"
#include "server/proxy/client.h"
#include "server/proxy/credentials.h"
#include "server/proxy/http.h"
#include "server/proxy/inspected_connection.h"
#include "server/proxy/redactor.h"
#include "server/proxy/request.h"
#include "server/proxy/stream.h"
#include "server/records/payload.h"

namespace snapvm::server {
namespace {

using records::Exchange;
using Difference = v1::StepReplay::RequestDifference;

// A host and a port, or 0 for its look-up.
using Place = std::pair<std::string, uint32_t>;

constexpr size_t kMaxExchanges = 100'000;

void AddDifference(Difference::Kind kind, std::string_view request, std::vector<Difference>& list) {
  if (std::ssize(list) == kMaxRequestDifferences) return;
  list.emplace_back().set_kind(kind);
  list.back().set_request(Printable(request));
}

// One step's exchanges, and what the copy has made of them. Not thread-safe.
class Exchanges {
 public:
  Status Read(const snapshot::Catalog& catalog, const std::string& session_id,
              const v1::Step& step) {
    using snapshot::Key;
    RETURN_IF_ERROR(
        catalog.Scan(snapshot::kExchanges, Key(Key(session_id, step.number()), ""), "",
                     [&](std::string_view, Exchange& exchange) {
                       reached_.insert({{exchange.host(), exchange.port()}, {exchange.host(), 0}});
                       by_key_.emplace(exchange.key(), tracks_.size());
                       tracks_.push_back({std::move(exchange)});
                       return tracks_.size() < kMaxExchanges;
                     }));
    const v1::NetworkUse& use = step.network();
    if (tracks_.size() < use.requests() || tracks_.size() == kMaxExchanges) {
      result_.gap = "some of its requests are not on record";
    }
    result_.covers_step = !tracks_.empty() && use.connections() == use.inspected_connections();
    uint64_t listed = 0;
    for (const v1::Connection& refusal : use.refusals()) {
      listed += 1 + refusal.repeats();
      const bool connected = refusal.has_request() ||
                             refusal.refusal() == v1::Connection::MALFORMED ||
                             refusal.refusal() == v1::Connection::WRONG_NAME;
      if (!connected) refused_.emplace(refusal.host(), refusal.port());
    }
    any_host_ = result_.covers_step && listed == use.refused();
    return OkStatus();
  }

  // Any name that the original was not refused is let through, so that a request to it is seen.
  bool Reaches(const Place& place) const {
    return reached_.contains(place) ||
           (any_host_ && !WasRefused(place) && !net::CanonicalAddress(place.first));
  }

  bool WasRefused(const Place& place) const { return refused_.contains(place); }

  // Whether the original was answered before it had sent all of its body.
  bool AnswersEarly(const proxy::Request& request) const {
    const auto [first, last] = by_key_.equal_range(request.Key());
    const auto next =
        std::find_if(first, last, [&](const auto& each) { return !tracks_[each.second].played; });
    return next != last && tracks_[next->second].exchange.body_hash().empty();
  }

  // Equal requests get their answers in order. NOT_FOUND, with the cause, if this one has none.
  StatusOr<Exchange> Take(const proxy::Request& request, const std::string& body_hash,
                          const Redactor& redactor) {
    Track* found = nullptr;
    bool other_body = false;
    for (auto [each, end] = by_key_.equal_range(request.Key()); each != end; ++each) {
      Track& track = tracks_[each->second];
      const std::string& wanted = track.exchange.body_hash();
      if (!wanted.empty() && wanted != body_hash) {
        other_body = other_body || !track.played;
      } else if (!track.played ||
                 std::ranges::count(policy::kReadMethods, request.line.method) > 0) {
        // One that changes nothing may be asked again, as by a program that polls.
        found = &track;
        if (!track.played) break;
      }
    }
    if (found == nullptr) {
      AddDifference(other_body ? Difference::OTHER_BODY : Difference::NOT_ON_RECORD,
                    proxy::Summary(proxy::OnRecord(request, redactor)), result_.unknown);
      return absl::NotFoundError(other_body ? "the record has it with another body"
                                            : "it is not on record");
    }
    found->played = true;
    if (found->exchange.ending() == Exchange::ENDING_UNSPECIFIED) {
      if (!result_.gap) {
        result_.gap = Cat("the answer to ", found->exchange.summary(),
                          " is not on record; see the policy's record_answers");
      }
      return absl::NotFoundError("its answer is not on record");
    }
    ++result_.answered;
    return found->exchange;
  }

  NetworkResult Result() const {
    NetworkResult result = result_;
    for (const Track& track : tracks_) {
      if (!track.played)
        AddDifference(Difference::NOT_MADE, track.exchange.summary(), result.unmade);
    }
    return result;
  }

 private:
  struct Track {
    Exchange exchange;
    bool played = false;
  };

  std::vector<Track> tracks_;
  std::multimap<std::string, size_t> by_key_;
  std::set<Place> reached_;
  std::set<Place> refused_;  // To the original, before any request.
  bool any_host_ = false;
  NetworkResult result_;
};

// An imported record may hold anything.
StatusOr<proxy::Head> HeadOf(snapshot::Volumes& volumes, const Exchange& exchange,
                             std::string_view method) {
  ASSIGN_OR_RETURN(const std::string text,
                   ReadPart(volumes, exchange.head(), 0, proxy::kQueueBytes));
  proxy::ByteQueue queue;
  queue.Append(text);
  std::optional<proxy::Head> head =
      proxy::MessageReader::ForAnswer(method)->ReadHead(queue).value_or(std::nullopt);
  if (!head) return absl::NotFoundError("its answer on record cannot be read");
  return *std::move(head);
}

// Drops the request's body meanwhile. False if the guest has left.
bool Await(proxy::Client& client, const std::function<bool()>& condition) {
  const auto after_dropping = [&] {
    client.TakeBody();
    return condition();
  };
  return client.Await(after_dropping, kNoDeadline).ok();
}

// Fails only for the record, and not if the guest leaves.
Status Play(snapshot::Volumes& volumes, const Exchange& exchange, const proxy::Request& request,
            proxy::Client& client) {
  if (SizeOf(exchange.head()) > 0) {
    ASSIGN_OR_RETURN(proxy::Head head, HeadOf(volumes, exchange, request.head.method));
    client.Begin(std::move(head));
  }
  for (uint64_t offset = 0; offset < SizeOf(exchange.body()); offset += proxy::kQueueBytes) {
    ASSIGN_OR_RETURN(const std::string data,
                     ReadPart(volumes, exchange.body(), offset, proxy::kQueueBytes));
    if (!Await(client, [&] { return client.has_room(); })) return OkStatus();
    client.Send(data);
  }
  if (exchange.ending() == Exchange::WHOLE) client.End();
  if (exchange.ending() == Exchange::ABANDONED) Await(client, [&] { return client.left(); });
  return OkStatus();
}

class StoredNetwork final : public RecordedNetwork,
                            public ConnectionPolicy,
                            public net::Inspector,
                            public std::enable_shared_from_this<StoredNetwork> {
 public:
  StoredNetwork(Database& db, Egress& egress, const proxy::Tls& tls, const Vault& vault)
      : db_(db), egress_(egress), tls_(tls), vault_(vault) {}

  net::EgressDeps deps() override {
    return {.egress = {shared_from_this(), &egress_},
            .policy = shared_from_this(),
            .log = log_,
            .inspector = shared_from_this()};
  }

  Status Load(const std::string& session_id, const v1::Step& step) override {
    Exchanges exchanges;
    RETURN_IF_ERROR(exchanges.Read(db_.catalog(), session_id, step));
    log_->SetOpenSteps({step.number()});
    const MutexLock lock(mutex_);
    step_ = step.number();
    exchanges_ = std::move(exchanges);
    return OkStatus();
  }

  StatusOr<NetworkResult> Result() override {
    const MutexLock lock(mutex_);
    RETURN_IF_ERROR(failure_);
    NetworkResult result = exchanges_.Result();
    const v1::NetworkUse use = log_->UseOf(step_).value_or(v1::NetworkUse());
    result.refused = std::any_of(
        use.refusals().begin(), use.refusals().end(),
        [&](const auto& refusal) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          return !result.covers_step || !exchanges_.WasRefused({refusal.host(), refusal.port()});
        });
    return result;
  }

  NetworkVerdict JudgeLookup(const std::string& name) const override { return Judge({name, 0}); }
  NetworkVerdict Judge(const Destination& destination) const override {
    const MutexLock lock(mutex_);
    if (!exchanges_.Reaches({destination.host, destination.port})) return net::NoNetwork();
    return {.action = v1::ACTION_ALLOW, .inspect = true};
  }
  NetworkVerdict JudgeAddress(const Destination&, const std::string&) const override {
    return net::NoNetwork();
  }
  Lease Ask(const Destination&, std::function<void(NetworkVerdict)> decided) override {
    decided(net::NoNetwork());
    return {};
  }
  Lease Watch(std::function<void()>) override { return {}; }

  StatusOr<std::unique_ptr<net::Inspection>> Inspect(const net::EgressDeps& deps,
                                                     const Destination& destination,
                                                     Fd guest) override {
    return proxy::StartInspection(tls_, deps, destination, std::move(guest),
                                  std::make_unique<Player>(*this));
  }

 private:
  class Player final : public proxy::Responder {
   public:
    explicit Player(StoredNetwork& network) : network_(network) {}
    void Answer(proxy::Client& client, const proxy::Request& request) override {
      network_.Answer(client, request);
    }

   private:
    StoredNetwork& network_;
  };

  void Answer(proxy::Client& client, const proxy::Request& request) {
    MutexLock lock(mutex_);
    if (!exchanges_.AnswersEarly(request)) {
      lock.unlock();
      client.SendContinue();
      if (!Await(client, [&] { return client.body_done(); })) return;
      lock.lock();
    }
    const StatusOr<Exchange> exchange =
        exchanges_.Take(request, client.BodyHash(), vault_.RedactorFor(request.destination));
    lock.unlock();
    const Status played =
        exchange.ok() ? Play(db_.volumes(), *exchange, request, client) : exchange.status();
    if (absl::IsNotFound(played) && ReasonOf(played) == v1::ERROR_REASON_UNSPECIFIED) {
      return client.Send(proxy::MakeLocalResponse(
          502, v1::Connection::REFUSAL_UNSPECIFIED,
          Cat("this is a replay, which sends no request, and ", played.message())));
    }
    lock.lock();
    failure_.Update(played);
  }

  // Only its counts are wanted.
  void DropEntries() {
    do {
      log_->OfferPending();
      log_->DropOffered();
    } while (!log_->CaughtUp());
  }

  Database& db_;
  Egress& egress_;
  const proxy::Tls& tls_;
  const Vault& vault_;
  const std::shared_ptr<net::ConnectionLog> log_ =
      std::make_shared<net::ConnectionLog>([this] { DropEntries(); });

  mutable Mutex mutex_;
  uint64_t step_ ABSL_GUARDED_BY(mutex_) = 0;
  Exchanges exchanges_ ABSL_GUARDED_BY(mutex_);
  Status failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::shared_ptr<RecordedNetwork> RecordedNetwork::Make(Database& db, Egress& egress,
                                                       const proxy::Tls& tls, const Vault& vault) {
  return std::make_shared<StoredNetwork>(db, egress, tls, vault);
}

}  // namespace snapvm::server
