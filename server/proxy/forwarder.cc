#include "server/proxy/forwarder.h"

#include <algorithm>
#include <mutex>

#include "server/access/vault.h"
#include "server/core/context.h"
#include "server/net/address.h"
#include "server/proxy/credentials.h"
#include "server/proxy/dial.h"
#include "server/proxy/inspected_connection.h"
#include "server/proxy/relay.h"

namespace snapvm::server::proxy {
namespace {

using egress::Refusal;
using v1::Connection;

constexpr std::chrono::seconds kHandshakeTimeout(20);
// For the start of a body that an approver is to be shown.
constexpr std::chrono::seconds kBodyTimeout(30);
// For more of it. A stream may pause until it is answered.
constexpr std::chrono::seconds kMoreBodyTimeout(3);

// Of one connection.
class Forwarding final : public Answerer {
 public:
  Forwarding(Context& context, RequestWarden& warden, const egress::Outside& outside)
      : context_(context), warden_(warden), outside_(outside) {}

  void Answer(Client& client, const Request& request) override {
    // A long head goes on record whole, and so counts as several.
    const size_t weight =
        1 + request.head.Text().size() / (kAbridgedUrlBytes + kAbridgedHeadersBytes);
    if (!outside_.ledger->AdmitRequest(static_cast<int>(weight))) {
      const Ruling ruling =
          Refusal(Connection::OVER_LIMIT, "requests come faster than they can be recorded");
      outside_.Refuse(Connection::TCP, request.destination.host, request.destination.port, ruling);
      Notice notice = MakeNotice(429, ruling.refusal, ruling.detail);
      notice.head.Set("Retry-After", "1");
      return client.Send(notice);
    }
    Minutes minutes(outside_, context_.volumes, client, request,
                    context_.secrets->RedactorFor(request.destination), warden_.AnswerLimit());
    Forward(client, request, minutes);
    const std::lock_guard lock(mutex_);
    flight_.reset();
  }

  std::optional<Ruling> Objection() override {
    const std::lock_guard lock(mutex_);
    return flight_ ? ObjectionTo(*flight_) : std::nullopt;
  }

 private:
  // A request that has been let through, and all that this rests on.
  struct Flight {
    GuestRequest request;
    bool approved = false;
    std::vector<std::string> secrets;
    std::string address;  // Empty until there is one.
  };

  void Forward(Client& client, const Request& request, Minutes& minutes) {
    Head head = request.head;
    const std::vector<SecretOffer> offers = warden_.SecretsFor(request.destination);
    StatusOr<std::vector<std::string>> secrets = InsertSecrets(offers, request.secure, head);
    Ruling ruling = warden_.JudgeRequest(request);
    if (ruling.action != v1::ACTION_DENY && !secrets.ok()) {
      ruling = Refusal(Connection::SECRET_WITHHELD, Cat(secrets.status().message()));
    }
    if (ruling.action == v1::ACTION_ASK) ruling = Ask(client, request, minutes, *secrets);
    if (ruling.action != v1::ACTION_ALLOW) return minutes.Refuse(403, ruling);
    egress::NoteRuling(ruling, minutes.record());
    Send(client, request, /*approved=*/!ruling.approval_id.empty(), minutes);
  }

  Ruling Ask(Client& client, const Request& request, const Minutes& minutes,
             const std::vector<std::string>& secrets) {
    client.Invite();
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
    const std::vector<std::string> shown = minutes.Shown(secrets);

    std::mutex mutex;
    std::optional<Ruling> decision;
    const Lease question = warden_.AskAboutRequest(request, shown, [&](Ruling decided) {
      const std::lock_guard lock(mutex);
      decision = std::move(decided);
      client.alarm().Wake();
    });
    std::optional<Ruling> known;
    const auto over = [&] {
      const std::lock_guard lock(mutex);
      known = decision;
      return known || client.leaving();
    };
    // What the guest has given up on is not sent, even if a yes comes in the same instant.
    if (client.Await(over, kNoDeadline).ok() && known && !client.leaving()) return *known;
    return Refusal(Connection::NOT_APPROVED, "it ended before an approver decided");
  }

