#include "server/net/egress_deps.h"

#include <set>

#include "base/text.h"
#include "proto/times.h"

namespace snapvm::server::egress {
namespace {

constexpr size_t kMaxHostBytes = 256;
constexpr size_t kMaxDetailBytes = 512;

class ClosedWarden final : public Warden {
 public:
  Ruling JudgeLookup(const std::string&) const override { return NoNetwork(); }
  Ruling Judge(const Destination&) const override { return NoNetwork(); }
  Ruling JudgeAddress(const Destination&, const std::string&) const override { return NoNetwork(); }
  Lease Ask(const Destination&, std::function<void(Ruling)> decided) override {
    decided(NoNetwork());
    return {};
  }
  Lease Watch(std::function<void()>) override { return {}; }
};

}  // namespace

v1::Connection Outside::Attempt(v1::Connection::Protocol protocol, const std::string& host,
                                uint16_t port) const {
  v1::Connection connection;
  connection.set_protocol(protocol);
  connection.set_host(Printable(host, kMaxHostBytes));
  connection.set_port(port);
  *connection.mutable_start_time() = TimestampNow();
  std::set<uint64_t> steps;
  for (const uint64_t step : ledger->open_steps()) steps.insert(step);
  if (command_steps) {
    for (const uint64_t step : command_steps()) steps.insert(step);
  }
  connection.mutable_steps()->Add(steps.begin(), steps.end());
  return connection;
}

void Outside::Refuse(v1::Connection::Protocol protocol, const std::string& host, uint16_t port,
                     const Ruling& ruling) const {
  v1::Connection connection = Attempt(protocol, host, port);
  NoteRuling(ruling, connection);
  ledger->Refused(connection);
}

Ruling NoNetwork() { return Refusal(v1::Connection::DENIED, "a throw-away copy has no network"); }

Outside NoOutside(std::shared_ptr<Ledger> ledger) {
  return {std::make_shared<Egress>(EgressOptions(), nullptr), std::make_shared<ClosedWarden>(),
          std::move(ledger)};
}

Ruling Refusal(v1::Connection::Refusal refusal, std::string detail) {
  return {.action = v1::ACTION_DENY, .refusal = refusal, .detail = std::move(detail)};
}

void NoteRuling(const Ruling& ruling, v1::Connection& connection) {
  if (!ruling.rule.empty()) connection.set_rule(ruling.rule);
  if (!ruling.approval_id.empty()) connection.set_approval_id(ruling.approval_id);
  if (!ruling.tools.empty()) {
    connection.mutable_tools()->Assign(ruling.tools.begin(), ruling.tools.end());
  }
  if (ruling.action != v1::ACTION_DENY) return;
  connection.set_refusal(ruling.refusal);
  connection.set_detail(Printable(ruling.detail, kMaxDetailBytes));
}

}  // namespace snapvm::server::egress
