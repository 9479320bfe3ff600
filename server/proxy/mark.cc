#include "server/proxy/mark.h"

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "policy/turns.h"
#include "server/net/egress_deps.h"

namespace snapvm::server::proxy {
namespace {

constexpr std::chrono::seconds kMarkBodyTimeout(30);

}  // namespace

void AnswerMark(TurnKeeper& keeper, Client& client, const Request& request,
                const Redactor& redactor, ExchangeRecorder& recorder) {
  recorder.record().mutable_request()->set_names_turn(true);
  if (request.line.method != "POST" || request.line.target.path != "/mark") {
    return recorder.Refuse(
        400, net::Refusal(v1::Connection::MALFORMED, Cat("to mark a step, POST its text to http://",
                                                         policy::kMarkHost, "/mark")));
  }
  client.SendContinue();
  const auto has_text = [&] {
    return client.body_done() || client.body_bytes() >= kBodyStartBytes;
  };
  if (const Status read = client.Await(has_text, After(kMarkBodyTimeout)); !read.ok()) {
    return recorder.Close(read);
  }
  const StatusOr<std::shared_ptr<Turn>> mark = keeper.Mark(
      redactor.Show(ToStd(absl::StripAsciiWhitespace(client.body_start())), kRecordedBodyBytes));
  if (!mark.ok()) {
    return recorder.Refuse(429,
                           net::Refusal(v1::Connection::OVER_LIMIT, Cat(mark.status().message())));
  }
  const Lease watch = (*mark)->Watch([&] { client.poller().Wake(); });
  std::optional<StatusOr<Turn::Steps>> outcome;
  const auto settled = [&] { return (outcome = (*mark)->outcome()).has_value(); };
  if (const Status waited = client.Await(settled, kNoDeadline); !waited.ok() || !outcome) {
    return recorder.Close(waited);
  }
  if (!outcome->ok()) return recorder.Fail(ToStd(outcome->status().message()));
  recorder.Answer(Cat("marked as step ", (*outcome)->begun));
}

}  // namespace snapvm::server::proxy
