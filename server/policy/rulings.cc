// SessionPolicy: its answers to the guest's network.

#include "policy/policy.h"
#include "server/policy/approvals.h"
#include "server/policy/grants.h"
#include "server/session.h"

namespace snapvm::server {
namespace {

std::string SubjectOf(const Destination& destination) {
  return policy::HostAndPort(destination.host, destination.port);
}

std::string KeyOf(const Destination& destination) {
  return QuestionKey(v1::Approval::CONNECTION, SubjectOf(destination));
}

Ruling Refused(Ruling ruling, v1::Connection::Refusal refusal, std::string_view detail) {
  ruling.action = v1::ACTION_DENY;
  ruling.refusal = refusal;
  ruling.detail = Printable(detail);
  return ruling;
}

// `ruling` with the approver's answer, if it wants one.
Ruling Answered(Ruling ruling, const v1::Approval& answer) {
  if (ruling.action != v1::ACTION_ASK) return ruling;
  ruling.approval_id = answer.id();
  ruling.action = v1::ACTION_ALLOW;
  if (answer.state() == v1::Approval::APPROVED) return ruling;
  return Refused(std::move(ruling), v1::Connection::NOT_APPROVED, ExplainRefusal(answer));
}

}  // namespace

Ruling SessionPolicy::Moment::Rule(
    const std::function<policy::Verdict(const policy::Rulebook&)>& judge) const {
  Ruling ruling;
  ruling.tools.assign(running.upper_bound(""), running.end());
  if (!closed.empty()) return Refused(std::move(ruling), v1::Connection::DENIED, closed);
  policy::Verdict verdict = judge(*grants->rules);
  ruling.action = verdict.action;
  ruling.refusal = verdict.refusal;
  ruling.rule = std::move(verdict.rule);
  ruling.detail = std::move(verdict.detail);
  return ruling;
}

Ruling SessionPolicy::JudgeLookup(const std::string& name) const {
  const Moment now = Now();
  return now.Rule([&](const auto& rules) { return rules.JudgeLookup(name, now.running); });
}

Ruling SessionPolicy::Judge(const Destination& destination) const {
  const Moment now = Now();
  Ruling ruling = now.Rule([&](const auto& rules) {
    return rules.JudgeConnection(destination.host, destination.port, now.running);
  });
  if (ruling.action != v1::ACTION_ASK) return ruling;
  const v1::Approval* decision = now.grants->DecisionOn(KeyOf(destination));
  return decision != nullptr ? Answered(std::move(ruling), *decision) : ruling;
}

Ruling SessionPolicy::JudgeAddress(const Destination& destination,
                                   const std::string& address) const {
  const Moment now = Now();
  return now.Rule([&](const auto& rules) {
    return rules.JudgeAddress(destination.host, destination.port, address, now.running);
  });
}

Lease SessionPolicy::Ask(const Destination& destination, std::function<void(Ruling)> decided) {
  Ruling ruling = Judge(destination);
  const std::shared_ptr<Session> session = session_.weak_from_this().lock();
  if (session == nullptr) ruling = Ruling();
  if (ruling.action != v1::ACTION_ASK) {
    decided(std::move(ruling));
    return {};
  }
  Question question{.key = KeyOf(destination),
                    .timeout = policy::AskTimeout(Now().grants->rules->policy())};
  question.approval.set_kind(v1::Approval::CONNECTION);
  question.approval.set_subject(SubjectOf(destination));
  question.approval.set_rule(ruling.rule);
  for (const std::string& tool : ruling.tools) question.approval.add_details("tool: " + tool);
  question.is_open = [this, destination] { return Judge(destination).action == v1::ACTION_ASK; };
  question.record = [this, key = question.key](const v1::Approval& approval) {
    return RecordApproval(key, approval);
  };
  // The policy may have changed while the request waited, so it is asked again.
  const auto ended = [this, destination, decided](const v1::Approval& answer) {
    decided(Answered(Judge(destination), answer));
  };
  StatusOr<Lease> waiting = session_.context().approvals->Ask(session, std::move(question), ended);
  if (waiting.ok()) return *std::move(waiting);
  decided(
      Refused(std::move(ruling), v1::Connection::OVER_LIMIT, ToStd(waiting.status().message())));
  return {};
}

}  // namespace snapvm::server
