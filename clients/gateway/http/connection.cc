#include "clients/gateway/http/connection.h"

#include <poll.h>

#include <array>

namespace snapvm::gateway {
namespace {

// A client may be slow to take a command's output, such as behind a pager.
constexpr Duration kWritePatience = std::chrono::minutes(10);

}  // namespace

Status Connection::Fill(Deadline deadline) {
  input_.erase(0, std::exchange(input_used_, 0));
  std::array<char, 64 * kKiB> buffer;
  const StatusOr<size_t> got = socket_->Read(buffer, deadline);
  if (absl::IsDeadlineExceeded(got.status())) {
    return absl::DeadlineExceededError("the rest of the request did not arrive in time");
  }
  if (got.value_or(0) == 0) return absl::CancelledError("the client went away");
  input_.append(buffer.data(), *got);
  return OkStatus();
}

Status Connection::Advance(Parser& parser, std::string& body, Deadline deadline) {
  while (true) {
    std::string_view unread = std::string_view(input_).substr(input_used_);
    const StatusOr<bool> advanced = parser.Feed(unread, body);
    input_used_ = input_.size() - unread.size();
    if (!advanced.ok() || *advanced) return advanced.status();
    RETURN_IF_ERROR(Fill(deadline));
  }
}

Status Connection::AwaitInput(Deadline deadline) {
  return input_used_ < input_.size() ? OkStatus() : Fill(deadline);
}

std::string Connection::TakeUnread() {
  return std::exchange(input_, {}).substr(std::exchange(input_used_, 0));
}

Status Connection::Write(std::string_view data) {
  MutexLock lock(mutex_);
  writing_ = true;
  lock.unlock();
  const Status status = socket_->Write(data, kWritePatience);
  if (!status.ok()) socket_->Shutdown();
  lock.lock();
  writing_ = false;
  last_write_ = Clock::now();
  return status.ok() ? status : absl::CancelledError("the client went away");
}

void Connection::OnHangUp(std::function<void()> callback) {
  const MutexLock lock(mutex_);
  if (hung_up_) return callback();
  on_hang_up_.push_back(std::move(callback));
}

void Connection::RepeatWhileSilent(std::string data, Duration interval) {
  const MutexLock lock(mutex_);
  filler_ = std::move(data);
  filler_interval_ = interval;
}

void Connection::Forget() {
  const MutexLock lock(mutex_);
  on_hang_up_.clear();
  filler_.clear();
}

void Connection::SetIdle(bool idle) {
  const MutexLock lock(mutex_);
  idle_since_ = idle ? std::optional(Clock::now()) : std::nullopt;
}

void Connection::NoteHangUp() {
  const MutexLock lock(mutex_);
  hung_up_ = true;
  for (const auto& callback : std::exchange(on_hang_up_, {})) callback();
}

void Connection::Tick() {
  const MutexLock lock(mutex_);
  if (filler_.empty() || writing_ || Clock::now() < last_write_ + filler_interval_) return;
  // A socket that says it has room takes these few bytes at once.
  if (!WaitFor(socket_->fd(), POLLOUT, Clock::now()).ok()) return;
  if (!socket_->Write(filler_, Duration::zero()).ok()) socket_->Shutdown();
  last_write_ = Clock::now();
}

std::optional<Deadline> Connection::idle_since() const {
  const MutexLock lock(mutex_);
  return idle_since_;
}

}  // namespace snapvm::gateway
