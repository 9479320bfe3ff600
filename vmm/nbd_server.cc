// The "fixed newstyle" handshake and simple replies, after the NBD project's doc/proto.md.

#include "vmm/nbd_server.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/log.h"
#include "base/thread.h"
#include "base/units.h"

namespace snapvm::vmm {
namespace {

constexpr uint64_t kServerMagic = 0x4e42444d41474943;
constexpr uint64_t kOptionMagic = 0x49484156454f5054;
constexpr uint64_t kOptionReplyMagic = 0x3e889045565a9;
constexpr uint32_t kRequestMagic = 0x25609513;
constexpr uint32_t kReplyMagic = 0x67446698;

constexpr uint16_t kFixedNewstyle = 1;
constexpr uint16_t kHasFlags = 1;
constexpr uint16_t kSendTrim = 1 << 5;
constexpr uint16_t kExportFlags = kHasFlags | kSendTrim;
constexpr uint32_t kOptionGo = 7;
constexpr uint32_t kReplyAck = 1;
constexpr uint32_t kReplyInfo = 3;
constexpr uint32_t kReplyUnsupported = 0x80000001;
constexpr uint16_t kInfoExport = 0;
constexpr uint16_t kInfoBlockSize = 3;
constexpr uint16_t kRead = 0;
constexpr uint16_t kWrite = 1;
constexpr uint16_t kTrim = 4;

constexpr size_t kReplyHeaderBytes = 16;
constexpr uint32_t kMaxRequestBytes = kMiB;
constexpr uint32_t kMaxOptionBytes = 8 * kKiB;
constexpr int kMaxOptions = 32;

// The numbers in network byte order, each at the width of its type.
template <typename... Numbers>
std::string Pack(Numbers... numbers) {
  std::string bytes;
  const auto append = [&](uint64_t number, size_t width) {
    while (width-- > 0) bytes += static_cast<char>(number >> (8 * width));
  };
  (append(numbers, sizeof numbers), ...);
  return bytes;
}

// The reverse of Pack, from a socket.
template <typename... Numbers>
Status ReadNumbers(int socket, Numbers&... numbers) {
  std::array<char, (sizeof(Numbers) + ...)> bytes{};
  RETURN_IF_ERROR(ReadExactly(socket, bytes));
  size_t position = 0;
  const auto take = [&](size_t width) {
    uint64_t number = 0;
    while (width-- > 0) number = number << 8 | static_cast<uint8_t>(bytes[position++]);
    return number;
  };
  ((numbers = static_cast<Numbers>(take(sizeof numbers))), ...);
  return OkStatus();
}

std::string OptionReply(uint32_t option, uint32_t type, const std::string& data = "") {
  return Pack(kOptionReplyMagic, option, type, static_cast<uint32_t>(data.size())) + data;
}

Status ProtocolViolation() { return absl::InvalidArgumentError("the VMM broke the NBD protocol"); }

}  // namespace

NbdServer::NbdServer(Fd socket, uint64_t size_bytes, std::function<void(const Status&)> end_vm)
    : socket_(std::move(socket)), size_bytes_(size_bytes), end_vm_(std::move(end_vm)) {}

Status NbdServer::Start() {
  ASSIGN_OR_RETURN(thread_, StartThread("disk", [this] {
                     Status status = Negotiate();
                     while (status.ok()) status = ServeRequest();
                     shutdown(socket_.get(), SHUT_RDWR);
                   }));
  return OkStatus();
}

NbdServer::~NbdServer() { shutdown(socket_.get(), SHUT_RDWR); }

void NbdServer::Attach(std::shared_ptr<Disk> disk) {
  const MutexLock lock(mutex_);
  disk_ = std::move(disk);
}

Status NbdServer::Negotiate() {
  RETURN_IF_ERROR(WriteAll(socket_.get(), Pack(kServerMagic, kOptionMagic, kFixedNewstyle)));
  uint32_t client_flags = 0;
  RETURN_IF_ERROR(ReadNumbers(socket_.get(), client_flags));
  for (int i = 0; i < kMaxOptions; ++i) {
    uint64_t magic = 0;
    uint32_t option = 0;
    uint32_t length = 0;
    RETURN_IF_ERROR(ReadNumbers(socket_.get(), magic, option, length));
    if (magic != kOptionMagic || length > kMaxOptionBytes) return ProtocolViolation();
    buffer_.resize(length);
    RETURN_IF_ERROR(ReadExactly(socket_.get(), buffer_));
    if (option == kOptionGo) {
      const std::string sizes =
          Pack(kInfoBlockSize, uint32_t{1}, uint32_t{kPageBytes}, kMaxRequestBytes);
      return WriteAll(
          socket_.get(),
          OptionReply(option, kReplyInfo, Pack(kInfoExport, size_bytes_, kExportFlags)) +
              OptionReply(option, kReplyInfo, sizes) + OptionReply(option, kReplyAck));
    }
    RETURN_IF_ERROR(WriteAll(socket_.get(), OptionReply(option, kReplyUnsupported)));
  }
  return ProtocolViolation();
}

Status NbdServer::ServeRequest() {
  uint32_t magic = 0;
  uint16_t flags = 0;
  uint16_t command = 0;
  uint64_t cookie = 0;
  uint64_t offset = 0;
  uint32_t length = 0;
  RETURN_IF_ERROR(ReadNumbers(socket_.get(), magic, flags, command, cookie, offset, length));
  if (magic == kRequestMagic && command == kTrim) {
    return WriteAll(socket_.get(), Pack(kReplyMagic, Trim({offset, length}), cookie));
  }
  if (magic != kRequestMagic || command > kWrite || length > kMaxRequestBytes)
    return ProtocolViolation();

  // The reply's header goes in front of the data, so that one write sends both.
  if (buffer_.size() < kReplyHeaderBytes + length) buffer_.resize(kReplyHeaderBytes + length);
  const std::span<char> data(buffer_.data() + kReplyHeaderBytes, length);
  if (command == kWrite) RETURN_IF_ERROR(ReadExactly(socket_.get(), data));
  const uint32_t error = Perform(command, offset, data);
  Pack(kReplyMagic, error, cookie).copy(buffer_.data(), kReplyHeaderBytes);
  const size_t reply_bytes = kReplyHeaderBytes + (command == kRead && error == 0 ? length : 0);
  return WriteAll(socket_.get(), {buffer_.data(), reply_bytes});
}

// These two return the protocol's error number, which for these is Linux's.
uint32_t NbdServer::Trim(Extent extent) {
  if (extent.offset > size_bytes_ || extent.size > size_bytes_ - extent.offset) return EINVAL;
  const MutexLock lock(mutex_);
  if (disk_ == nullptr) return EPERM;
  disk_->Discard(extent);
  return 0;
}

uint32_t NbdServer::Perform(uint16_t command, uint64_t offset, std::span<char> data) {
  if (offset > size_bytes_ || data.size() > size_bytes_ - offset) return EINVAL;
  const MutexLock lock(mutex_);
  if (disk_ == nullptr) {
    std::fill(data.begin(), data.end(), '\0');
    return command == kRead ? 0 : EPERM;
  }
  const Status status = command == kRead ? disk_->Read(offset, data)
                                         : disk_->Write(offset, {data.data(), data.size()});
  if (status.ok()) return 0;
  if (!std::exchange(failure_logged_, true)) {
    Log(LogLevel::kError, "a guest's disk failed: ", status.message());
  }
  end_vm_(Annotate(
      status, command == kRead ? "its disk could not be read" : "its disk could not be written"));
  return EIO;
}

}  // namespace snapvm::vmm
