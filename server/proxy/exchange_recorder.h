// What the record will say of one inspected request. Its answer goes to the guest through this, so
// that a replay gives just what the guest was given.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/net/egress_deps.h"
#include "server/proxy/client.h"
#include "server/proxy/turn_request.h"
#include "server/records/payload.h"

namespace snapvm::server::proxy {

// One of Answer, Refuse, Fail and Close must end it. Each does so before the guest has the last of
// the answer, so that the step which it ends has the request. For one thread.
class ExchangeRecorder {
 public:
  // The connection log has admitted the request.
  ExchangeRecorder(const net::EgressDeps& deps, snapshot::Volumes& volumes, Client& client,
                   const Request& request, Redactor redactor, uint64_t answer_limit_bytes);

  v1::Connection& record() { return record_; }

  // The request is a turn's. `turn` must outlive the call that ends this.
  void SetTurn(TurnRequest& turn);

  // What an approver is shown: a subject, and then all of the head and the start of the body.
  std::vector<std::string> Shown(const std::vector<std::string>& secrets) const;

  // Puts all of the head on record.
  void NoteSent();

  // As TurnRequest::MayAnswer.
  StatusOr<bool> MayBegin() const { return turn_ != nullptr ? turn_->MayAnswer() : true; }

  // As Client's.
  void Begin(const Head& head);
  void Send(std::string_view data);
  bool begun() const { return !head_.empty(); }

  // For a request to the daemon itself.
  void Answer(std::string_view message);

  // These two tell the guest why.
  void Refuse(int status, const NetworkVerdict& verdict);
  void Fail(std::string_view cause);

  // `outcome` is OK for a whole answer, and CANCELLED if the guest left.
  void Close(const Status& outcome);

 private:
  void Tell(const LocalResponse& notice);
  net::ConnectionLog::Exchange Conclude(store::v1::Exchange::Ending ending);
  void End(store::v1::Exchange::Ending ending);

  net::ConnectionLog& log_;
  snapshot::Volumes& volumes_;
  Client& client_;
  const Request& request_;
  const Redactor redactor_;
  const v1::HttpRequest whole_;
  const uint64_t limit_bytes_;
  v1::Connection record_;  // Its request is abridged.
  TurnRequest* turn_ = nullptr;
  bool local_ = false;  // The answer is the daemon's.
  std::string head_;
  std::optional<PayloadWriter> body_;  // While the answer may still go on record.
};

}  // namespace snapvm::server::proxy
