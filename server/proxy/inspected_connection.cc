#include "server/proxy/inspected_connection.h"

#include <sys/eventfd.h>

#include <thread>

#include "absl/strings/match.h"
#include "base/text.h"
#include "base/thread.h"

namespace snapvm::server::proxy {
namespace {

class InspectedConnection final : public net::Inspection {
 public:
  InspectedConnection(const Tls& tls, const net::EgressDeps& deps, const Destination& destination,
                      Fd guest, Fd event, std::unique_ptr<Responder> responder)
      : tls_(tls),
        deps_(deps),
        destination_(destination),
        poller_(std::move(event)),
        client_(std::move(guest), destination, poller_),
        responder_(std::move(responder)) {}

  Status Start() {
    ASSIGN_OR_RETURN(thread_, StartThread("requests", [this] { Run(); }));
    return OkStatus();
  }

  ~InspectedConnection() override { poller_.Stop(); }

  std::optional<NetworkVerdict> PolicyViolation() override { return responder_->PolicyViolation(); }
  void NoteGuestFinished() override { client_.NoteLeaving(); }

 private:
  void Run() {
    const Status greeted = client_.Handshake(tls_);
    if (absl::IsPermissionDenied(greeted)) {
      const bool http2 = absl::StrContains(greeted.message(), "application protocol");
      Refuse(v1::Connection::MALFORMED,
             http2
                 ? "it speaks only HTTP/2, and inspected requests must be HTTP/1.1"
                 : Cat("its TLS with the daemon failed (", greeted.message(),
                       "); it must trust /run/snapvm/ca-bundle.pem, as SSL_CERT_FILE tells it to"));
    }
    while (greeted.ok() && TakeRequest()) {
    }
    client_.Close();
  }

  // Returns whether another may follow.
  bool TakeRequest() {
    const StatusOr<Request> request = client_.NextRequest();
    if (request.ok()) {
      responder_->Answer(client_, *request);
      return client_.reusable();
    }
    const bool misdirected = absl::IsPermissionDenied(request.status());
    if (misdirected || absl::IsInvalidArgument(request.status())) {
      const auto refusal = misdirected ? v1::Connection::WRONG_NAME : v1::Connection::MALFORMED;
      const std::string cause = Printable(ToStd(request.status().message()));
      Refuse(refusal, cause);
      client_.Send(
          MakeLocalResponse(misdirected ? 421 : 400, refusal, "the request was refused: " + cause));
    }
    return false;
  }

  void Refuse(v1::Connection::Refusal refusal, std::string detail) {
    deps_.Refuse(client_.stream().secure() ? v1::Connection::TLS : v1::Connection::HTTP,
                 destination_.host, destination_.port, net::Refusal(refusal, std::move(detail)));
  }

  const Tls& tls_;
  const net::EgressDeps& deps_;
  const Destination destination_;
  Poller poller_;
  Client client_;
  const std::unique_ptr<Responder> responder_;
  std::jthread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<net::Inspection>> StartInspection(const Tls& tls,
                                                           const net::EgressDeps& deps,
                                                           const Destination& destination, Fd guest,
                                                           std::unique_ptr<Responder> responder) {
  Fd event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!event.valid()) return ErrnoError("make an event descriptor");
  auto connection = std::make_unique<InspectedConnection>(tls, deps, destination, std::move(guest),
                                                          std::move(event), std::move(responder));
  RETURN_IF_ERROR(connection->Start());
  return connection;
}

}  // namespace snapvm::server::proxy
