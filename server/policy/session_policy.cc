#include "server/policy/session_policy.h"

namespace snapvm::server {

// UNWRITTEN
SessionPolicy::SessionPolicy(Session&) {}
SessionPolicy::~SessionPolicy() = default;
void SessionPolicy::Adopt(const std::shared_ptr<Guest>&) {}
Status SessionPolicy::AdmitWrite(const Request&, v1::Step::Kind, const std::vector<v1::GuestPath>&,
                                 const vmm::Cancelled&) {
  return OkStatus();
}
Ruling SessionPolicy::JudgeLookup(const std::string&) const { return {}; }
Ruling SessionPolicy::Judge(const Destination&) const { return {}; }
Ruling SessionPolicy::JudgeAddress(const Destination&, const std::string&) const { return {}; }
Lease SessionPolicy::Ask(const Destination&, std::function<void(Ruling)> decided) {
  decided({});
  return {};
}
Lease SessionPolicy::Watch(std::function<void()>) { return {}; }
void ErasePolicy(snapshot::Transaction&, const std::string&) {}

}  // namespace snapvm::server
