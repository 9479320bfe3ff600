#include <memory>
#include <string>

#include "snapvm/store/v1/remote.pb.h"
#include "storage/remote/pack.h"
#include "tests/unit/session/test_host.h"

namespace snapvm::server {
namespace {

// Every byte of the bucket's ledger and packs, unsealed.
std::string UnsealedContent(MemoryBucket& bucket) {
  const storage::Sealer sealer =
      storage::Sealer::FromFormatFile(bucket.files.at("format"), "").value();
  std::string content;
  for (const auto& [path, file] : bucket.files) {
    if (!path.starts_with("ledger/")) continue;
    const std::string bytes = sealer.Open(path, file, 64 * kMiB).value();
    content += bytes;
    records::LedgerEntry entry;
    SNAPVM_CHECK(entry.ParseFromString(bytes));
    if (!entry.has_pack()) continue;
    const std::string pack_path = storage::PackPath(entry.pack().name());
    std::string_view pack = bucket.files.at(pack_path);
    for (const records::Pack::Block& block : entry.pack().blocks()) {
      content +=
          sealer.Open(pack_path, pack.substr(0, block.size_bytes()), storage::kBlockBytes).value();
      pack.remove_prefix(block.size_bytes());
    }
    SNAPVM_CHECK(pack.empty());
  }
  return content;
}

TEST(SessionPush, CarriesNothingOfThePagesThatItsOwnAreStoredWith) {
  const auto bucket = std::make_shared<MemoryBucket>();
  TestHost host(TestOptions(), bucket);
  // A page of the session's output is stored already, as a delta against a stranger's page that
  // shares a run with another.
  const std::string page(kPageBytes, 'y');
  const std::string base = page.substr(16) + "the delta's base";
  const std::string neighbour = std::string(kPageBytes - 16, 'z') + "in the same run!";
  storage::Store& store = host.daemon().db.store();
  const storage::Guard guard = store.TakeGuard();
  const storage::Object run[] = {{storage::PageId(base), base},
                                 {storage::PageId(neighbour), neighbour}};
  ASSERT_OK(store.Put(run));
  const storage::Object delta[] = {{storage::PageId(page), page, run[0].id}};
  ASSERT_OK(store.Put(delta));

  ASSERT_OK(host.Create("work"));
  ASSERT_OK(host.Exec("work", "echo " + page + page + page));
  ASSERT_OK(host.Push("work"));

  const std::string pushed = UnsealedContent(*bucket);
  EXPECT_NE(pushed.find(delta[0].id.bytes()), std::string::npos);
  EXPECT_NE(pushed.find(page), std::string::npos);
  for (const storage::Object& foreign : run) {
    EXPECT_EQ(pushed.find(foreign.id.bytes()), std::string::npos);
    EXPECT_EQ(pushed.find(foreign.content.substr(kPageBytes - 16)), std::string::npos);
  }
}

}  // namespace
}  // namespace snapvm::server
