#include "server/images/builder_slots.h"

#include <gtest/gtest.h>

#include <vector>

#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::server {
namespace {

TEST(BuilderSlots, ATenantWaitsPastItsOwnLimitAndPastThatOfAll) {
  BuilderSlots slots;
  std::vector<Lease> held;
  const auto take = [&](const std::string& tenant) -> Status {
    ASSIGN_OR_RETURN(Lease slot, slots.Take(tenant, Clock::now(), [] { return OkStatus(); }));
    held.push_back(std::move(slot));
    return OkStatus();
  };
  while (held.size() < BuilderSlots::kForTenant) ASSERT_TRUE(take("one").ok());
  EXPECT_EQ(ReasonOf(take("one")), v1::NO_CAPACITY);
  while (held.size() < BuilderSlots::kInAll) ASSERT_TRUE(take(Cat(held.size())).ok());
  EXPECT_EQ(ReasonOf(take("late")), v1::NO_CAPACITY);

  const Deadline later = After(std::chrono::minutes(1));
  EXPECT_TRUE(absl::IsCancelled(
      slots.Take("late", later, [] { return absl::CancelledError("gone"); }).status()));
  const auto release = [&] {
    held.pop_back();
    return OkStatus();
  };
  EXPECT_TRUE(slots.Take("late", later, release).ok());
}

}  // namespace
}  // namespace snapvm::server
