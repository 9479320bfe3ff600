// A fixture with a real store in a directory of its own.
#pragma once

#include "snapshot/catalog.h"
#include "snapshot/volume.h"
#include "tests/support/testing.h"

namespace snapvm {

class WithStore : public ::testing::Test {
 protected:
  TempDirectory directory_;
  std::unique_ptr<storage::Store> store_ =
      storage::Store::Open({directory_.path() + "/store"}).value();
  // So small that nodes are evicted and read back.
  snapshot::Volumes volumes_{*store_, 32 * kKiB};
  snapshot::Catalog catalog_{*store_};
};

}  // namespace snapvm
