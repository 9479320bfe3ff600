// The store's records, with their types. storage/README.md describes each table.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "snapshot/blob.h"
#include "storage/store.h"

namespace snapvm::snapshot {

// The records whose keys begin with `prefix`.
template <typename Record>
struct Table {
  std::string_view prefix;
};

// Each is followed by what its keys are made of.
inline constexpr Table<records::Session> kSessions{"session/"};           // id
inline constexpr Table<records::Link> kSessionNames{"session-name/"};     // name
inline constexpr Table<records::Link> kOwnedSessions{"session-of/"};      // owner, name
inline constexpr Table<v1::Step> kSteps{"step/"};                         // session id, number
inline constexpr Table<v1::Event> kEvents{"event/"};                      // session id, sequence
inline constexpr Table<records::Command> kCommands{"command/"};           // session id, id
inline constexpr Table<records::Command> kStepCommands{"step-command/"};  // session id, step
inline constexpr Table<records::StepInput> kStepInputs{"step-input/"};    // session id, step
inline constexpr Table<records::Exchange> kExchanges{"exchange/"};        // the same, entry, index
inline constexpr Table<records::Snapshot> kSnapshots{"snapshot/"};        // id
inline constexpr Table<records::Link> kSnapshotNames{"snapshot-name/"};   // name
inline constexpr Table<records::Link> kSnapshotTimes{"snapshot-time/"};   // time, id
inline constexpr Table<records::Link> kSessionSnapshots{"snapshot-of/"};  // session id, time, id
inline constexpr Table<records::Image> kImages{"image/"};                 // name
inline constexpr Table<records::Link> kBootedSnapshots{"booted/"};        // image id, recipe
inline constexpr Table<records::Request> kRequests{"request/"};           // caller, request id

// A number as a part of a key, in a form that sorts.
inline std::string KeyPart(uint64_t number) { return Cat(absl::Hex(number, absl::kZeroPad16)); }

inline std::string Key(std::string_view owner, std::string_view part) {
  return Cat(owner, "/", part);
}
inline std::string Key(std::string_view owner, uint64_t number) {
  return Key(owner, KeyPart(number));
}

// A new id for a session, a snapshot or an image.
inline constexpr size_t kIdDigits = 32;
inline std::string NewId() { return Hex(RandomBytes(kIdDigits / 2)); }

records::Link LinkTo(const std::string& id);

// Changes that take effect together.
class Transaction {
 public:
  template <typename Record>
  void Put(Table<Record> table, std::string_view key, const Record& record) {
    batch_[Cat(table.prefix, key)] = record.SerializeAsString();
  }

  // For a record whose very bytes matter, because they are signed.
  template <typename Record>
  void PutBytes(Table<Record> table, std::string_view key, const std::string& bytes) {
    batch_[Cat(table.prefix, key)] = bytes;
  }

  template <typename Record>
  void Erase(Table<Record> table, std::string_view key) {
    batch_[Cat(table.prefix, key)] = std::nullopt;
  }

  // Keeps `object`, such as a storage::Guard, alive until the transaction is destroyed.
  void KeepAlive(std::shared_ptr<const void> object) { kept_alive_.push_back(std::move(object)); }

  const storage::Batch& batch() const { return batch_; }

 private:
  storage::Batch batch_;
  std::vector<std::shared_ptr<const void>> kept_alive_;
};

// Reads a store, or a view of one. Thread-safe.
class Records {
 public:
  explicit Records(const storage::RecordReader& reader) : reader_(reader) {}

  const storage::RecordReader& reader() const { return reader_; }

  template <typename Record>
  StatusOr<std::optional<Record>> Find(Table<Record> table, std::string_view key) const {
    Record record;
    ASSIGN_OR_RETURN(const bool found, Read(Cat(table.prefix, key), record));
    return found ? std::optional<Record>(std::move(record)) : std::nullopt;
  }

  // For a record that another one names: STORE_DAMAGED if it is missing.
  template <typename Record>
  StatusOr<Record> Get(Table<Record> table, std::string_view key) const {
    Record record;
    ASSIGN_OR_RETURN(const bool found, Read(Cat(table.prefix, key), record));
    if (!found) return Damaged(Cat(table.prefix, key), "is missing");
    return record;
  }

  // As Store::Scan, within a table: `visit(rest, record)` returns whether to go on.
  template <typename Record, typename Visit>
  Status Scan(Table<Record> table, std::string_view prefix, std::string_view after,
              const Visit& visit) const {
    const std::string start = Cat(table.prefix, prefix);
    return reader_.Scan(start, after,
                        [&](std::string_view rest, std::string_view value) -> StatusOr<bool> {
                          Record record;
                          RETURN_IF_ERROR(Parse(Cat(start, rest), value, record));
                          return visit(rest, record);
                        });
  }

 private:
  static Status Damaged(std::string_view key, std::string_view cause);
  static Status Parse(std::string_view key, std::string_view value,
                      google::protobuf::Message& record);
  StatusOr<bool> Read(std::string_view key, google::protobuf::Message& record) const;

  const storage::RecordReader& reader_;
};

// Thread-safe. It takes no locks: callers must serialise their changes to a record.
class Catalog : public Records {
 public:
  explicit Catalog(storage::Store& store) : Records(store), store_(store) {}

  // Atomic and durable, with all the pages written before it.
  Status Commit(const Transaction& transaction) { return store_.Commit(transaction.batch()); }

 private:
  storage::Store& store_;
};

}  // namespace snapvm::snapshot
