#include "server/daemon/exporter.h"

#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <map>

#include "absl/strings/ascii.h"
#include "base/log.h"
#include "base/process.h"
#include "server/core/caller.h"
#include "server/records/tables.h"

namespace snapvm::server {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

// A metric with one label, or with none if `label` is empty.
MetricFamily Measure(const char* name, const char* help, const std::string& label,
                     const std::map<std::string, uint64_t>& values,
                     MetricType type = MetricType::Gauge) {
  MetricFamily family{.name = Cat("snapvm_", name), .help = help, .type = type};
  for (const auto& [key, value] : values) {
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    if (!label.empty()) metric.label.push_back({label, key});
    metric.gauge.value = metric.counter.value = static_cast<double>(value);
  }
  return family;
}

// What is measured when it is asked for, and not counted as it happens.
class Gauges final : public prometheus::Collectable {
 public:
  Gauges(Database& db, SessionRegistry& sessions, const Approvals& approvals)
      : db_(db), sessions_(sessions), approvals_(approvals) {}

  std::vector<MetricFamily> Collect() const override {
    const storage::StoreStats store = db_.store().Stats();
    const uint64_t memory_bytes = store.memory_bytes + db_.volumes().cached_bytes();
    std::vector<MetricFamily> families = {
        Measure("build_info", "Always 1.", "version", {{std::string(Version()), 1}}),
        Measure("approvals_pending", "Requests that wait for an approver.", "",
                {{"", approvals_.List(Caller(), "").size()}}),
        Measure("store_pages", "Distinct pages in the store.", "", {{"", store.pages}}),
        Measure("store_page_bytes", "Those pages, compressed.", "", {{"", store.page_bytes}}),
        Measure("store_index_bytes", "Tree nodes and keys.", "", {{"", store.index_bytes}}),
        Measure("store_disk_bytes", "The size of the store's files.", "", {{"", store.disk_bytes}}),
        Measure("store_memory_bytes", "The store's caches and buffers.", "", {{"", memory_bytes}}),
        Measure("store_pages_read_total", "Pages read from the store.", "",
                {{"", store.pages_read}}, MetricType::Counter)};
    // A gap says more than a wrong number.
    if (const auto states = CountSessions(); states.ok()) {
      families.push_back(Measure("sessions", "Sessions that are not removed.", "state", *states));
    }
    return families;
  }

 private:
  StatusOr<std::map<std::string, uint64_t>> CountSessions() const {
    std::map<std::string, uint64_t> states = {
        {"running", 0}, {"paused", 0}, {"failed", 0}, {"imported", 0}};
    const auto count = [&](std::string_view, const records::Link& link) -> StatusOr<bool> {
      ASSIGN_OR_RETURN(const v1::Session session, sessions_.Describe(link.id()));
      if (session.state() == v1::Session::REMOVED) return true;
      ++states[absl::AsciiStrToLower(v1::Session::State_Name(session.state()))];
      return true;
    };
    for (const LinkTable table : {snapshot::kSessionNames, kImportedSessions}) {
      RETURN_IF_ERROR(db_.catalog().Scan(table, "", "", count));
    }
    return states;
  }

  Database& db_;
  SessionRegistry& sessions_;
  const Approvals& approvals_;
};

}  // namespace

StatusOr<Lease> ServeMetrics(const HostPort& address, const Metrics& metrics, Database& db,
                             SessionRegistry& sessions, const Approvals& approvals) {
  ASSIGN_OR_RETURN(std::vector<HostPort> numeric, LookUp(address));
  HostPort& bound = numeric.front();
  RETURN_IF_ERROR(CheckCanListen(bound));
  std::shared_ptr<prometheus::Exposer> exposer;
  try {
    exposer = std::make_shared<prometheus::Exposer>(std::vector<std::string>{
        "listening_ports", bound.ToString(), "num_threads", "4", "request_timeout_ms", "5000"});
  } catch (const std::exception& error) {
    return absl::UnavailableError(Cat("cannot listen on ", bound.ToString(), ": ", error.what()));
  }
  const auto gauges = std::make_shared<Gauges>(db, sessions, approvals);
  exposer->RegisterCollectable(gauges);
  exposer->RegisterCollectable(metrics.collectable());
  bound.port = exposer->GetListeningPorts().at(0);
  Log(LogLevel::kInfo, "metrics are at http://", bound.ToString(), "/metrics");
  return Lease([exposer, gauges]() mutable { exposer.reset(); });
}

}  // namespace snapvm::server
