#include "server/proxy/turn_request.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "audit/entry.h"
#include "base/text.h"
#include "server/transcript/transcriber.h"
#include "snapshot/blob.h"
#include "snapshot/roots.h"

namespace snapvm::server::proxy {
namespace {

// For each further piece of a body.
constexpr std::chrono::minutes kTurnBodyTimeout(5);
constexpr std::chrono::milliseconds kHoldCheckInterval(100);

std::string EncodingOf(const Head& head) {
  return absl::StrJoin(head.Items("content-encoding"), ",");
}

// It came while the turn before was open, and is no part of that.
void MoveToStep(const Turn::Steps& steps, google::protobuf::RepeatedField<uint64_t>& numbers) {
  numbers.erase(std::remove(numbers.begin(), numbers.end(), steps.ended), numbers.end());
  if (std::ranges::count(numbers, steps.begun) == 0) numbers.Add(steps.begun);
  std::sort(numbers.begin(), numbers.end());
}

void SetSteps(const Turn& asked, const Turn& answered, v1::Connection& record,
              store::v1::Exchange& exchange) {
  const StatusOr<Turn::Steps> own = asked.outcome().value_or(absl::UnknownError("it is not known"));
  if (!own.ok()) {
    record.set_detail(Printable(Cat("its turn has no snapshot: ", own.status().message())));
    return;
  }
  const Turn::Steps latest = answered.outcome().value_or(*own).value_or(*own);
  record.mutable_request()->set_turn_step(own->begun);
  exchange.set_turn_step(own->begun);
  exchange.set_answer_step(latest.begun);
  MoveToStep(*own, *record.mutable_steps());
  auto& steps = *exchange.mutable_steps();
  MoveToStep(*own, steps);
  MoveToStep({latest.begun}, steps);
  steps.erase(steps.begin(), steps.end() - std::min(steps.size(), audit::kMaxStepsOfExchange));
}

}  // namespace

TurnRequest::~TurnRequest() {
  watch_.Release();
  if (turn_ != nullptr) turn_->Leave();
  client_.DropKeptBody();
  keeper_.GiveRoomBack(room_bytes_);
}

Status TurnRequest::AwaitClearance(const std::string& summary) {
  RETURN_IF_ERROR(ReadBody());
  while (keeper_.Holds(summary)) {
    const Status left =
        client_.Await([this] { return client_.leaving(); }, After(kHoldCheckInterval));
    if (left.ok()) return absl::CancelledError("the guest gave it up while it was held");
    if (!absl::IsDeadlineExceeded(left)) return left;
  }
  return OkStatus();
}

Status TurnRequest::ReadBody() {
  const bool compressed = !EncodingOf(request_.head).empty();
  client_.SendContinue();
  while (true) {
    if (std::max(client_.body_bytes(), request_.head.length.value_or(0)) > kMaxTurnRequestBytes) {
      return absl::OutOfRangeError(
          Cat("a request that begins a turn may have at most ", FormatSize(kMaxTurnRequestBytes)));
    }
    const uint64_t read_bytes = client_.body_bytes();
    const uint64_t wanted_bytes = compressed ? Transcriber::MaxExpansion(read_bytes) : read_bytes;
    if (!keeper_.TakeRoom(wanted_bytes - room_bytes_)) {
      return absl::ResourceExhaustedError("the session has too many large turns under way");
    }
    room_bytes_ = wanted_bytes;
    client_.KeepBody();
    if (client_.body_done()) return OkStatus();
    RETURN_IF_ERROR(
        client_.Await([&] { return client_.body_done() || client_.body_bytes() > read_bytes; },
                      After(kTurnBodyTimeout)));
  }
}

void TurnRequest::Begin(const std::string& summary) {
  turn_ = keeper_.Begin(summary, client_.BodyHash());
  watch_ = turn_->Watch([&poller = client_.poller()] { poller.Wake(); });
}

StatusOr<bool> TurnRequest::MayAnswer() const {
  const StatusOr<bool> may = turn_->MayAnswer();
  if (may.ok()) return *may;
  return absl::UnavailableError(Cat("its turn has no snapshot: ", may.status().message()));
}

void TurnRequest::NoteAnswer(const Head& head) {
  status_ = head.status;
  answer_encoding_ = EncodingOf(head);
  if (status_ / 100 == 2) turn_->SetAnswered();
}

void TurnRequest::NoteAnswer(std::string_view data) {
  answer_cut_ = answer_cut_ || answer_.size() + data.size() > kMaxTranscribedAnswerBytes ||
                !keeper_.TakeRoom(data.size());
  if (answer_cut_) return;
  room_bytes_ += data.size();
  answer_ += data;
}

void TurnRequest::End(net::ConnectionLog& log, snapshot::Volumes& volumes, const Redactor& redactor,
                      v1::Connection record, net::ConnectionLog::Exchange exchange, bool whole) {
  // An answer that was given is acted on in the turn that is open now.
  std::shared_ptr<Turn> answered = status_ != 0 ? keeper_.Current() : nullptr;
  if (answered == nullptr) answered = turn_;

  const std::string request_encoding = EncodingOf(request_.head);
  const Transcriber::Part part =
      keeper_.transcriber().Transcribe({client_.kept_body(), request_encoding}, status_,
                                       {answer_, answer_encoding_, whole && !answer_cut_},
                                       [&](std::string_view text) { return redactor.Mask(text); });
  exchange.answer = part.answer;
  // The request does not fail for its record. One with no transcript is shown as a gap.
  const storage::Guard guard = volumes.store().TakeGuard();
  if (StatusOr<store::v1::Blob> blob = snapshot::WriteBlob(volumes, part.record); blob.ok()) {
    *exchange.record.mutable_transcript() = *std::move(blob);
    exchange.pin = volumes.pins().Add(snapshot::RootsOf(exchange.record));
  } else {
    keeper_.transcriber().Reload();
  }
  // Turns are settled in order, and while their session, which owns the log, is retained.
  answered->WhenSettled([&log, asked = turn_, answered, record = std::move(record),
                         exchange = std::move(exchange)]() mutable {
    SetSteps(*asked, *answered, record, exchange.record);
    log.RequestEnded(record, std::move(exchange));
  });
}

}  // namespace snapvm::server::proxy
