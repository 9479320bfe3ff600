#include "server/proxy/forwarder.h"

#include <algorithm>

#include "base/mutex.h"
#include "base/text.h"
#include "server/core/lease.h"
#include "server/net/address.h"
#include "server/net/connection_policy.h"
#include "server/net/egress_deps.h"
#include "server/proxy/client.h"
#include "server/proxy/credentials.h"
#include "server/proxy/dial.h"
#include "server/proxy/exchange_recorder.h"
#include "server/proxy/http.h"
#include "server/proxy/inspected_connection.h"
#include "server/proxy/mark.h"
#include "server/proxy/relay.h"
#include "server/proxy/request.h"
#include "server/proxy/scrubber.h"
#include "server/proxy/secret.h"
#include "server/proxy/stream.h"
#include "server/proxy/turn_request.h"

namespace snapvm::server::proxy {
namespace {

using net::Refusal;
using v1::Connection;

constexpr std::chrono::seconds kHandshakeTimeout(20);
// For the start of a body that an approver is to be shown.
constexpr std::chrono::seconds kBodyTimeout(30);
// For more of it. A stream may pause until it is answered.
constexpr std::chrono::seconds kMoreBodyTimeout(3);

// Of one connection.
class Forwarding final : public Responder {
 public:
  Forwarding(snapshot::Volumes& volumes, const Tls& tls, RequestPolicy& policy, TurnKeeper& turns,
             const net::EgressDeps& deps)
      : volumes_(volumes), tls_(tls), policy_(policy), turns_(turns), deps_(deps) {}

  void Answer(Client& client, const Request& request) override {
    // A long head goes on record whole, and so counts as several.
    const size_t weight =
        1 + request.head.Text().size() / (kAbridgedUrlBytes + kAbridgedHeadersBytes);
    if (!deps_.log->AdmitRequest(static_cast<int>(weight))) {
      const NetworkVerdict verdict =
          Refusal(Connection::OVER_LIMIT, "requests come faster than they can be recorded");
      deps_.Refuse(Connection::TCP, request.destination.host, request.destination.port, verdict);
      LocalResponse notice = MakeLocalResponse(429, verdict.refusal, verdict.detail);
      notice.head.Set("Retry-After", "1");
      return client.Send(notice);
    }
    ExchangeRecorder recorder(deps_, volumes_, client, request,
                              policy_.RedactorFor(request.destination), policy_.AnswerLimit());
    Forward(client, request, recorder);
    const MutexLock lock(mutex_);
    flight_.reset();
  }

  std::optional<NetworkVerdict> PolicyViolation() override {
    const MutexLock lock(mutex_);
    return flight_ ? ViolationBy(*flight_) : std::nullopt;
  }

 private:
  // A request that has been let through, and all that this rests on.
  struct InFlight {
    GuestRequest request;
    bool approved = false;
    std::vector<std::string> secrets;
    std::string address;  // Empty until there is one.
  };

  // A request's head, as its server is to get it.
  struct Credentialed {
    Head head;
    std::vector<SecretOffer> offers;
    std::vector<std::string> secrets;  // Those that were put in.
    bool exclusive = false;
    std::optional<NetworkVerdict> refusal;
  };

  Credentialed WithSecrets(const Request& request) const {
    Credentialed out{request.head, policy_.SecretsFor(request.destination)};
    const auto exclusive = policy_.ExclusiveSecretsFor(request.destination.host);
    out.exclusive = !exclusive.empty();
    if (const Status only = CheckOnlyCredential(exclusive, request.head); !only.ok()) {
      out.refusal = Refusal(Connection::OTHER_CREDENTIAL, Cat(only.message()));
    } else if (auto secrets = InsertSecrets(out.offers, request.secure, out.head); secrets.ok()) {
      out.secrets = *std::move(secrets);
    } else {
      out.refusal = Refusal(Connection::SECRET_WITHHELD, Cat(secrets.status().message()));
    }
    return out;
  }

