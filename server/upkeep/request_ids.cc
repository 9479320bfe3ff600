#include "server/upkeep/request_ids.h"

#include <algorithm>

#include "base/log.h"
#include "proto/times.h"
#include "server/core/repeat.h"

namespace snapvm::server {
namespace {

constexpr size_t kRequestsPerCommit = 10'000;

Status EraseOldRequests(Database& db, Duration lifetime, const std::stop_token& stop) {
  const google::protobuf::Timestamp now = TimestampNow();
  snapshot::Transaction transaction;
  const auto visit = [&](std::string_view key, records::Request request) -> StatusOr<bool> {
    if (!request.has_time()) {
      // Release 0.1 kept no time, and a retry may span the upgrade.
      *request.mutable_time() = now;
      transaction.Put(snapshot::kRequests, key, request);
    } else if (Between(request.time(), now) >= lifetime) {
      transaction.Erase(snapshot::kRequests, key);
    }
    if (transaction.batch().size() == kRequestsPerCommit) {
      RETURN_IF_ERROR(db.catalog().Commit(std::exchange(transaction, {})));
    }
    return !stop.stop_requested();
  };
  RETURN_IF_ERROR(db.catalog().Scan(snapshot::kRequests, "", "", visit));
  return transaction.batch().empty() ? OkStatus() : db.catalog().Commit(transaction);
}

}  // namespace

Lease ExpireRequestIds(Database& db, Duration lifetime) {
  if (lifetime == Duration::zero()) return {};
  // Seldom, since any removal makes a collection due.
  const Duration interval = std::max<Duration>(lifetime / 7, std::chrono::seconds(1));
  return Repeat("request-ids", interval, [&db, lifetime](const std::stop_token& stop) {
    if (const Status status = EraseOldRequests(db, lifetime, stop); !status.ok()) {
      Log(LogLevel::kError, "cannot expire request ids: ", status.message());
    }
  });
}

}  // namespace snapvm::server
