// One client's connection: its unread bytes, and what the server's thread watches for it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "clients/gateway/http/parser.h"
#include "clients/gateway/http/socket.h"

namespace snapvm::gateway {

class Connection {
 public:
  explicit Connection(std::unique_ptr<Socket> socket) : socket_(std::move(socket)) {}

  Socket& socket() const { return *socket_; }

  // For the connection's own thread.

  // Feeds `parser` once, after reading more if it needs that. CANCELLED if the input ends first.
  Status Advance(Parser& parser, std::string& body, Deadline deadline);
  // Waits for a byte of the next request.
  Status AwaitInput(Deadline deadline);
  std::string TakeUnread();

  Status Write(std::string_view data);

  // Both last until Forget. The callback must not block.
  void OnHangUp(std::function<void()> callback);
  void RepeatWhileSilent(std::string data, Duration interval);
  void StopRepeating() { RepeatWhileSilent("", {}); }
  void Forget();

  // A connection is idle until its request has been accepted, and may then be closed to make room.
  void SetIdle(bool idle);

  // For the server's thread.

  void NoteHangUp();
  void Tick();
  std::optional<Deadline> idle_since() const;

 private:
  Status Fill(Deadline deadline);

  const std::unique_ptr<Socket> socket_;
  std::string input_;
  size_t input_used_ = 0;

  mutable Mutex mutex_;
  bool hung_up_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::function<void()>> on_hang_up_ ABSL_GUARDED_BY(mutex_);
  std::optional<Deadline> idle_since_ ABSL_GUARDED_BY(mutex_) = Clock::now();
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  Deadline last_write_ ABSL_GUARDED_BY(mutex_);
  std::string filler_ ABSL_GUARDED_BY(mutex_);
  Duration filler_interval_ ABSL_GUARDED_BY(mutex_){};
};

}  // namespace snapvm::gateway
