#include "clients/cli/signal_pipe.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace snapvm::cli {
namespace {

// A handler has no other way to find it.
std::atomic<int> signal_pipe_fd = -1;

void WriteSignal(int fd, int signal) {
  const int error = errno;
  const char byte = static_cast<char>(signal);
  [[maybe_unused]] const ssize_t written = write(fd, &byte, 1);
  errno = error;
}

}  // namespace

StatusOr<std::unique_ptr<SignalPipe>> SignalPipe::Create() {
  ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  if (fcntl(pipe.write.get(), F_SETFL, O_NONBLOCK) != 0) return ErrnoError("catch signals");
  return std::unique_ptr<SignalPipe>(new SignalPipe(std::move(pipe)));
}

SignalPipe::SignalPipe(Pipe pipe)
    : pipe_(std::move(pipe)), earlier_fd_(signal_pipe_fd.exchange(pipe_.write.get())) {
  struct sigaction action {};
  action.sa_handler = [](int signal) { WriteSignal(signal_pipe_fd, signal); };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH}) {
    struct sigaction& earlier = earlier_actions_[signal];
    sigaction(signal, nullptr, &earlier);
    if (earlier.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

SignalPipe::~SignalPipe() {
  for (const auto& [signal, action] : earlier_actions_) sigaction(signal, &action, nullptr);
  signal_pipe_fd = earlier_fd_;
}

int SignalPipe::Take() const {
  char byte = 0;
  return TEMP_FAILURE_RETRY(read(fd(), &byte, 1)) == 1 ? byte : 0;
}

void SignalPipe::Close() const { WriteSignal(pipe_.write.get(), 0); }

}  // namespace snapvm::cli
