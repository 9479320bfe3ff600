// What a bundle's reader says once the bundle has taken it over.

#include "tests/support/bundle_reports.h"

#include "tests/fuzz/bundles.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::bundle_reports_target {
namespace {

const std::string& Bundle() {
  static const std::string bundle = SignedBundle(SampleBundleParts().at(0));
  return bundle;
}

// Its parts are a message and a payload in turn.
bool Run(std::string_view input) {
  static const v1::Verification truth =
      audit::Receive(Bundle(), {}, audit::ReportsOn(Bundle(), {})).value();
  const std::vector<std::string> parts = Parts(input);
  audit::Reports reports;
  for (size_t i = 0; i + 1 < parts.size(); i += 2) {
    if (!reports.emplace_back().message.ParseFromString(parts[i])) return false;
    reports.back().payload = parts[i + 1];
  }
  const StatusOr<v1::Verification> result = audit::Receive(Bundle(), {}, reports);
  if (!result.ok()) {
    SNAPVM_CHECK(IsPrintable(ToStd(result.status().message())));
    SNAPVM_CHECK(ReasonOf(result.status()) != v1::STORE_DAMAGED);
    return false;
  }
  SNAPVM_CHECK(result->bundle().key() == truth.bundle().key() &&
               result->bundle().head() == truth.bundle().head());
  return true;
}

Inputs Seeds() {
  std::vector<std::string> parts;
  for (const audit::ReceivedReport& report : audit::ReportsOn(Bundle(), {})) {
    parts.insert(parts.end(), {report.message.SerializeAsString(), report.payload});
  }
  return {Join(parts)};
}

const bool kRegistered = Register({"bundle_reports", Run, Seeds, 16 * kKiB});

}  // namespace
}  // namespace snapvm::fuzz::bundle_reports_target
