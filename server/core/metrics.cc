#include "server/core/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "proto/times.h"
#include "snapvm/v1/snapshot.pb.h"
#include "snapvm/v1/step.pb.h"

namespace snapvm::server {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;

std::string Label(const std::string& enum_name) { return absl::AsciiStrToLower(enum_name); }

void Observe(Family<Histogram>& family, const prometheus::Labels& labels, Duration time) {
  const Histogram::BucketBoundaries seconds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                               0.25,  0.5,    1,     2.5,  10,    60,   600};
  family.Add(labels, seconds).Observe(std::chrono::duration<double>(time).count());
}

void Add(Family<Counter>& family, const prometheus::Labels& labels, uint64_t amount = 1) {
  family.Add(labels).Increment(static_cast<double>(amount));
}

}  // namespace

struct Metrics::Series {
  Family<Counter>& Counters(const char* name, const char* help) const {
    return prometheus::BuildCounter().Name(Cat("snapvm_", name)).Help(help).Register(*registry);
  }
  Family<Histogram>& Histograms(const char* name, const char* help) const {
    return prometheus::BuildHistogram().Name(Cat("snapvm_", name)).Help(help).Register(*registry);
  }

  const std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  Family<Counter>& calls = Counters("calls_total", "Calls of the API that have ended.");
  Family<Histogram>& call_times = Histograms("call_seconds", "How long calls took.");
  Family<Counter>& events = Counters("events_total", "Entries added to sessions' records.");
  Family<Counter>& steps = Counters("steps_total", "Steps that have ended.");
  Family<Histogram>& snapshot_times =
      Histograms("snapshot_seconds", "How long each phase of a snapshot took.");
  Family<Counter>& snapshot_bytes =
      Counters("snapshot_added_bytes_total", "Bytes that snapshots added to the store.");
  Family<Counter>& snapshot_pages =
      Counters("snapshot_changed_pages_total", "Pages that snapshots found changed.");
  Family<Counter>& connections =
      Counters("egress_connections_total", "Connections that guests opened to the outside.");
  Family<Counter>& egress_bytes =
      Counters("egress_bytes_total", "Bytes carried by guests' connections that have ended.");
  Family<Counter>& requests = Counters("egress_requests_total",
                                       "Inspected requests that were let through, and have ended.");
  Family<Counter>& refusals = Counters(
      "egress_refusals_total", "Look-ups, connections and requests that were refused or cut.");
  Family<Counter>& approvals = Counters("approvals_total", "Requests for approval that ended.");
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {}
Metrics::~Metrics() = default;

void Metrics::CountCall(const std::string& method, absl::StatusCode code, Duration time) {
  Add(series_->calls, {{"method", method}, {"code", absl::StatusCodeToString(code)}});
  Observe(series_->call_times, {{"method", method}}, time);
}

void Metrics::CountEvent(const v1::Event& event) {
  Add(series_->events, {{"kind", Label(v1::Event::Kind_Name(event.kind()))}});
  const v1::Connection& connection = event.connection();
  switch (event.kind()) {
    case v1::Event::STEP_ENDED:
      return Add(series_->steps, {{"kind", Label(v1::Step::Kind_Name(event.step().kind()))},
                                  {"state", Label(v1::Step::State_Name(event.step().state()))}});
    case v1::Event::CONNECTION_OPENED:
      return Add(series_->connections, {}, 1 + connection.repeats());
    case v1::Event::REQUEST_ENDED: {
      const uint32_t status = connection.request().status();
      return Add(series_->requests, {{"status", status == 0 ? "none" : Cat(status / 100, "xx")}});
    }
    case v1::Event::NETWORK_REFUSED:
      Add(series_->refusals,
          {{"reason", Label(v1::Connection::Refusal_Name(connection.refusal()))}},
          1 + connection.repeats());
      [[fallthrough]];  // One that was cut has carried bytes.
    case v1::Event::CONNECTION_CLOSED:
      Add(series_->egress_bytes, {{"direction", "sent"}}, connection.sent_bytes());
      return Add(series_->egress_bytes, {{"direction", "received"}}, connection.received_bytes());
    case v1::Event::APPROVAL_ENDED:
      return Add(series_->approvals,
                 {{"kind", Label(v1::Approval::Kind_Name(event.approval().kind()))},
                  {"state", Label(v1::Approval::State_Name(event.approval().state()))}});
    default:
      return;
  }
}

void Metrics::CountSnapshot(const v1::SnapshotCost& cost) {
  Observe(series_->snapshot_times, {{"phase", "sync"}}, FromProto(cost.sync_time()));
  Observe(series_->snapshot_times, {{"phase", "freeze"}}, FromProto(cost.freeze_time()));
  Observe(series_->snapshot_times, {{"phase", "pause"}}, FromProto(cost.pause_time()));
  Observe(series_->snapshot_times, {{"phase", "durable"}}, FromProto(cost.durable_time()));
  Add(series_->snapshot_bytes, {}, cost.added_bytes());
  Add(series_->snapshot_pages, {{"volume", "memory"}}, cost.changed_memory_pages());
  Add(series_->snapshot_pages, {{"volume", "disk"}}, cost.changed_disk_pages());
}

std::shared_ptr<prometheus::Collectable> Metrics::collectable() const { return series_->registry; }

}  // namespace snapvm::server
