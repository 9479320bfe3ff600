#include "server/core/locks.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <functional>
#include <optional>
#include <string>

#include "server/core/lease.h"

namespace snapvm::server {
namespace {

std::optional<Lease> Wait(LockTable& table, LockKind kind, const std::string& id = "") {
  return table.LockExclusive({kind, id}, After(std::chrono::milliseconds(20)));
}

// So that a death test ends the same way whether or not this build aborts.
void RunAndAbort(const std::function<void(LockTable&)>& work) {
  LockTable table;
  work(table);
  std::abort();
}

TEST(LockTable, AKeyExcludesOnlyItsOwnKindAndId) {
  LockTable table;
  const auto try_lock = [&](const LockKey& key) { return table.LockExclusive(key, Clock::now()); };
  std::optional<Lease> held = table.LockShared({LockKind::kSnapshot, "a"}, Clock::now());
  EXPECT_TRUE(table.LockShared({LockKind::kSnapshot, "a"}, Clock::now()));
  EXPECT_FALSE(Wait(table, LockKind::kSnapshot, "a"));
  EXPECT_TRUE(try_lock({LockKind::kSnapshot, "b"}));
  EXPECT_TRUE(try_lock({LockKind::kRecord, "a"}));
  held.reset();
  held = try_lock({LockKind::kSnapshot, "a"});
  ASSERT_TRUE(held);
  EXPECT_FALSE(table.LockShared({LockKind::kSnapshot, "a"}, Clock::now()));
}

TEST(LockTableDeathTest, WaitingOutOfOrderIsReported) {
  const auto backwards = [](LockTable& table) {
    const auto held = Wait(table, LockKind::kSnapshot);
    Wait(table, LockKind::kRecord);
  };
  const auto two_records = [](LockTable& table) {
    const auto held = Wait(table, LockKind::kRecord, "a");
    Wait(table, LockKind::kRecord, "b");
  };
  EXPECT_DEATH(RunAndAbort(backwards), "lock order violated");
  EXPECT_DEATH(RunAndAbort(two_records), "lock order violated");
}

TEST(LockTableDeathTest, WaitingInOrderAndTryingInAnyOrderAreNot) {
  const auto allowed = [](LockTable& table) {
    const std::optional<Lease> held[] = {
        Wait(table, LockKind::kImport), Wait(table, LockKind::kRecord, "a"),
        Wait(table, LockKind::kRecord, "b"), Wait(table, LockKind::kSnapshot),
        table.LockExclusive({LockKind::kName}, Clock::now())};
  };
  EXPECT_DEATH(RunAndAbort(allowed), "^$");
}

}  // namespace
}  // namespace snapvm::server
