// Stores records in RocksDB, each with a checksum.
#pragma once

#include <string>
#include <string_view>

#include "storage/rocks/database.h"

namespace snapvm::storage {

// The stored form of a record.
std::string EncodeRecord(std::string_view key, std::string_view value);

class RocksRecords final : public RecordReader {
 public:
  // Each call sees the latest records.
  explicit RocksRecords(rocksdb::DB& db) : db_(db) {}

  // All calls see those of now.
  RocksRecords(rocksdb::DB& db, Guard guard);

  RocksRecords(const RocksRecords&) = delete;
  RocksRecords& operator=(const RocksRecords&) = delete;
  ~RocksRecords() override;

  StatusOr<std::optional<std::string>> Read(std::string_view key) const override;
  Status Scan(std::string_view prefix, std::string_view after, const Visitor& visit) const override;
  Status ScanKeys(std::string_view prefix,
                  const std::function<Status(std::string_view rest)>& visit) const override;

 private:
  // The visitor gets whole keys, and values as they are stored.
  Status ScanEncoded(std::string_view prefix, const std::string& first, const Visitor& visit) const;

  rocksdb::DB& db_;
  const Guard guard_;
  rocksdb::ReadOptions options_;
};

}  // namespace snapvm::storage
