#include "server/helper/process.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/text.h"
#include "proto/errors.h"
#include "vmm/agent_call.h"

namespace snapvm::server {
namespace {

constexpr std::chrono::seconds kFrameTimeout(60);
constexpr uint32_t kMaxThreads = 4;  // A helper has one, but the jailer counts too.

Deadline ForFrame(Deadline deadline) { return std::min(deadline, After(kFrameTimeout)); }

}  // namespace

Status BrokeProtocol(const HelperProgram& program) {
  return Error(program.bad_input, Cat(program.title, " gave an answer that makes no sense; ",
                                      program.input, " may have been made to attack it"));
}

Status HelperProcess::Send(std::string_view message, std::string_view payload,
                           Deadline deadline) const {
  return Explain(helper::SendFrame(socket_.get(), message, payload, ForFrame(deadline)));
}

StatusOr<helper::Frame> HelperProcess::Receive(size_t max_message_bytes, Deadline deadline) const {
  StatusOr<helper::Frame> frame =
      helper::ReceiveFrame(socket_.get(), max_message_bytes, ForFrame(deadline));
  RETURN_IF_ERROR(Explain(frame.status()));
  return frame;
}

Status HelperProcess::SendFile(const Fd& file) const {
  if (!WaitFor(socket_.get(), POLLOUT, Clock::now()).ok()) return BrokeProtocol(program_);
  return Explain(SendWithFd(socket_.get(), "F", file.get()));
}

Status HelperProcess::Await(Deadline deadline, const std::function<bool()>& cancelled) const {
  while (Clock::now() < deadline) {
    if (cancelled()) return absl::CancelledError("the call was cancelled");
    const Status heard = WaitFor(socket_.get(), POLLIN, After(vmm::kCancelCheckInterval));
    if (!absl::IsDeadlineExceeded(heard)) return heard;
  }
  return absl::DeadlineExceededError(Cat(program_.title, " took too long"));
}

bool HelperProcess::quiet() const {
  pollfd event{.fd = socket_.get(), .events = POLLIN};
  return poll(&event, 1, 0) == 0;
}

Status HelperProcess::CloseJail(const std::string& filter) {
  const Deadline deadline = After(kFrameTimeout);
  const StatusOr<helper::Frame> version = helper::ReceiveFrame(socket_.get(), 0, deadline);
  if (!version.ok()) {
    return absl::FailedPreconditionError(
        Cat("it did not come up; are ", program_.libraries, " installed on the daemon's host?"));
  }
  if (version->payload != Version()) {
    return absl::FailedPreconditionError("it is of another release; restart snapvmd");
  }
  RETURN_IF_ERROR(jail_->EmptyRoot());
  RETURN_IF_ERROR(helper::SendFrame(socket_.get(), "", filter, deadline));
  RETURN_IF_ERROR(helper::ReceiveFrame(socket_.get(), 0, deadline).status());
  return jail_->Check();
}

// Why the socket failed, if it did.
Status HelperProcess::Explain(const Status& cause) const {
  if (cause.ok()) return cause;
  if (absl::IsDeadlineExceeded(cause)) {
    return Error(v1::LIMIT_EXCEEDED, Cat(program_.title, " took too long; ", program_.advice));
  }
  const StatusOr<int> status = jail_->process().Wait(After(std::chrono::seconds(2)));
  if (!status.ok()) return BrokeProtocol(program_);
  if (*status == helper::kOutOfMemoryStatus || *status == 128 + SIGKILL) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat(program_.title, " was killed, or needed more than ",
                     FormatSize(program_.memory_bytes), " of memory; ", program_.advice));
  }
  return Error(program_.bad_input, Cat(program_.title, " crashed with status ", *status, "; ",
                                       program_.input, " is damaged, or made to attack it"));
}

StatusOr<std::shared_ptr<HelperLauncher>> HelperLauncher::Open(const vmm::jail::Options& jail,
                                                               const std::string& directory) {
  auto launcher = std::make_shared<HelperLauncher>();
  std::error_code error;
  launcher->directory_ = std::filesystem::canonical(directory, error);
  if (error) return ErrnoError(error.value(), Cat("find ", Quoted(directory)));
  ASSIGN_OR_RETURN(launcher->warden_, vmm::jail::JailFactory::Open(jail, directory));
  return launcher;
}

StatusOr<HelperProcess> HelperLauncher::Start(const HelperProgram& program) {
  const std::string path = Cat(directory_, "/", program.file);
  StatusOr<HelperProcess> process = StartAt(path, program);
  RETURN_IF_ERROR(Annotate(process.status(), Cat("start ", Printable(path))));
  return process;
}

StatusOr<HelperProcess> HelperLauncher::StartAt(const std::string& path,
                                                const HelperProgram& program) {
  HelperProcess process(program);
  ASSIGN_OR_RETURN(SocketPair sockets, MakeSocketPair(SOCK_STREAM));
  static_assert(helper::kSocket == 3);
  ASSIGN_OR_RETURN(
      process.jail_,
      warden_->Start(
          {.argv = {path},
           .fds = {-1, -1, -1, sockets.theirs.get()},
           .limits = {.memory_bytes = program.memory_bytes, .cpus = 1, .threads = kMaxThreads}}));
  sockets.theirs.Reset();
  process.socket_ = std::move(sockets.ours);
  RETURN_IF_ERROR(process.CloseJail(warden_->final_filter()));
  return process;
}

}  // namespace snapvm::server
