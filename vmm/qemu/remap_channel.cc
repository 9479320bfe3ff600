#include "vmm/qemu/remap_channel.h"

#include <fcntl.h>

#include "base/fd_passing.h"

namespace snapvm::vmm {

static_assert(RemapOrder::kMaxExtents <= shim::kMaxRemapExtents);

Status RemapChannel::AwaitBlocked() {
  // A QEMU that answers without reading would fill the socket, and a send would then wait.
  if (fcntl(socket_.get(), F_SETFL, O_NONBLOCK) != 0) return ErrnoError("set up QEMU's socket");
  wait_left_ = timeout_;
  return Receive().status();
}

Status RemapChannel::Execute(const RemapOrder& order) {
  SNAPVM_CHECK(!order.extents.empty() && order.extents.size() <= RemapOrder::kMaxExtents);
  RETURN_IF_ERROR(broken_);
  shim::RemapRequest request{
      .address = address_, .file_offset = order.file_offset, .map = order.map};
  for (const Extent& extent : order.extents) {
    request.extents[request.extent_count++] = {extent.offset, extent.size};
  }
  broken_ = Send(request, order.file);
  RETURN_IF_ERROR(broken_);
  const StatusOr<shim::Reply> reply = Receive();
  broken_ = reply.status();
  RETURN_IF_ERROR(broken_);
  return reply->error == 0 ? OkStatus() : ErrnoError(reply->error, "change QEMU's mappings");
}

Status RemapChannel::Release() {
  RETURN_IF_ERROR(broken_);
  return Send({}, -1);
}

Status RemapChannel::Send(const shim::RemapRequest& request, int file) {
  if (SendMessage(socket_.get(), &request, sizeof request, file) >= 0) return OkStatus();
  return ErrnoError("send QEMU a request");
}

StatusOr<shim::Reply> RemapChannel::Receive() {
  const Deadline deadline = After(wait_left_);
  shim::Reply reply{};
  ASSIGN_OR_RETURN(
      const size_t got,
      ReadSome(socket_.get(), {reinterpret_cast<char*>(&reply), sizeof reply}, deadline));
  wait_left_ = deadline - Clock::now();
  if (got != sizeof reply) return absl::InternalError("QEMU did not stay stopped");
  return reply;
}

}  // namespace snapvm::vmm
