#include "server/proxy/inspected_connection.h"

#include <sys/eventfd.h>

#include <thread>

#include "absl/strings/match.h"
#include "base/text.h"
#include "base/thread.h"

namespace snapvm::server::proxy {
namespace {

class Conversation final : public egress::Inspection {
 public:
  Conversation(const Tls& tls, const egress::Outside& outside, const Destination& destination,
               Fd guest, Fd event, std::unique_ptr<Answerer> answerer)
      : tls_(tls),
        outside_(outside),
        destination_(destination),
        alarm_(std::move(event)),
        client_(std::move(guest), destination, alarm_),
        answerer_(std::move(answerer)) {}

  Status Start() {
    ASSIGN_OR_RETURN(thread_, StartThread("requests", [this] { Run(); }));
    return OkStatus();
  }

  ~Conversation() override { alarm_.Stop(); }

  std::optional<Ruling> Objection() override { return answerer_->Objection(); }
  void NoteGuestFinished() override { client_.NoteLeaving(); }

 private:
  void Run() {
    const Status greeted = client_.Greet(tls_);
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
      answerer_->Answer(client_, *request);
      return client_.reusable();
    }
    const bool misdirected = absl::IsPermissionDenied(request.status());
    if (misdirected || absl::IsInvalidArgument(request.status())) {
      const auto refusal = misdirected ? v1::Connection::WRONG_NAME : v1::Connection::MALFORMED;
      const std::string cause = Printable(ToStd(request.status().message()));
      Refuse(refusal, cause);
      client_.Send(
          MakeNotice(misdirected ? 421 : 400, refusal, "the request was refused: " + cause));
    }
    return false;
  }

  void Refuse(v1::Connection::Refusal refusal, std::string detail) {
    outside_.Refuse(client_.wire().secure() ? v1::Connection::TLS : v1::Connection::HTTP,
                    destination_.host, destination_.port,
                    egress::Refusal(refusal, std::move(detail)));
  }

  const Tls& tls_;
  const egress::Outside& outside_;
  const Destination destination_;
  Alarm alarm_;
  Client client_;
  const std::unique_ptr<Answerer> answerer_;
  std::jthread thread_;
};

}  // namespace

StatusOr<std::unique_ptr<egress::Inspection>> StartConversation(
    const Tls& tls, const egress::Outside& outside, const Destination& destination, Fd guest,
    std::unique_ptr<Answerer> answerer) {
  Fd event(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!event.valid()) return ErrnoError("make an event descriptor");
  auto conversation = std::make_unique<Conversation>(tls, outside, destination, std::move(guest),
                                                     std::move(event), std::move(answerer));
  RETURN_IF_ERROR(conversation->Start());
  return conversation;
}

}  // namespace snapvm::server::proxy
