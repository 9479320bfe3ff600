#include "clients/gateway/usage.h"

#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::gateway {

Status Usage::AddRequest(const std::string& token) {
  const MutexLock lock(mutex_);
  size_t& requests = tokens_[token].requests;
  if (requests == kMaxRequestsOfToken) {
    return Error(v1::QUOTA_EXCEEDED, Cat("this token is at its limit of ", kMaxRequestsOfToken,
                                         " requests at once in the gateway"));
  }
  ++requests;
  return OkStatus();
}

Status Usage::SetBytes(const std::string& token, size_t before, size_t after) {
  const MutexLock lock(mutex_);
  size_t& own = tokens_.at(token).bytes;
  if (own - before + after > kMaxBufferedBytes / 2) {
    return Error(v1::QUOTA_EXCEEDED, Cat("this token's requests are at their limit of ",
                                         FormatSize(kMaxBufferedBytes / 2), " in the gateway"));
  }
  if (bytes_ - before + after > kMaxBufferedBytes) {
    return Error(v1::NO_CAPACITY, Cat("the gateway holds its limit of ",
                                      FormatSize(kMaxBufferedBytes), " of requests; try again"));
  }
  own += after - before;
  bytes_ += after - before;
  return OkStatus();
}

void Usage::RemoveRequest(const std::string& token, size_t bytes) {
  const MutexLock lock(mutex_);
  Held& held = tokens_.at(token);
  held.bytes -= bytes;
  bytes_ -= bytes;
  if (--held.requests == 0) tokens_.erase(token);
}

}  // namespace snapvm::gateway
