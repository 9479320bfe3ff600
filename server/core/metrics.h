// Counts of what the daemon has done since it started. docs/production.md lists them.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "base/time.h"

namespace prometheus {
class Collectable;
}

namespace snapvm::v1 {
class Event;
class SnapshotCost;
}  // namespace snapvm::v1

namespace snapvm::server {

// No label holds what a caller or a guest chose, so the series are bounded and give nothing away.
// Thread-safe, and cheap enough to call under a lock.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  // A call that has ended. `method` is one of the API's, or "other".
  void CountCall(const std::string& method, absl::StatusCode code, Duration time);

  // Each once it is durable.
  void CountEvent(const v1::Event& event);
  void CountSnapshot(const v1::SnapshotCost& cost);

  std::shared_ptr<prometheus::Collectable> collectable() const;

 private:
  struct Series;
  const std::unique_ptr<Series> series_;
};

}  // namespace snapvm::server
