// Fetching the blocks of packs into the store. Each object is checked against its id on arrival.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "server/sharing/ledger.h"

namespace snapvm::server {

// One object, from its block. The block is kept if the store has room.
StatusOr<std::string> FetchObject(storage::Store& store, const Ledger& ledger,
                                  const records::Place& place, const storage::ObjectId& id,
                                  storage::Transfer& transfer);

// Blocks that are wanted, and are then fetched with few requests.
class BlockQueue {
 public:
  BlockQueue(storage::Store& store, const Ledger& ledger, storage::Transfer& transfer)
      : store_(store), ledger_(ledger), transfer_(transfer) {}

  void Add(const records::Place& place, const storage::ObjectId& id);
  size_t size() const { return wanted_.size(); }

  // Empties the queue. It goes on past a damaged block, and then fails with REMOTE_DAMAGED.
  Status Fetch();

 private:
  using Block = std::tuple<std::string, uint64_t, uint64_t>;  // Its pack, offset and size.
  using Wanted = std::map<Block, std::vector<storage::ObjectId>>;

  Status FetchRun(Wanted::const_iterator first, Wanted::const_iterator end);

  storage::Store& store_;
  const Ledger& ledger_;
  storage::Transfer& transfer_;
  Wanted wanted_;
};

}  // namespace snapvm::server
