#include "server/proxy/exchange_recorder.h"

#include <algorithm>

#include "audit/entry.h"
#include "base/text.h"
#include "server/proxy/credentials.h"
#include "snapshot/roots.h"

namespace snapvm::server::proxy {
namespace {

using store::v1::Exchange;

// Each of a guest's connections may hold this much.
constexpr size_t kBatchBytes = 256 * kKiB;
constexpr size_t kMaxSummaryBytes = 300;

}  // namespace

ExchangeRecorder::ExchangeRecorder(const net::EgressDeps& deps, snapshot::Volumes& volumes,
                                   Client& client, const Request& request, Redactor redactor,
                                   uint64_t answer_limit_bytes)
    : log_(*deps.log),
      volumes_(volumes),
      client_(client),
      request_(request),
      redactor_(std::move(redactor)),
      whole_(OnRecord(request, redactor_)),
      limit_bytes_(answer_limit_bytes),
      record_(deps.Attempt(request.secure ? v1::Connection::TLS : v1::Connection::HTTP,
                           request.destination.host, request.destination.port)) {
  *record_.mutable_request() = Abridged(whole_);
  if (limit_bytes_ > 0) body_.emplace(volumes_, limit_bytes_, kBatchBytes);
}

void ExchangeRecorder::SetTurn(TurnRequest& turn) {
  turn_ = &turn;
  record_.mutable_request()->set_names_turn(true);
}

std::vector<std::string> ExchangeRecorder::Shown(const std::vector<std::string>& secrets) const {
  std::vector<std::string> shown = {Summary(record_.request())};
  if (record_.request().url() != whole_.url()) shown.push_back("whole URL: " + whole_.url());
  for (const std::string& name : secrets) shown.push_back("secret: " + name);
  for (const std::string& header : whole_.headers()) shown.push_back("header: " + header);
  if (request_.head.has_body) {
    const bool whole = client_.body_done() && client_.body_bytes() <= kApprovedBodyBytes;
    const std::string size = request_.head.length ? FormatSize(*request_.head.length) : "a stream";
    shown.push_back(Cat(whole ? "body" : Cat("body, the start of ", size), ": ",
                        redactor_.Show(client_.body_start(), kApprovedBodyBytes)));
  }
  return shown;
}

void ExchangeRecorder::NoteSent() {
  v1::Connection sent = record_;
  sent.mutable_request()->set_url(whole_.url());
  *sent.mutable_request()->mutable_headers() = whole_.headers();
  log_.RequestSent(sent);
  record_.set_id(sent.id());
}

void ExchangeRecorder::Begin(const Head& head) {
  head_ = head.Text();
  const bool too_long = head.has_body && head.length > limit_bytes_;
  if (head.status == 101 || too_long || (body_ && !log_.TakeRoomForAnswer(head_.size())))
    body_.reset();
  if (turn_ != nullptr && !local_) turn_->NoteAnswer(head);
  client_.Begin(head);
}

void ExchangeRecorder::Send(std::string_view data) {
  record_.set_received_bytes(record_.received_bytes() + data.size());
  if (body_ && record_.received_bytes() <= limit_bytes_ && log_.TakeRoomForAnswer(data.size())) {
    body_->Append(data);
  } else {
    body_.reset();
  }
  if (turn_ != nullptr && !local_) turn_->NoteAnswer(data);
  client_.Send(data);
}

void ExchangeRecorder::Answer(std::string_view message) {
  record_.mutable_request()->set_status(200);
  Tell(MakeLocalResponse(200, v1::Connection::REFUSAL_UNSPECIFIED, message));
  End(Exchange::WHOLE);
}

void ExchangeRecorder::Refuse(int status, const NetworkVerdict& verdict) {
  net::NoteVerdict(verdict, record_);
  Tell(MakeLocalResponse(status, verdict.refusal,
                         Cat(Summary(record_.request()), " was refused: ", record_.detail())));
  if (turn_ != nullptr && turn_->begun()) {
    // Its turn would otherwise seem to have lost it.
    log_.Refused(record_);
    return End(Exchange::WHOLE);
  }
  net::ConnectionLog::Exchange exchange = Conclude(Exchange::WHOLE);
  log_.Refused(record_, std::move(exchange));
}

void ExchangeRecorder::Fail(std::string_view cause) {
  record_.set_detail(Printable(cause));
  Tell(MakeLocalResponse(502, v1::Connection::REFUSAL_UNSPECIFIED,
                         Cat(Summary(record_.request()), " failed: ", record_.detail())));
  End(Exchange::WHOLE);
}

void ExchangeRecorder::Close(const Status& outcome) {
  if (outcome.ok()) client_.End();
  record_.set_detail(Printable(ToStd(outcome.message())));
  End(outcome.ok()                 ? Exchange::WHOLE
      : absl::IsCancelled(outcome) ? Exchange::ABANDONED
                                   : Exchange::BROKEN_OFF);
}

void ExchangeRecorder::Tell(const LocalResponse& notice) {
  local_ = true;
  Begin(notice.head);
  Send(notice.body);
  client_.End();
  record_.clear_received_bytes();
}

void ExchangeRecorder::End(Exchange::Ending ending) {
  net::ConnectionLog::Exchange exchange = Conclude(ending);
  record_.mutable_request()->clear_headers();
  record_.mutable_request()->set_body_start(
      redactor_.Show(client_.body_start(), kRecordedBodyBytes));
  if (turn_ == nullptr || !turn_->begun()) return log_.RequestEnded(record_, std::move(exchange));
  turn_->End(log_, volumes_, redactor_, record_, std::move(exchange), ending == Exchange::WHOLE);
}

net::ConnectionLog::Exchange ExchangeRecorder::Conclude(Exchange::Ending ending) {
  Exchange exchange;
  const auto& steps = record_.steps();
  exchange.mutable_steps()->Add(steps.end() - std::min(steps.size(), audit::kMaxStepsOfExchange),
                                steps.end());
  exchange.set_host(record_.host());
  exchange.set_port(record_.port());
  exchange.set_summary(Printable(Summary(record_.request()), kMaxSummaryBytes));
  exchange.set_key(request_.Key());
  exchange.set_body_hash(client_.BodyHash());
  if (!body_) return {std::move(exchange)};

  // The request does not fail for its record.
  const storage::Guard guard = volumes_.store().TakeGuard();
  store::v1::StepInput body = body_->Finish();
  StatusOr<store::v1::Blob> head = snapshot::WriteBlob(volumes_, head_);
  if (!head.ok() || body.dropped_bytes() > 0) return {std::move(exchange)};
  exchange.set_ending(ending);
  *exchange.mutable_head() = *std::move(head);
  *exchange.mutable_body() = std::move(*body.mutable_payload());
  record_.mutable_request()->set_answer_recorded(true);
  snapshot::Pin pin = volumes_.pins().Add(snapshot::RootsOf(exchange));
  return {std::move(exchange), std::move(pin)};
}

}  // namespace snapvm::server::proxy
