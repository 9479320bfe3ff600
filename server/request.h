// Request ids: what keeps a retried call from running twice.
#pragma once

#include <optional>
#include <string>

#include "proto/times.h"
#include "server/context.h"

namespace snapvm::server {

// One call's hold on its request id. While it is held, a retry waits.
//
// A call records itself in the same transaction as its first lasting effect. One that fails before
// that leaves no record, so its retry runs.
class Request {
 public:
  // For a call without an id.
  Request() = default;

  // `message` is all that makes this call what it is. REQUEST_ID_REUSED if `id` was another's.
  static StatusOr<Request> Open(Context& context, const std::string& id,
                                const google::protobuf::Message& message);

  const std::string& id() const { return id_; }
  const google::protobuf::Timestamp& arrival() const { return arrival_; }

  // What the first call did, if this is a retry.
  const std::optional<records::Request>& earlier() const { return earlier_; }

  void Record(snapshot::Transaction& transaction, records::Request outcome = {}) const;

  // Lets a retry in before this call ends.
  void Release() { lease_.Release(); }

 private:
  std::string id_;
  google::protobuf::Timestamp arrival_ = TimestampNow();
  std::string fingerprint_;
  std::optional<records::Request> earlier_;
  Lease lease_;
};

// The outcome of a call that made a snapshot or an image.
records::Request Made(const std::string& resource);

}  // namespace snapvm::server
