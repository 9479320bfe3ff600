// Helpers: the programs of libexec/ that parse what outsiders made, from the daemon's side. Each
// runs in a jail, with one socket and no key, file or store. Its input may take it over, so
// whatever it says must be bounded and checked.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "server/helper/frames.h"
#include "snapvm/v1/errors.pb.h"
#include "vmm/jail/jail.h"

namespace snapvm::server {

// A kind of helper, with the words for its failures.
struct HelperProgram {
  const char* file;
  uint64_t memory_bytes;
  const char* title;      // Such as "the disk's reader".
  const char* libraries;  // What it needs on the host.
  const char* input;      // Such as "the file system".
  v1::ErrorReason bad_input;
  const char* advice;  // For a job that needs too much time or memory.
};

// For an answer that no sound helper gives.
Status BrokeProtocol(const HelperProgram& program);

// For one thread at a time. Destruction ends the process. After an error it is good for nothing.
class HelperProcess {
 public:
  // A frame that is under way has a minute, or less if `deadline` says so. Errors say how the
  // helper died, if it did.
  Status Send(std::string_view message, std::string_view payload,
              Deadline deadline = kNoDeadline) const;
  StatusOr<helper::Frame> Receive(size_t max_message_bytes, Deadline deadline = kNoDeadline) const;

  // Lends it a nameless file. It never waits: a helper that has let its socket fill up has failed.
  Status SendFile(const Fd& file) const;

  // Waits until there is something to receive. DEADLINE_EXCEEDED, for the caller to explain, or
  // CANCELLED.
  Status Await(Deadline deadline, const std::function<bool()>& cancelled) const;

  // Whether it is alive, and has sent nothing that is yet to be received.
  bool quiet() const;

 private:
  friend class HelperLauncher;

  explicit HelperProcess(const HelperProgram& program) : program_(program) {}

  Status CloseJail(const std::string& filter);
  Status Explain(const Status& cause) const;

  HelperProgram program_;
  std::unique_ptr<vmm::jail::Jail> jail_;
  Fd socket_;
};

// It must outlive the processes that it starts. Thread-safe.
class HelperLauncher {
 public:
  // `directory` holds the helpers and the jailer.
  static StatusOr<std::shared_ptr<HelperLauncher>> Open(const vmm::jail::Options& jail,
                                                        const std::string& directory);

  // Returns once the jail has closed and been checked.
  StatusOr<HelperProcess> Start(const HelperProgram& program);

 private:
  StatusOr<HelperProcess> StartAt(const std::string& path, const HelperProgram& program);

  std::string directory_;
  std::unique_ptr<vmm::jail::JailFactory> warden_;
};

}  // namespace snapvm::server
