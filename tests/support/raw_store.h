// A closed store's RocksDB database, for tests that look or write behind the store's back.
#pragma once

#include <rocksdb/db.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"

namespace snapvm {

class RawStore {
 public:
  // With other `names`, it makes a database that has only those column families.
  explicit RawStore(const std::string& directory,
                    const std::vector<std::string>& names = {"default", "objects", "runs"}) {
    rocksdb::Options options;
    options.create_if_missing = options.create_missing_column_families = true;
    options.enable_blob_files = true;
    options.min_blob_size = 256;
    std::vector<rocksdb::ColumnFamilyDescriptor> descriptors;
    descriptors.reserve(names.size());
    for (const std::string& name : names) descriptors.emplace_back(name, options);
    std::vector<rocksdb::ColumnFamilyHandle*> handles;
    rocksdb::DB* db = nullptr;
    SNAPVM_CHECK(rocksdb::DB::Open(options, directory, descriptors, &handles, &db).ok());
    db_.reset(db);
    for (auto* handle : handles) families_[handle->GetName()].reset(handle);
  }

  std::map<std::string, std::string> All(const std::string& family) const {
    std::map<std::string, std::string> values;
    const std::unique_ptr<rocksdb::Iterator> each(db_->NewIterator({}, families_.at(family).get()));
    for (each->SeekToFirst(); each->Valid(); each->Next()) {
      values[each->key().ToString()] = each->value().ToString();
    }
    SNAPVM_CHECK(each->status().ok());
    return values;
  }

  void Put(const std::string& family, std::string_view key, std::string_view value) {
    SNAPVM_CHECK(db_->Put({}, families_.at(family).get(), key, value).ok());
  }

 private:
  std::unique_ptr<rocksdb::DB> db_;
  std::map<std::string, std::unique_ptr<rocksdb::ColumnFamilyHandle>> families_;
};

}  // namespace snapvm
