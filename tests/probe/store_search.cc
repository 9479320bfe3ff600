// Prints each TEXT that a key, a record, a run or an object of a closed store has.
//
//   store_search STORE TEXT...

#include <zstd.h>

#include <cstdio>
#include <set>
#include <string>
#include <vector>

#include "storage/compression.h"
#include "storage/store.h"
#include "tests/support/raw_store.h"

int main(int argc, char** argv) {
  namespace storage = snapvm::storage;
  if (argc < 3) return 1;
  std::set<std::string> found;
  const auto search = [&](const std::string& bytes) {
    for (int i = 2; i < argc; ++i) {
      if (bytes.find(argv[i]) != std::string::npos) found.insert(argv[i]);
    }
  };
  std::vector<storage::ObjectId> ids;
  for (const snapvm::RawStore raw(argv[1]);
       const std::string family : {"default", "objects", "runs"}) {
    for (const auto& [key, value] : raw.All(family)) {
      search(key);
      search(value);
      if (family == "objects") ids.push_back(storage::ObjectId::FromBytes(key));
      if (family != "runs" || !value.starts_with(storage::kZstd)) continue;
      const auto run =
          storage::Decompress(value, ZSTD_getFrameContentSize(&value[1], value.size() - 1));
      if (!run) return 1;
      search(*run);
    }
  }
  // A delta may have only a part of a text.
  const auto store = storage::Store::Open({argv[1]});
  if (!store.ok()) return 1;
  for (const storage::ObjectId& id : ids) {
    const auto content = (*store)->Get(id);
    if (!content.ok()) return 1;
    search(*content);
  }
  for (const std::string& text : found) std::puts(text.c_str());
  return 0;
}
