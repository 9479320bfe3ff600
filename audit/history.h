// Rebuilds a session's state from the entries of its record.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "audit/entry.h"

namespace snapvm::audit {

// Whether `text` has the form of a session's or a snapshot's id.
bool IsId(std::string_view text);

// Whether every time in `message` is from 1970 to 2200, and every duration within a century, so
// that each can be subtracted and printed.
bool HasSaneTimes(const google::protobuf::Message& message);

// Takes a record's entries in order, and checks that a daemon could have written that sequence. A
// signature does not show that: anyone can make a key.
class History {
 public:
  struct Snapshot {
    Hash content;           // Of its Canonical form.
    uint64_t sequence = 0;  // Of the first entry that covers it.
    bool own = false;       // It was taken of this session.
    bool removed = false;   // An event says so, or that it has expired.
    bool expired = false;
  };

  // A finding, without a location, if the entry cannot follow the earlier ones.
  Status Add(const SealedEntry& sealed);

  const Head& head() const { return head_; }
  // Where a fork began in its parent's record. The default for any other session.
  const Head& parent_head() const { return parent_head_; }
  // The session's record after the latest commit. Empty for the daemon's.
  records::Session Session() const;
  const std::string& name() const { return created_.name(); }
  const std::string& parent_id() const { return created_.origin().session_id(); }
  // The key that signed the latest entry.
  const std::string& signer() const { return signer_; }
  uint64_t steps() const { return steps_; }
  const std::map<std::string, Snapshot>& snapshots() const { return snapshots_; }

  // Whether the latest commit has all its entries.
  bool whole() const { return head_.sequence >= session_.last_event(); }

  // What its copies of the session take in memory.
  uint64_t SessionBytes() const {
    return created_.SpaceUsedLong() + labelled_.SpaceUsedLong() + session_.SpaceUsedLong();
  }

  // A finding at the first entry with a snapshot of this session's own that is not `present`,
  // though no removal is on record.
  Status CheckOwnSnapshots(const std::function<StatusOr<bool>(const std::string&)>& present) const;

 private:
  Status AddCommit(const records::Entry& entry);
  Status AddEvent(const v1::Event& event);
  bool HasEnded(uint64_t step) const { return step < steps_ && !open_steps_.contains(step); }

  Head head_;
  Head parent_head_;
  v1::Session created_;
  v1::Session labelled_;  // As the latest entry that has its labels and environment tells it.
  records::Session session_;
  std::string signer_;
  bool released_ = false;
  uint64_t steps_ = 0;
  std::set<uint64_t> open_steps_;
  std::map<std::string, Snapshot> snapshots_;
};

}  // namespace snapvm::audit
