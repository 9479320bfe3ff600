#include "server/net/egress_deps.h"

#include <set>

#include "base/text.h"
#include "proto/times.h"

namespace snapvm::server::net {
namespace {

constexpr size_t kMaxHostBytes = 256;
constexpr size_t kMaxDetailBytes = 512;

class DenyAllPolicy final : public ConnectionPolicy {
 public:
  NetworkVerdict JudgeLookup(const std::string&) const override { return NoNetwork(); }
  NetworkVerdict Judge(const Destination&) const override { return NoNetwork(); }
  NetworkVerdict JudgeAddress(const Destination&, const std::string&) const override {
    return NoNetwork();
  }
  Lease Ask(const Destination&, std::function<void(NetworkVerdict)> decided) override {
    decided(NoNetwork());
    return {};
  }
  Lease Watch(std::function<void()>) override { return {}; }
};

}  // namespace

v1::Connection EgressDeps::Attempt(v1::Connection::Protocol protocol, const std::string& host,
                                   uint16_t port) const {
  v1::Connection connection;
  connection.set_protocol(protocol);
  connection.set_host(Printable(host, kMaxHostBytes));
  connection.set_port(port);
  *connection.mutable_start_time() = TimestampNow();
  std::set<uint64_t> steps;
  for (const uint64_t step : log->open_steps()) steps.insert(step);
  if (command_steps) {
    for (const uint64_t step : command_steps()) steps.insert(step);
  }
  connection.mutable_steps()->Add(steps.begin(), steps.end());
  return connection;
}

void EgressDeps::Refuse(v1::Connection::Protocol protocol, const std::string& host, uint16_t port,
                        const NetworkVerdict& verdict) const {
  v1::Connection connection = Attempt(protocol, host, port);
  NoteVerdict(verdict, connection);
  log->Refused(connection);
}

NetworkVerdict NoNetwork() {
  return Refusal(v1::Connection::DENIED, "a throw-away copy has no network");
}

EgressDeps DenyAllEgress(std::shared_ptr<ConnectionLog> log) {
  return {std::make_shared<Egress>(EgressOptions(), nullptr), std::make_shared<DenyAllPolicy>(),
          std::move(log)};
}

NetworkVerdict Refusal(v1::Connection::Refusal refusal, std::string detail) {
  return {.action = v1::ACTION_DENY, .refusal = refusal, .detail = std::move(detail)};
}

void NoteVerdict(const NetworkVerdict& verdict, v1::Connection& connection) {
  if (!verdict.rule.empty()) connection.set_rule(verdict.rule);
  if (!verdict.approval_id.empty()) connection.set_approval_id(verdict.approval_id);
  if (!verdict.tools.empty()) {
    connection.mutable_tools()->Assign(verdict.tools.begin(), verdict.tools.end());
  }
  if (verdict.action != v1::ACTION_DENY) return;
  connection.set_refusal(verdict.refusal);
  connection.set_detail(Printable(verdict.detail, kMaxDetailBytes));
}

}  // namespace snapvm::server::net
