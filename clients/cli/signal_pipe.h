// Signals as bytes in a pipe.
#pragma once

#include <csignal>
#include <map>
#include <memory>

#include "base/fd.h"

namespace snapvm::cli {

// While one exists, the signals that would leave the terminal raw or a command behind do not end
// the process, whichever thread gets them, and neither does SIGPIPE. What nohup or a shell's & has
// set to be ignored stays so. A newer one takes over until it is destroyed.
class SignalPipe {
 public:
  static StatusOr<std::unique_ptr<SignalPipe>> Create();

  SignalPipe(const SignalPipe&) = delete;
  SignalPipe& operator=(const SignalPipe&) = delete;
  ~SignalPipe();

  // Readable when Take has a signal.
  int fd() const { return pipe_.read.get(); }

  // Waits for the next signal. 0 after Close.
  int Take() const;
  void Close() const;

 private:
  explicit SignalPipe(Pipe pipe);

  const Pipe pipe_;
  const int earlier_fd_;
  std::map<int, struct sigaction> earlier_actions_;
};

}  // namespace snapvm::cli