  void Forward(Client& client, const Request& request, ExchangeRecorder& recorder) {
    NetworkVerdict verdict = policy_.JudgeRequest(request);
    if (verdict.action == v1::ACTION_DENY) return recorder.Refuse(403, verdict);
    if (policy_.TakesMarksAt(request.destination.host)) {
      return AnswerMark(turns_, client, request, policy_.RedactorFor(request.destination),
                        recorder);
    }
    const Credentialed first = WithSecrets(request);
    if (first.refusal) return recorder.Refuse(403, *first.refusal);

    const std::string summary = Summary(recorder.record().request());
    std::optional<TurnRequest> turn;
    if (policy_.BeginsTurn(request)) {
      recorder.SetTurn(turn.emplace(turns_, client, request));
      const Status cleared = turn->AwaitClearance(summary);
      if (absl::IsOutOfRange(cleared) || absl::IsResourceExhausted(cleared)) {
        return recorder.Refuse(absl::IsOutOfRange(cleared) ? 413 : 429,
                               Refusal(Connection::OVER_LIMIT, Cat(cleared.message())));
      }
      if (!cleared.ok()) return recorder.Close(cleared);
      verdict = policy_.JudgeRequest(request);  // It may have been held for days.
    }
    if (verdict.action == v1::ACTION_ASK) verdict = Ask(client, request, recorder, first.secrets);
    if (verdict.action != v1::ACTION_ALLOW) return recorder.Refuse(403, verdict);
    net::NoteVerdict(verdict, recorder.record());
    if (turn) turn->Begin(summary);
    Send(client, request, /*approved=*/!verdict.approval_id.empty(), recorder);
  }

  NetworkVerdict Ask(Client& client, const Request& request, const ExchangeRecorder& recorder,
                     const std::vector<std::string>& secrets) {
    client.SendContinue();
    const auto await_body = [&](size_t bytes, Duration timeout) {
      return client.Await([&] { return client.body_done() || client.body_bytes() >= bytes; },
                          After(timeout));
    };
    if (const Status read = await_body(kRecordedBodyBytes, kBodyTimeout); !read.ok()) {
      return Refusal(Connection::NOT_APPROVED,
                     Cat("an approver must see the start of its body, and ", read.message()));
    }
    if (const Status read = await_body(kBodyStartBytes, kMoreBodyTimeout);
        !read.ok() && !absl::IsDeadlineExceeded(read)) {
      return Refusal(Connection::NOT_APPROVED, "it ended before an approver decided");
    }
    const std::vector<std::string> shown = recorder.Shown(secrets);

    Mutex mutex;  // Guards `decision`.
    std::optional<NetworkVerdict> decision;
    const Lease question = policy_.AskAboutRequest(request, shown, [&](NetworkVerdict decided) {
      const MutexLock lock(mutex);
      decision = std::move(decided);
      client.poller().Wake();
    });
    std::optional<NetworkVerdict> known;
    const auto over = [&] {
      const MutexLock lock(mutex);
      known = decision;
      return known || client.leaving();
    };
    // What the guest has given up on is not sent, even if a yes comes in the same instant.
    if (client.Await(over, kNoDeadline).ok() && known && !client.leaving()) return *known;
    return Refusal(Connection::NOT_APPROVED, "it ended before an approver decided");
  }

  void Send(Client& client, const Request& request, bool approved, ExchangeRecorder& recorder) {
    // Once more, since they may have changed while it waited.
    auto [head, offers, secrets, exclusive, refusal] = WithSecrets(request);
    if (refusal) return recorder.Refuse(403, *refusal);
    // A server sends nothing between answers but its goodbye.
    if (server_ && (server_->Pump() || server_->ended() || !server_->received().empty()))
      server_.reset();
    const bool reused = server_.has_value();
    InFlight flight{request, approved, secrets, reused ? address_ : ""};
    std::optional<NetworkVerdict> objection = Launch(flight);
    const Status connected =
        objection || reused ? OkStatus() : Connect(client.poller(), flight, objection);
    recorder.record().set_address(flight.address);
    if (objection)
      return recorder.Refuse(objection->refusal == Connection::UNTRUSTED_SERVER ? 502 : 403,
                             *objection);
    if (!connected.ok()) return recorder.Fail(ToStd(connected.message()));

    recorder.record().mutable_request()->mutable_secrets()->Assign(secrets.begin(), secrets.end());
    recorder.NoteSent();
    Scrubber scrubber(offers);
    scrubber.Prepare(head);
    // The transcript cannot read every coding that the guest can.
    if (recorder.record().request().names_turn()) head.Set("Accept-Encoding", "identity");
    const StatusOr<bool> relayed = Relay(client, request, head, *server_, scrubber, recorder,
                                         /*drop_cookies=*/exclusive);
    if (!relayed.ok()) net::BreakOff(server_->socket());
    // A request is never sent twice from here. When a server closes an old connection just as one
    // comes, the guest sees the same, and knows best whether to try again.
    const bool stale = reused && server_->ended() && recorder.record().request().status() == 0;
    if (!relayed.value_or(false)) server_.reset();
    if (absl::IsUnavailable(relayed.status()) && !recorder.begun() && !stale) {
      return recorder.Fail(ToStd(relayed.status().message()));
    }
    recorder.Close(relayed.status());
  }

