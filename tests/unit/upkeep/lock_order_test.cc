// A pull locks a session's record, and then its snapshots. Nothing may wait the other way.

#include <future>
#include <thread>

#include "server/core/lease.h"
#include "server/core/locks.h"
#include "server/records/session_index.h"
#include "tests/unit/upkeep/fixture.h"

namespace snapvm::server {
namespace {

class LockOrder : public Upkeep {
 protected:
  // Runs `removal` while the record is locked. Returns whether the snapshot could then be locked.
  bool APullGetsPast(const std::function<Status()>& removal) {
    Lease record = LockRecord(home_->db(), session_).value();
    std::future<Status> removed = std::async(std::launch::async, removal);
    std::this_thread::sleep_for(std::chrono::seconds(1));
    const bool locked = home_->db()
                            .locks()
                            .LockShared({LockKind::kSnapshot, old_}, After(std::chrono::seconds(1)))
                            .has_value();
    EXPECT_TRUE(Has(old_));
    record.Release();
    EXPECT_OK(removed.get());
    return locked;
  }

  void SetUp() override {
    Upkeep::SetUp();
    old_ = Step({{0, 7}});
    Step({{0, 8}});
  }

  std::string old_;
};

TEST_F(LockOrder, ExpiryHoldsNoSnapshotWhileItWaitsForARecord) {
  EXPECT_TRUE(APullGetsPast([this] { return home_->Collect(KeepingOnly(1)).status(); }));
}

TEST_F(LockOrder, RemovingASnapshotDoesNotHoldItWhileItWaitsForARecord) {
  EXPECT_TRUE(APullGetsPast([this] { return home_->RemoveSnapshot(old_); }));
  EXPECT_FALSE(Has(old_));
}

}  // namespace
}  // namespace snapvm::server
