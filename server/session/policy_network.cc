// SessionPolicy: its answers to the guest's network.

#include "policy/policy.h"
#include "server/core/lease.h"
#include "server/net/connection_policy.h"
#include "server/net/own_addresses.h"
#include "server/proxy/request_policy.h"
#include "server/proxy/secret.h"
#include "server/session/approvals.h"
#include "server/session/policy.h"
#include "server/session/policy_state.h"
#include "server/session/record.h"

namespace snapvm::server {
namespace {

std::string SubjectOf(const Destination& destination) {
  return policy::HostAndPort(destination.host, destination.port);
}

std::string KeyOf(const Destination& destination) {
  return ApprovalKey(v1::Approval::CONNECTION, SubjectOf(destination));
}

// A decision for the session holds whatever the query and the body are.
std::string KeyOf(const GuestRequest& request) {
  return ApprovalKey(v1::Approval::REQUEST,
                     Cat(request.line.method, " ", request.Origin(), request.line.target.path));
}

NetworkVerdict Refused(NetworkVerdict verdict, v1::Connection::Refusal refusal,
                       std::string_view detail) {
  verdict.action = v1::ACTION_DENY;
  verdict.refusal = refusal;
  verdict.detail = Printable(detail);
  return verdict;
}

// `verdict` with the approver's answer, if it wants one.
NetworkVerdict Answered(NetworkVerdict verdict, const v1::Approval& answer) {
  if (verdict.action != v1::ACTION_ASK) return verdict;
  verdict.approval_id = answer.id();
  verdict.action = v1::ACTION_ALLOW;
  if (answer.state() == v1::Approval::APPROVED) return verdict;
  return Refused(std::move(verdict), v1::Connection::NOT_APPROVED, ExplainRefusal(answer));
}

}  // namespace

NetworkVerdict SessionPolicy::View::Rule(
    const std::function<policy::Verdict(const policy::Rulebook&)>& judge) const {
  NetworkVerdict verdict;
  verdict.tools.assign(running.upper_bound(""), running.end());
  if (!closed.empty()) return Refused(std::move(verdict), v1::Connection::DENIED, closed);
  policy::Verdict by_rules = judge(*state->rules);
  verdict.action = by_rules.action;
  verdict.refusal = by_rules.refusal;
  verdict.rule = std::move(by_rules.rule);
  verdict.detail = std::move(by_rules.detail);
  verdict.inspect = by_rules.inspect;
  return verdict;
}

NetworkVerdict SessionPolicy::JudgeLookup(const std::string& name) const {
  const View now = CurrentView();
  return now.Rule([&](const auto& rules) { return rules.JudgeLookup(name, now.running); });
}

NetworkVerdict SessionPolicy::Judge(const Destination& destination) const {
  const View now = CurrentView();
  NetworkVerdict verdict = now.Rule([&](const auto& rules) {
    return rules.JudgeConnection(destination.host, destination.port, now.running);
  });
  verdict = WithExclusiveSecrets(std::move(verdict), now, destination);
  if (verdict.action == v1::ACTION_DENY) return verdict;
  verdict.inspect = verdict.inspect || !ExclusiveSecretsFor(destination.host).empty();
  if (const auto& granted = now.state->rules->secrets(); !granted.empty()) {
    // Even while a tool runs that lacks the secret, since its answers might hold that.
    for (const auto& secret : vault_.For(destination)) {
      verdict.inspect = verdict.inspect || granted.contains(secret->info.name());
    }
  }
  if (!verdict.inspect) return WithStandingDecision(std::move(verdict), now, KeyOf(destination));
  // It ends in the daemon. Each request is judged, and asked about, before it goes further.
  verdict.action = v1::ACTION_ALLOW;
  verdict.rule.clear();
  return verdict;
}

NetworkVerdict SessionPolicy::WithExclusiveSecrets(NetworkVerdict verdict, const View& now,
                                                   const Destination& destination) const {
  if (verdict.action == v1::ACTION_DENY) return verdict;
  const auto on_this_port = [port = Cat(":", destination.port)](const std::string& place) {
    return place.ends_with(port);
  };
  for (const std::string& name : now.state->rules->policy().exclusive_secrets()) {
    const StatusOr<std::shared_ptr<const Secret>> secret = vault_.Find(name);
    if (!secret.ok()) {
      return Refused(std::move(verdict), v1::Connection::SECRET_WITHHELD,
                     Cat("the exclusive secret ", name, " is not set; see 'snapctl secret set'"));
    }
    if (policy::Range::Parse(destination.host) &&
        std::ranges::any_of((*secret)->info.hosts(), on_this_port)) {
      return Refused(std::move(verdict), v1::Connection::DENIED,
                     Cat("the exclusive secret ", name, " is for this port, so connect to a name, ",
                         "and not to ", SubjectOf(destination)));
    }
  }
  return verdict;
}

NetworkVerdict SessionPolicy::WithStandingDecision(NetworkVerdict verdict, const View& now,
                                                   const std::string& key) {
  if (verdict.action != v1::ACTION_ASK) return verdict;
  const v1::Approval* decision = now.state->DecisionOn(key);
  return decision != nullptr ? Answered(std::move(verdict), *decision) : verdict;
}

NetworkVerdict SessionPolicy::JudgeRequest(const GuestRequest& request) const {
  const View now = CurrentView();
  const Destination& to = request.destination;
  NetworkVerdict verdict = now.Rule([&](const auto& rules) {
    return rules.JudgeRequest(to.host, to.port, request.line, now.running);
  });
  return WithStandingDecision(WithExclusiveSecrets(std::move(verdict), now, to), now,
                              KeyOf(request));
}

std::vector<std::shared_ptr<const Secret>> SessionPolicy::ExclusiveSecretsFor(
    const std::string& host) const {
  const auto covers = [&](std::string_view place) {
    const std::string_view name = place.substr(0, place.rfind(':'));
    return name.starts_with('*') ? host.ends_with(name.substr(1)) : host == name;
  };
  std::vector<std::shared_ptr<const Secret>> found;
  const std::shared_ptr<const State> state = CurrentView().state;
  if (state == nullptr) return found;
  for (const std::string& name : state->rules->policy().exclusive_secrets()) {
    const StatusOr<std::shared_ptr<const Secret>> secret = vault_.Find(name);
    if (secret.ok() && std::ranges::any_of((*secret)->info.hosts(), covers))
      found.push_back(*secret);
  }
  return found;
}

bool SessionPolicy::BeginsTurn(const GuestRequest& request) const {
  const std::shared_ptr<const State> state = CurrentView().state;
  const Destination& to = request.destination;
  return state != nullptr && state->rules->BeginsTurn(to.host, to.port, request.line);
}

bool SessionPolicy::TakesMarksAt(const std::string& host) const {
  const std::shared_ptr<const State> state = CurrentView().state;
  return state != nullptr && state->rules->TakesMarksAt(host);
}

std::vector<SecretOffer> SessionPolicy::SecretsFor(const Destination& destination) const {
  const View now = CurrentView();
  std::vector<SecretOffer> offers;
  for (auto& secret : vault_.For(destination)) {
    const bool granted =
        now.closed.empty() && now.state->rules->GrantsSecret(secret->info.name(), now.running);
    offers.push_back({std::move(secret), granted});
  }
  return offers;
}

uint64_t SessionPolicy::AnswerLimit() const {
  const std::shared_ptr<const State> state = CurrentView().state;
  return state != nullptr ? state->rules->policy().record_answers_bytes() : 0;
}

NetworkVerdict SessionPolicy::JudgeAddress(const Destination& destination,
                                           const std::string& address) const {
  const StatusOr<std::set<policy::Range>> own = OwnAddresses();
  if (!own.ok()) {
    return {.action = v1::ACTION_DENY,
            .refusal = v1::Connection::OVER_LIMIT,
            .detail = Cat(own.status().message())};
  }
  const View now = CurrentView();
  return now.Rule([&](const auto& rules) {
    return rules.JudgeAddress(destination.host, destination.port, address, now.running, *own);
  });
}

Lease SessionPolicy::Ask(const Destination& destination,
                         std::function<void(NetworkVerdict)> decided) {
  ApprovalRequest question{.key = KeyOf(destination)};
  question.approval.set_kind(v1::Approval::CONNECTION);
  question.approval.set_subject(SubjectOf(destination));
  return AskForGuest(
      std::move(question), [this, destination] { return Judge(destination); }, decided);
}

Lease SessionPolicy::AskAboutRequest(const GuestRequest& request,
                                     const std::vector<std::string>& shown,
                                     std::function<void(NetworkVerdict)> decided) {
  ApprovalRequest question{.key = KeyOf(request)};
  question.approval.set_kind(v1::Approval::REQUEST);
  question.approval.set_subject(shown.at(0));
  question.approval.mutable_details()->Add(shown.begin() + 1, shown.end());
  return AskForGuest(
      std::move(question), [this, request] { return JudgeRequest(request); }, decided);
}

Lease SessionPolicy::AskForGuest(ApprovalRequest question,
                                 const std::function<NetworkVerdict()>& judge,
                                 const std::function<void(NetworkVerdict)>& decided) {
  NetworkVerdict verdict = judge();
  const std::shared_ptr<SessionRecord> session = record_.Retain();
  if (session == nullptr) verdict = NetworkVerdict();
  if (verdict.action != v1::ACTION_ASK) {
    decided(std::move(verdict));
    return {};
  }
  question.timeout = policy::AskTimeout(CurrentView().state->rules->policy());
  question.approval.set_rule(verdict.rule);
  for (const std::string& tool : verdict.tools) question.approval.add_details("tool: " + tool);
  question.is_open = [judge] { return judge().action == v1::ACTION_ASK; };
  question.record = [this, key = question.key](const v1::Approval& approval) {
    return RecordApproval(key, approval);
  };
  // The policy may have changed while the request waited, so it is asked again.
  const auto ended = [judge, decided](const v1::Approval& answer) {
    decided(Answered(judge(), answer));
  };
  StatusOr<Lease> waiting = approvals_.Ask(session, std::move(question), ended);
  if (waiting.ok()) return *std::move(waiting);
  decided(
      Refused(std::move(verdict), v1::Connection::OVER_LIMIT, ToStd(waiting.status().message())));
  return {};
}

}  // namespace snapvm::server
