// A session's record: reading it a page at a time, and purging it.
#pragma once

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "snapvm/client.h"
#include "snapvm/v1/session.pb.h"

namespace snapvm {

// Safe to use from many threads. It shares the client's connection, and may outlive the client.
class HistoryClient {
 public:
  explicit HistoryClient(const Client& client) : transport_(client.transport()) {}

  // One page, where Client::ListEvents gives all. With filters a page may be empty and still not be
  // the last. To go on, or to follow the log, ask again with its `last_sequence` as
  // `after_sequence`. With `wait`, a daemon that is absent is waited for as one that went away.
  absl::StatusOr<v1::ListEventsResponse> ListEventPage(v1::ListEventsRequest request) const;

  // Cannot be undone. Only for admins.
  absl::Status PurgeSession(v1::PurgeSessionRequest request) const;

 private:
  std::shared_ptr<sdk::Transport> transport_;
};

}  // namespace snapvm
