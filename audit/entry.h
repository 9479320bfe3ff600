// The entries of a record's hash chain, and how one is sealed. See audit/README.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "audit/keys.h"
#include "snapvm/store/v1/chain.pb.h"
#include "snapvm/v1/step.pb.h"

namespace snapvm::audit {

// How many steps one HTTP exchange can belong to. The store keeps a copy of it for each.
inline constexpr int kMaxStepsOfExchange = 8;

namespace records = ::snapvm::store::v1;

// Stands for a session's id in the daemon's own record.
inline constexpr char kDaemonRecord[] = "daemon";

// An entry's sequence number and hash. The hash covers all the entries up to it.
struct Head {
  uint64_t sequence = 0;
  Hash hash;

  // Reads "SEQUENCE:HASH".
  static StatusOr<Head> Parse(std::string_view text);
  std::string ToString() const;

  bool operator==(const Head&) const = default;
};

// An entry and its event, as they are stored and as they read.
struct SealedEntry {
  records::StoredEntry stored;
  records::Entry entry;
  v1::Event event;  // With its heads.
  Head head;
};

// Signs `event` as the entry after `previous`. For a first entry, that is the head of the parent,
// or else the default. `entry` has its record's id, and what else its commit writes.
SealedEntry SealEntry(const Signer& signer, const Head& previous, records::Entry entry,
                      v1::Event event);

// What is appended to an event's hashed bytes, so that it parses with its heads filled in.
std::string HeadSuffix(const Head& head, bool has_step);

// `snapshot` without the fields that can change after it is taken.
records::Snapshot ImmutableFields(records::Snapshot snapshot);

// Equal messages give equal bytes, within one build. For comparing, never for signing.
std::string Canonical(const google::protobuf::Message& message);

}  // namespace snapvm::audit
