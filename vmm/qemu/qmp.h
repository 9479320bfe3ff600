// A client of the QEMU Machine Protocol: JSON messages, one a line.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "base/fd.h"

namespace snapvm::vmm {

// What QEMU sends is not trusted. After any error but a command's own, the connection is out of
// step and the process should be ended. For one thread at a time.
class Qmp {
 public:
  using Arguments = std::map<std::string, std::variant<std::string, bool, uint64_t>>;

  explicit Qmp(Fd socket) : socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }

  // Send, then AwaitReply.
  StatusOr<std::string> Execute(std::string_view command, const Arguments& arguments,
                                Deadline deadline);

  Status Send(std::string_view command, const Arguments& arguments, Deadline deadline);

  // The command's result if that is a string, and otherwise "". Skips events. ABORTED if the
  // command failed. DEADLINE_EXCEEDED loses nothing, so a past deadline asks without waiting.
  StatusOr<std::string> AwaitReply(Deadline deadline);

  // Skips all else.
  Status AwaitEvent(std::string_view name, Deadline deadline);

 private:
  struct Message {
    std::string event;  // Empty if it is not an event.
    bool is_reply = false;
    StatusOr<std::string> result = "";
  };

  StatusOr<Message> Receive(Deadline deadline);
  StatusOr<std::string> ReceiveLine(Deadline deadline);

  Fd socket_;
  std::string input_;  // One read may bring part of a line, or several.
};

}  // namespace snapvm::vmm
