#include "audit/finding.h"

#include "absl/strings/cord.h"
#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::audit {
namespace {

constexpr char kPayloadKey[] = "snapvm-finding";

}  // namespace

Status FindingError(v1::Finding::Kind kind, std::string_view message, const std::string& record_id,
                    uint64_t sequence) {
  v1::Finding finding;
  finding.set_kind(kind);
  finding.set_session_id(record_id);
  finding.set_sequence(sequence);
  finding.set_message(Printable(message));
  Status status = Error(v1::STORE_DAMAGED, finding.message());
  status.SetPayload(kPayloadKey, absl::Cord(finding.SerializeAsString()));
  return status;
}

std::optional<v1::Finding> FindingOf(const Status& status) {
  if (ReasonOf(status) != v1::STORE_DAMAGED) return std::nullopt;
  v1::Finding finding;
  const auto payload = status.GetPayload(kPayloadKey);
  if (!payload || !finding.ParseFromString(std::string(*payload))) {
    finding.set_kind(v1::Finding::DAMAGED);
    finding.set_message(Printable(ToStd(status.message())));
  }
  return finding;
}

}  // namespace snapvm::audit
