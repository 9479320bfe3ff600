// A call that changes something: who made it, what it said, and what keeps a retry of it from
// running twice.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "proto/times.h"
#include "server/core/caller.h"
#include "server/core/lease.h"
#include "server/records/database.h"

namespace snapvm::server {

// One call's lock on its request id. While it is held, a retry waits.
//
// A call records itself in the same transaction as its first lasting effect. One that fails before
// that leaves no record, so its retry runs.
class Request {
 public:
  // For what the daemon does by itself.
  Request() = default;

  // `message` is all that makes this call what it is. REQUEST_ID_REUSED if the caller has used
  // `id` for another. Unless it is a retry, returns `quota` if that is an error. See Requests.
  static StatusOr<Request> Open(Database& db, const Caller& caller, const std::string& id,
                                const google::protobuf::Message& message, const Status& quota);

  const Caller& caller() const { return caller_; }
  const std::string& id() const { return id_; }
  // The full name of the message's type, and its bytes.
  const std::string& type() const { return type_; }
  const std::string& bytes() const { return bytes_; }
  const google::protobuf::Timestamp& arrival() const { return arrival_; }

  // Whether the caller has gone away. `cancelled` is called by one thread at a time.
  void SetCancelled(std::function<bool()> cancelled) { cancelled_ = std::move(cancelled); }
  bool cancelled() const { return cancelled_ && cancelled_(); }

  // What the first call did, if this is a retry.
  const std::optional<records::Request>& earlier() const { return earlier_; }

  void Record(snapshot::Transaction& transaction, records::Request outcome = {}) const;

  // Lets a retry in before this call ends.
  void Release() { lease_.Release(); }

 private:
  std::string key() const { return snapshot::Key(caller_.name(), id_); }

  Caller caller_;
  std::string id_;
  std::string type_;
  std::string bytes_;
  google::protobuf::Timestamp arrival_ = TimestampNow();
  std::string fingerprint_;
  std::optional<records::Request> earlier_;
  std::function<bool()> cancelled_;
  Lease lease_;
};

// The outcome of a call that made a snapshot or an image.
records::Request Made(const std::string& resource);

}  // namespace snapvm::server
