// SessionPolicy: its answers to the guest's network.

#include "policy/policy.h"
#include "server/access/vault.h"
#include "server/net/own_addresses.h"
#include "server/session/approvals.h"
#include "server/session/policy_state.h"
#include "server/session/session.h"

namespace snapvm::server {
namespace {

std::string SubjectOf(const Destination& destination) {
  return policy::HostAndPort(destination.host, destination.port);
}

std::string KeyOf(const Destination& destination) {
  return QuestionKey(v1::Approval::CONNECTION, SubjectOf(destination));
}

// A decision for the session holds whatever the query and the body are.
std::string KeyOf(const GuestRequest& request) {
  return QuestionKey(v1::Approval::REQUEST,
                     Cat(request.line.method, " ", request.Origin(), request.line.target.path));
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
  ruling.inspect = verdict.inspect;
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
  if (ruling.action == v1::ACTION_DENY) return ruling;
  if (const auto& granted = now.grants->rules->secrets(); !granted.empty()) {
    // Even while a tool runs that lacks the secret, since its answers might hold that.
    for (const auto& secret : session_.context().secrets->For(destination)) {
      ruling.inspect = ruling.inspect || granted.contains(secret->info.name());
    }
  }
  if (!ruling.inspect) return Settled(std::move(ruling), now, KeyOf(destination));
  // It ends in the daemon. Each request is judged, and asked about, before it goes further.
  ruling.action = v1::ACTION_ALLOW;
  ruling.rule.clear();
  return ruling;
}

Ruling SessionPolicy::Settled(Ruling ruling, const Moment& now, const std::string& key) {
  if (ruling.action != v1::ACTION_ASK) return ruling;
  const v1::Approval* decision = now.grants->DecisionOn(key);
  return decision != nullptr ? Answered(std::move(ruling), *decision) : ruling;
}

Ruling SessionPolicy::JudgeRequest(const GuestRequest& request) const {
  const Moment now = Now();
  const Destination& to = request.destination;
  return Settled(now.Rule([&](const auto& rules) {
    return rules.JudgeRequest(to.host, to.port, request.line, now.running);
  }),
                 now, KeyOf(request));
}

std::vector<SecretOffer> SessionPolicy::SecretsFor(const Destination& destination) const {
  const Moment now = Now();
  std::vector<SecretOffer> offers;
  for (auto& secret : session_.context().secrets->For(destination)) {
    const bool granted =
        now.closed.empty() && now.grants->rules->GrantsSecret(secret->info.name(), now.running);
    offers.push_back({std::move(secret), granted});
  }
  return offers;
}

uint64_t SessionPolicy::AnswerLimit() const {
  const std::shared_ptr<const Grants> grants = Now().grants;
  return grants != nullptr ? grants->rules->policy().record_answers_bytes() : 0;
}

Ruling SessionPolicy::JudgeAddress(const Destination& destination,
                                   const std::string& address) const {
  const StatusOr<std::set<policy::Range>> own = OwnAddresses();
  if (!own.ok()) {
    return {.action = v1::ACTION_DENY,
            .refusal = v1::Connection::OVER_LIMIT,
            .detail = Cat(own.status().message())};
  }
  const Moment now = Now();
  return now.Rule([&](const auto& rules) {
    return rules.JudgeAddress(destination.host, destination.port, address, now.running, *own);
  });
}

Lease SessionPolicy::Ask(const Destination& destination, std::function<void(Ruling)> decided) {
  Question question{.key = KeyOf(destination)};
  question.approval.set_kind(v1::Approval::CONNECTION);
  question.approval.set_subject(SubjectOf(destination));
  return AskForGuest(
      std::move(question), [this, destination] { return Judge(destination); }, decided);
}

Lease SessionPolicy::AskAboutRequest(const GuestRequest& request,
                                     const std::vector<std::string>& shown,
                                     std::function<void(Ruling)> decided) {
  Question question{.key = KeyOf(request)};
  question.approval.set_kind(v1::Approval::REQUEST);
  question.approval.set_subject(shown.at(0));
  question.approval.mutable_details()->Add(shown.begin() + 1, shown.end());
  return AskForGuest(
      std::move(question), [this, request] { return JudgeRequest(request); }, decided);
}

Lease SessionPolicy::AskForGuest(Question question, const std::function<Ruling()>& judge,
                                 const std::function<void(Ruling)>& decided) {
  Ruling ruling = judge();
  const std::shared_ptr<Session> session = session_.weak_from_this().lock();
  if (session == nullptr) ruling = Ruling();
  if (ruling.action != v1::ACTION_ASK) {
    decided(std::move(ruling));
    return {};
  }
  question.timeout = policy::AskTimeout(Now().grants->rules->policy());
  question.approval.set_rule(ruling.rule);
  for (const std::string& tool : ruling.tools) question.approval.add_details("tool: " + tool);
  question.is_open = [judge] { return judge().action == v1::ACTION_ASK; };
  question.record = [this, key = question.key](const v1::Approval& approval) {
    return RecordApproval(key, approval);
  };
  // The policy may have changed while the request waited, so it is asked again.
  const auto ended = [judge, decided](const v1::Approval& answer) {
    decided(Answered(judge(), answer));
  };
  StatusOr<Lease> waiting = session_.context().approvals->Ask(session, std::move(question), ended);
  if (waiting.ok()) return *std::move(waiting);
  decided(
      Refused(std::move(ruling), v1::Connection::OVER_LIMIT, ToStd(waiting.status().message())));
  return {};
}

}  // namespace snapvm::server
