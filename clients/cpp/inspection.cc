#include "snapvm/inspection.h"

#include <algorithm>
#include <set>
#include <stop_token>
#include <thread>

#include "base/thread.h"
#include "clients/cpp/bisection.h"
#include "clients/cpp/transport.h"
#include "proto/errors.h"
#include "proto/times.h"

namespace snapvm {
namespace {

using Check = v1::Bisection::Check;

constexpr size_t kOutputTailBytes = 4 * kKiB;
constexpr int kCannotTell = 125;  // As for `git bisect run`.
// The guest enforces a check's timeout, and may not. This long after it, the copy is ended.
constexpr Duration kTimeoutGrace = std::chrono::seconds(30);

// Whether a failure is that of one moment, so that the others are still worth a try.
bool IsSnapshotSpecific(const Status& status) {
  switch (ReasonOf(status)) {
    case v1::SNAPSHOT_NOT_FOUND:
    case v1::SNAPSHOT_INCOMPATIBLE:
    case v1::BOOT_FAILED:
    case v1::SESSION_FAILED:
    case v1::STEP_INTERRUPTED:
    case v1::GUEST_ERROR:
    case v1::USER_NOT_FOUND:
      return true;
    default:
      return false;
  }
}

// Leaves the command's end and its last output in `check`.
Status Run(const Client& client, const ThrowAwayCopy& copy, const v1::CommandSpec& spec,
           Check& check) {
  v1::ExecRequest request;
  request.set_session(copy.id());
  *request.mutable_spec() = spec;
  ASSIGN_OR_RETURN(CommandHandle command, client.Exec(std::move(request)));
  std::string& output = *check.mutable_output();
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<v1::CommandUpdate> update, command.Next());
    if (!update) return sdk::ProtocolError("a command's updates stopped before its end");
    output += update->output().data();
    output.erase(0, output.size() - std::min(output.size(), kOutputTailBytes));
    if (!update->has_ended()) continue;
    *check.mutable_exit() = update->ended().command().exit();
    return OkStatus();
  }
}

Status RunWatched(const Client& client, const ThrowAwayCopy& copy, const v1::CommandSpec& spec,
                  Check& check) {
  const Duration timeout = FromProto(spec.timeout());
  const Deadline limit = timeout > Duration::zero() ? After(timeout + kTimeoutGrace) : kNoDeadline;
  const std::jthread watchdog([&](const std::stop_token& stop) {
    if (SleepUntil(limit, stop)) copy.Cancel();
  });
  Status status = Run(client, copy, spec, check);
  if (status.ok() || Clock::now() < limit) return status;
  return Error(v1::GUEST_ERROR, "the guest did not end the check at its timeout");
}

void Judge(Check& check) {
  const v1::Exit& exit = check.exit();
  const bool ran = exit.cause() != v1::Exit::NOT_FOUND &&
                   exit.cause() != v1::Exit::NOT_EXECUTABLE && exit.status() != kCannotTell;
  check.set_verdict(!ran ? Check::SKIPPED : exit.status() == 0 ? Check::PASSES : Check::FAILS);
  check.set_detail(Cat("exit ", exit.status(), exit.detail().empty() ? "" : ": ", exit.detail()));
}

}  // namespace

ThrowAwayCopy::ThrowAwayCopy(std::shared_ptr<sdk::Transport> transport,
                             std::shared_ptr<sdk::Call> call, v1::Session session)
    : transport_(std::move(transport)), call_(std::move(call)), session_(std::move(session)) {}

Status ThrowAwayCopy::Close() {
  call_->CloseWrite(transport_->WorkDeadline());
  v1::OpenCopyResponse response;
  while (true) {
    ASSIGN_OR_RETURN(const bool more, call_->Read(response, transport_->WorkDeadline()));
    if (!more) return OkStatus();
  }
}

void ThrowAwayCopy::Cancel() const { call_->Cancel(); }

StatusOr<ThrowAwayCopy> InspectionClient::OpenCopy(const std::string& ref) const {
  sdk::Transport& transport = *client_.transport();
  v1::OpenCopyRequest request;
  request.set_ref(ref);
  std::shared_ptr<sdk::Call> call;
  v1::OpenCopyResponse response;
  RETURN_IF_ERROR(transport.Retry({}, [&]() -> Status {
    ASSIGN_OR_RETURN(call, transport.Open("InspectionService/OpenCopy", request, /*last=*/false));
    ASSIGN_OR_RETURN(const bool answered, call->Read(response, transport.WorkDeadline()));
    return answered ? OkStatus() : sdk::ProtocolError("no copy was opened");
  }));
  return ThrowAwayCopy(client_.transport(), std::move(call),
                       std::move(*response.mutable_session()));
}

StatusOr<v1::Bisection> InspectionClient::Bisect(const BisectOptions& options) const {
  // By id from here on, since a name can come to mean another session.
  ASSIGN_OR_RETURN(const v1::Session session, client_.GetSession(options.session));
  for (const std::optional<uint64_t>& step : {options.from_step, options.to_step}) {
    if (step) RETURN_IF_ERROR(client_.GetStep(session.id(), *step).status());
  }
  v1::ListEventsRequest request;
  request.set_session(session.id());
  request.add_kinds(v1::Event::STEP_ENDED);
  request.add_kinds(v1::Event::SNAPSHOTS_EXPIRED);
  ASSIGN_OR_RETURN(std::vector<v1::Event> events, client_.ListEvents(request));
  std::vector<v1::Step> steps;
  std::set<std::string> expired;
  for (v1::Event& event : events) {
    if (event.has_step()) steps.push_back(std::move(*event.mutable_step()));
    expired.insert(event.expired_snapshots().begin(), event.expired_snapshots().end());
  }
  // They may be most of the steps, and would use up the checks that may be skipped.
  for (v1::Step& step : steps) {
    if (expired.contains(step.snapshot())) step.clear_snapshot();
  }

  const auto run = [&](Check& check) -> Status {
    ASSIGN_OR_RETURN(ThrowAwayCopy copy, OpenCopy(Cat(session.id(), "@", check.step())));
    Status status = RunWatched(client_, copy, options.check, check);
    // However this ends the copy is gone, and the check has said what it had to.
    copy.Close().IgnoreError();
    return status;
  };
  return sdk::Bisect(steps, options, [&](Check& check) -> Status {
    const Status status = run(check);
    if (status.ok()) {
      Judge(check);
    } else if (IsSnapshotSpecific(status)) {
      check.set_verdict(Check::SKIPPED);
      check.set_detail(std::string(status.message()));
    } else {
      return Annotate(status, Cat("cannot check step ", check.step()));
    }
    return OkStatus();
  });
}

}  // namespace snapvm