  // Sets `objection` if it is the policy or the server's certificate that stands in the way.
  Status Connect(const Poller& poller, InFlight& flight, std::optional<NetworkVerdict>& objection) {
    const Destination& destination = flight.request.destination;
    std::optional<NetworkVerdict> passed_over;
    StatusOr<Fd> socket =
        Dial(deps_.egress->options(), destination, poller, [&](const std::string& address) {
          InFlight next = flight;
          next.address = address;
          passed_over = Launch(next);
          if (!passed_over || flight.address.empty()) flight.address = address;
          return !passed_over;
        });
    if (absl::IsPermissionDenied(socket.status())) objection = passed_over;
    RETURN_IF_ERROR(socket.status());
    Stream stream(*std::move(socket));
    if (flight.request.secure) {
      ASSIGN_OR_RETURN(TlsSession session, tls_.TowardsServer(destination.host));
      const Status secured = stream.Secure(std::move(session), poller, After(kHandshakeTimeout));
      if (absl::IsPermissionDenied(secured)) {
        objection = Refusal(Connection::UNTRUSTED_SERVER,
                            Cat("the server cannot be verified: ", secured.message()));
      }
      RETURN_IF_ERROR(Annotate(secured, "TLS with the server failed"));
    }
    server_.emplace(std::move(stream));
    address_ = flight.address;
    return OkStatus();
  }

  // Judges it and makes it the one under way in one instant, so that no change of policy is missed.
  std::optional<NetworkVerdict> Launch(const InFlight& flight) {
    const MutexLock lock(mutex_);
    std::optional<NetworkVerdict> objection = ViolationBy(flight);
    if (!objection) flight_ = flight;
    return objection;
  }

  std::optional<NetworkVerdict> ViolationBy(const InFlight& flight) const {
    const Destination& destination = flight.request.destination;
    NetworkVerdict verdict = policy_.JudgeRequest(flight.request);
    if (verdict.action == v1::ACTION_DENY) return verdict;
    if (verdict.action == v1::ACTION_ASK && !flight.approved) {
      return Refusal(Connection::NOT_APPROVED, "the policy has come to ask about it");
    }
    if (!flight.address.empty()) {
      verdict = deps_.policy->JudgeAddress(destination, flight.address);
      if (verdict.action != v1::ACTION_ALLOW) return verdict;
    }
    if (flight.secrets.empty()) return std::nullopt;
    for (const auto& [secret, granted] : policy_.SecretsFor(destination)) {
      if (!granted && std::ranges::count(flight.secrets, secret->info.name()) > 0) {
        return Refusal(Connection::SECRET_WITHHELD,
                       Cat("the secret ", secret->info.name(), " is no longer granted"));
      }
    }
    return std::nullopt;
  }

  snapshot::Volumes& volumes_;
  const Tls& tls_;
  RequestPolicy& policy_;
  TurnKeeper& turns_;
  const net::EgressDeps& deps_;
  std::optional<Stream> server_;
  std::string address_;  // Of that server.

  Mutex mutex_;
  std::optional<InFlight> flight_ ABSL_GUARDED_BY(mutex_);
};

class Forwarder final : public net::Inspector {
 public:
  Forwarder(snapshot::Volumes& volumes, const Tls& tls, RequestPolicy& policy, TurnKeeper& turns)
      : volumes_(volumes), tls_(tls), policy_(policy), turns_(turns) {}

  StatusOr<std::unique_ptr<net::Inspection>> Inspect(const net::EgressDeps& deps,
                                                     const Destination& destination,
                                                     Fd guest) override {
    return StartInspection(tls_, deps, destination, std::move(guest),
                           std::make_unique<Forwarding>(volumes_, tls_, policy_, turns_, deps));
  }

 private:
  snapshot::Volumes& volumes_;
  const Tls& tls_;
  RequestPolicy& policy_;
  TurnKeeper& turns_;
};

}  // namespace

std::shared_ptr<net::Inspector> MakeForwarder(snapshot::Volumes& volumes, const Tls& tls,
                                              RequestPolicy& policy, TurnKeeper& turns) {
  return std::make_shared<Forwarder>(volumes, tls, policy, turns);
}

}  // namespace snapvm::server::proxy