  void Send(Client& client, const Request& request, bool approved, Minutes& minutes) {
    // Once more, since they may have changed while it waited.
    Head head = request.head;
    const std::vector<SecretOffer> offers = warden_.SecretsFor(request.destination);
    const StatusOr<std::vector<std::string>> secrets = InsertSecrets(offers, request.secure, head);
    if (!secrets.ok()) {
      return minutes.Refuse(403,
                            Refusal(Connection::SECRET_WITHHELD, Cat(secrets.status().message())));
    }
    // A server sends nothing between answers but its goodbye.
    if (server_ && (server_->Pump() || server_->ended() || !server_->received().empty()))
      server_.reset();
    const bool reused = server_.has_value();
    Flight flight{request, approved, *secrets, reused ? address_ : ""};
    std::optional<Ruling> objection = Launch(flight);
    const Status connected =
        objection || reused ? OkStatus() : Connect(client.alarm(), flight, objection);
    minutes.record().set_address(flight.address);
    if (objection)
      return minutes.Refuse(objection->refusal == Connection::UNTRUSTED_SERVER ? 502 : 403,
                            *objection);
    if (!connected.ok()) return minutes.Fail(ToStd(connected.message()));

    minutes.record().mutable_request()->mutable_secrets()->Assign(secrets->begin(), secrets->end());
    minutes.NoteSent();
    Scrubber scrubber(offers);
    scrubber.Prepare(head);
    const StatusOr<bool> relayed = Relay(client, request, head, *server_, scrubber, minutes);
    if (!relayed.ok()) egress::BreakOff(server_->socket());
    // A request is never sent twice from here. When a server closes an old connection just as one
    // comes, the guest sees the same, and knows best whether to try again.
    const bool stale = reused && server_->ended() && minutes.record().request().status() == 0;
    if (!relayed.value_or(false)) server_.reset();
    if (absl::IsUnavailable(relayed.status()) && !minutes.begun() && !stale) {
      return minutes.Fail(ToStd(relayed.status().message()));
    }
    minutes.Close(relayed.status());
  }

  // Sets `objection` if it is the policy or the server's certificate that stands in the way.
  Status Connect(const Alarm& alarm, Flight& flight, std::optional<Ruling>& objection) {
    const Destination& destination = flight.request.destination;
    std::optional<Ruling> passed_over;
    StatusOr<Fd> socket =
        Dial(outside_.egress->options(), destination, alarm, [&](const std::string& address) {
          Flight next = flight;
          next.address = address;
          passed_over = Launch(next);
          if (!passed_over || flight.address.empty()) flight.address = address;
          return !passed_over;
        });
    if (absl::IsPermissionDenied(socket.status())) objection = passed_over;
    RETURN_IF_ERROR(socket.status());
    Wire wire(*std::move(socket));
    if (flight.request.secure) {
      ASSIGN_OR_RETURN(TlsSession session, context_.tls->TowardsServer(destination.host));
      const Status secured = wire.Secure(std::move(session), alarm, After(kHandshakeTimeout));
      if (absl::IsPermissionDenied(secured)) {
        objection = Refusal(Connection::UNTRUSTED_SERVER,
                            Cat("the server cannot be verified: ", secured.message()));
      }
      RETURN_IF_ERROR(Annotate(secured, "TLS with the server failed"));
    }
    server_.emplace(std::move(wire));
    address_ = flight.address;
    return OkStatus();
  }

  // Judges it and makes it the one under way in one instant, so that no change of policy is missed.
  std::optional<Ruling> Launch(const Flight& flight) {
    const std::lock_guard lock(mutex_);
    std::optional<Ruling> objection = ObjectionTo(flight);
    if (!objection) flight_ = flight;
    return objection;
  }

  std::optional<Ruling> ObjectionTo(const Flight& flight) const {
    const Destination& destination = flight.request.destination;
    Ruling ruling = warden_.JudgeRequest(flight.request);
    if (ruling.action == v1::ACTION_DENY) return ruling;
    if (ruling.action == v1::ACTION_ASK && !flight.approved) {
      return Refusal(Connection::NOT_APPROVED, "the policy has come to ask about it");
    }
    if (!flight.address.empty()) {
      ruling = outside_.warden->JudgeAddress(destination, flight.address);
      if (ruling.action != v1::ACTION_ALLOW) return ruling;
    }
    if (flight.secrets.empty()) return std::nullopt;
    for (const auto& [secret, granted] : warden_.SecretsFor(destination)) {
      if (!granted && std::ranges::count(flight.secrets, secret->info.name()) > 0) {
        return Refusal(Connection::SECRET_WITHHELD,
                       Cat("the secret ", secret->info.name(), " is no longer granted"));
      }
    }
    return std::nullopt;
  }

  Context& context_;
  RequestWarden& warden_;
  const egress::Outside& outside_;
  std::optional<Wire> server_;
  std::string address_;  // Of that server.

  std::mutex mutex_;
  std::optional<Flight> flight_;
};

class Forwarder final : public egress::Inspector {
 public:
  Forwarder(Context& context, RequestWarden& warden) : context_(context), warden_(warden) {}

  StatusOr<std::unique_ptr<egress::Inspection>> Inspect(const egress::Outside& outside,
                                                        const Destination& destination,
                                                        Fd guest) override {
    return StartConversation(*context_.tls, outside, destination, std::move(guest),
                             std::make_unique<Forwarding>(context_, warden_, outside));
  }

 private:
  Context& context_;
  RequestWarden& warden_;
};

}  // namespace

std::shared_ptr<egress::Inspector> MakeForwarder(Context& context, RequestWarden& warden) {
  return std::make_shared<Forwarder>(context, warden);
}

}  // namespace snapvm::server::proxy
