// The store's records at one instant, for those who read a whole chain while sessions go on.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "audit/verifier.h"
#include "server/core/caller.h"
#include "server/records/chain.h"

namespace snapvm::server {

inline bool IsImported(const records::Session& session) {
  return session.info().state() == v1::Session::IMPORTED;
}

class StoredRecords {
 public:
  // A session's record as far as a fork stands on it.
  struct Ancestor {
    records::Session session;
    uint64_t entries = 0;
  };

  explicit StoredRecords(const storage::Store& store) : view_(store.View()) {}

  const storage::RecordReader& view() const { return *view_; }

  template <typename Record>
  StatusOr<std::optional<Record>> Find(snapshot::Table<Record> table, std::string_view key) const {
    const std::string whole_key = Cat(table.prefix, key);
    ASSIGN_OR_RETURN(const std::optional<std::string> value, view_->Read(whole_key));
    if (!value) return std::nullopt;
    Record record;
    return record.ParseFromString(*value) ? StatusOr<std::optional<Record>>(std::move(record))
                                          : Malformed(whole_key);
  }

  // SESSION_NOT_FOUND if it has been purged, and SESSION_READ_ONLY for a throw-away copy.
  StatusOr<records::Session> Session(const std::string& id) const;

  StatusOr<bool> HasSnapshot(const std::string& id) const;

  // Parsed, and not checked.
  StatusOr<std::optional<audit::SealedEntry>> Entry(const std::string& id, uint64_t sequence) const;

  // All of a record, which should have `entries`, or else only the first so many. It must not
  // outlive this object.
  audit::RecordSource Whole(const std::string& id, uint64_t entries) const;
  audit::RecordSource Start(const std::string& id, uint64_t entries) const;

  // Its parent first. The line ends at one that has been purged, or that the caller does not see.
  StatusOr<std::vector<Ancestor>> Ancestors(const Caller& caller,
                                            const records::Session& session) const;

  // Each before its parent.
  StatusOr<std::vector<records::Session>> Descendants(const records::Session& session) const;

 private:
  static Status Malformed(std::string_view key);
  audit::RecordSource Source(const std::string& id, uint64_t entries, uint64_t last) const;
  // The entry of `parent` that `fork` says it follows. 0 if none, or if an imported parent lacks
  // it.
  StatusOr<uint64_t> ForkPoint(const records::Session& fork, const records::Session& parent) const;

  const std::unique_ptr<storage::RecordReader> view_;
};

}  // namespace snapvm::server
