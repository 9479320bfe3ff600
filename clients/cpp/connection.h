// The only part of the client that sees gRPC. On the wire every kind of call is a stream each way,
// so one untyped Call serves them all.
#pragma once

#include <google/protobuf/message.h>

#include <memory>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/host_port.h"

namespace snapvm::sdk {

using google::protobuf::Message;

// One thread may read while another writes. A deadline that passes ends the whole call, and so does
// destruction.
class Call {
 public:
  virtual ~Call() = default;

  // False if the call has ended; Read then says how. The first write begins the call.
  virtual bool Write(const Message& message, bool last, Deadline deadline) = 0;
  virtual bool CloseWrite(Deadline deadline) = 0;

  // False once the call has ended well. Its outcome is given any number of times.
  virtual StatusOr<bool> Read(Message& message, Deadline deadline) = 0;

  // Safe from any thread.
  virtual void Cancel() = 0;
};

// One socket to a daemon. Safe from any thread.
class Connection {
 public:
  // `socket` is a Unix one, connected and non-blocking. `address` is for messages.
  static StatusOr<std::shared_ptr<Connection>> Adopt(Fd socket, std::string address);

  // Over TLS to the address `numeric`, if `authority` (PEM) vouches for the peer as `name`.
  static StatusOr<std::shared_ptr<Connection>> Dial(const HostPort& numeric, const HostPort& name,
                                                    const std::string& authority,
                                                    Deadline deadline);

  virtual ~Connection() = default;

  // False once the daemon has hung up, or turned a call away.
  virtual bool IsUsable() const = 0;

  // `method` is like "SessionService/GetSession". The daemon is told of `deadline`, and of `token`
  // unless that is empty.
  virtual std::unique_ptr<Call> NewCall(std::string_view method, const std::string& token,
                                        Deadline deadline) = 0;
};

}  // namespace snapvm::sdk
