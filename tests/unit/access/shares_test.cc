#include "server/core/shares.h"

#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"
#include "server/core/host_limits.h"
#include "tests/support/testing.h"

namespace snapvm::server {
namespace {

size_t TakeAll(Pool& pool, const std::string& tenant, std::vector<Lease>& held) {
  for (size_t count = 0;; ++count) {
    StatusOr<Lease> one = pool.Take(tenant, 1);
    if (!one.ok()) return count;
    held.push_back(*std::move(one));
  }
}

TEST(Pool, GreedyTenantsLeaveSomeForTheNext) {
  Pool pool("things", 64);
  std::vector<Lease> held;
  for (const size_t share : {32, 16, 8, 4}) EXPECT_EQ(TakeAll(pool, Cat(share), held), share);
  EXPECT_EQ(ReasonOf(pool.Take("32", 1).status()), v1::QUOTA_EXCEEDED);
  EXPECT_EQ(TakeAll(pool, "", held), 4);
  EXPECT_EQ(ReasonOf(pool.Take("", 1).status()), v1::NO_CAPACITY);
  held.clear();
  EXPECT_OK(pool.Take("4", 32).status());
}

TEST(HostMemory, TheTightestCgroupAboveCountsAndItsCachedFilesAreAvailable) {
  const TempDirectory root;
  const std::string leaf = root.path() + "/service/leaf";
  std::filesystem::create_directories(leaf);
  const auto write = [&](const std::string& name, const std::string& text) {
    std::ofstream(root.path() + "/service/" + name) << text << "\n";
  };
  for (const char* name : {"cgroup.procs", "leaf/cgroup.procs"}) write(name, "");
  for (const char* name : {"memory.high", "leaf/memory.max"}) write(name, "max");
  write("memory.max", Cat(4 * kGiB));
  write("memory.current", Cat(3 * kGiB));
  write("memory.stat", Cat("anon 1\ninactive_file ", kGiB, "\nactive_file ", kGiB / 2));
  const HostMemory memory = WithinCgroup({64 * kGiB, 60 * kGiB}, leaf);
  EXPECT_EQ(memory.total_bytes, 4 * kGiB);
  EXPECT_EQ(memory.available_bytes, 2 * kGiB + kGiB / 2);
  EXPECT_EQ(WithinCgroup({64 * kGiB, kGiB}, leaf).available_bytes, kGiB);

  write("memory.high", Cat(kGiB));
  EXPECT_EQ(WithinCgroup({64 * kGiB, 60 * kGiB}, leaf).available_bytes, 0);
}

}  // namespace
}  // namespace snapvm::server
