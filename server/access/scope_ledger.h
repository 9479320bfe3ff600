// What the store keeps of a session's scoped tokens: who may sign files, and what is published.
#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "server/records/database.h"

namespace snapvm::server {

// A signature works only this long after its signer was last issued.
inline constexpr std::chrono::seconds kSignerLifetime = std::chrono::hours(24);

// One row a session, which goes when the session is removed. Thread-safe.
class ScopeLedger {
 public:
  explicit ScopeLedger(Database& db) : db_(db) {}

  StatusOr<std::optional<records::ScopedTokens>> Find(const std::string& session_id) const;

  // `maker` has been issued a signer just now.
  Status NoteSigner(const std::string& session_id, const std::string& maker);

  // Replaces the session's published token, on the daemon's record.
  Status Publish(const v1::Session& session, const v1::Token& claims, const std::string& tag);

  // Erases the rows in which everything has lapsed.
  Status Sweep();

 private:
  Mutex& MutexOf(const std::string& session_id);

  Database& db_;
  // Held across a commit, so sessions seldom share one.
  std::array<Mutex, 64> mutexes_;
};

}  // namespace snapvm::server
