// Checking records, wherever their entries are kept.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "audit/history.h"
#include "snapvm/v1/audit.pb.h"

namespace snapvm::audit {

using EntryVisitor = std::function<Status(const SealedEntry&)>;

// One record, in a store or a bundle.
struct RecordSource {
  std::string id;
  // How many entries it should have.
  uint64_t entries = 0;
  // Passes on its entries, in the order in which they are kept. A missing event is an empty one.
  std::function<Status(const std::function<Status(records::StoredEntry)>&)> read;
  // The key that must have signed it if the caller trusts none. Empty: any one key. Either way, any
  // one key may follow an entry that releases the session.
  std::string usual_key;
  // The key that must have signed its last entry, if the caller trusts none. Empty: any.
  std::string last_key;
  // Accepts any key. For a caller that only copies the record: the reader of the copy checks keys.
  bool any_keys = false;
};

// Parses an entry, and checks nothing else.
StatusOr<SealedEntry> OpenEntry(records::StoredEntry stored);

// Sets a finding's location to this entry, unless it has one. Any other status stays as it is.
Status LocateFinding(const Status& status, const std::string& record_id, const std::string& name,
                     uint64_t sequence);

// One verification. Each check fails with a finding, or with the error that kept it from looking.
class Verifier {
 public:
  // INVALID_REQUEST if `trust` is malformed.
  static StatusOr<Verifier> Create(const v1::Trust& trust);

  // Names the record that was asked about, before any is checked.
  void SetSubject(const std::string& record_id);

  // A fork must come before its parent. `visit` gets each entry that has passed.
  StatusOr<History> CheckRecord(const RecordSource& source, const EntryVisitor& visit = nullptr);

  // Whether `key` may sign. If so it is listed in the result.
  bool AcceptKey(const std::string& key);

  // Lists a record that has passed. `present` tells whether a snapshot can still be had.
  Status AddRecord(const std::string& id, const History& history,
                   const std::function<StatusOr<bool>(const std::string&)>& present);

  v1::Verification& result() { return result_; }

  // The result, given how the checks ended. Fails only if they did for some other cause.
  StatusOr<v1::Verification> Finish(const Status& checks);

 private:
  struct Expected {
    Hash hash;
    std::string fork;  // The name of the fork that starts there. Empty for the caller's head.
  };

  Status CheckEntry(const RecordSource& source, const History& history, const SealedEntry& sealed,
                    std::string& key);
  Status CheckExpected(const std::string& id, const Head& head);
  Status CheckEnd(const RecordSource& source, const History& history);
  void AddCaveats();

  std::set<std::string> trusted_keys_;
  std::optional<Head> trusted_head_;
  std::string subject_;
  std::set<std::string> keys_;
  std::set<std::string> checked_;
  std::map<std::string, std::multimap<uint64_t, Expected>> expected_;  // By record and sequence.
  v1::Verification result_;
};

}  // namespace snapvm::audit
