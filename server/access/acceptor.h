// Takes clients' connections, and keeps their number within bounds.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <thread>

#include "base/fd.h"
#include "base/mutex.h"

namespace snapvm::server {

// For one listening socket, with a thread of its own. Whoever is handed a connection closes it.
//
// When the admins' socket has its limit of connections, further ones wait. When a port has, each
// new one takes the place of one of the token that has the most, from its busiest address, and
// unused for the longest. Those that have shown no token count as one. On the token socket it takes
// the place of the oldest of the user who has the most. Thread-safe.
class Acceptor {
 public:
  enum class Kind { kAdminSocket, kTokenSocket, kPort };

  Acceptor(Fd listener, Kind kind, size_t max_connections)
      : listener_(std::move(listener)), kind_(kind), max_connections_(max_connections) {}

  // `take` is called on the acceptor's thread, until its destruction.
  Status Start(std::function<void(int listener, Fd connection)> take);

  // A call with this token has come from `peer`, which is HOST:PORT.
  void NoteCall(const std::string& peer, const std::string& token);

 private:
  struct Connection {
    int fd = -1;
    uint64_t cookie = 0;  // Tells it from a later socket with the same descriptor.
    std::string host;     // Or the user's id.
    std::string token;    // Empty before its first call.
    Deadline last_use;
  };

  // Nothing, with no error, if there is no connection to take.
  StatusOr<Fd> Accept();
  bool IsFull() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DropOne() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Fd listener_;
  const Kind kind_;
  const size_t max_connections_;

  Mutex mutex_;
  std::map<std::string, Connection> connections_
      ABSL_GUARDED_BY(mutex_);  // By peer. Some may have been closed.
  Deadline next_sweep_ ABSL_GUARDED_BY(mutex_);

  Fd stopping_;
  std::jthread thread_;
};

// A non-blocking socket that listens at `path`, in place of any that was left there.
StatusOr<Fd> ListenUnix(const std::string& path);

}  // namespace snapvm::server
