// SessionPolicy: the rules on what callers of the API run and write.

#include <algorithm>
#include <future>
#include <optional>

#include "absl/strings/str_join.h"
#include "policy/policy.h"
#include "server/access/methods.h"
#include "server/core/lease.h"
#include "server/core/validation.h"
#include "server/proxy/secret.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/session/approvals.h"
#include "server/session/policy.h"
#include "server/session/policy_state.h"

namespace snapvm::server {
namespace {

constexpr int kMaxVariablesShown = 32;

void AddDetail(v1::Approval& approval, std::string_view what, std::string_view value) {
  if (!value.empty()) approval.add_details(Cat(what, ": ", Summarise(value)));
}

std::string_view Verb(v1::Step::Kind kind) {
  switch (kind) {
    case v1::Step::MAKE_DIRECTORY:
      return "mkdir";
    case v1::Step::MOVE_FILE:
      return "move";
    case v1::Step::REMOVE_FILE:
      return "remove";
    case v1::Step::COPY_IN:
      return "copy into";
    case v1::Step::RESTORE_FILES:
      return "restore";
    default:
      return "write";
  }
}

}  // namespace

StatusOr<SessionPolicy::CommandGrants> SessionPolicy::GrantsFor(const std::string& tool) const {
  ASSIGN_OR_RETURN(const auto state, LoadState());
  CommandGrants grants{.authority = state->rules->inspects()};
  for (const std::string& name : state->rules->secrets()) {
    if (!state->rules->GrantsSecret(name, {tool})) continue;
    grants.environment.push_back(Cat(name, "=", PlaceholderOf(name)));
  }
  return grants;
}

Status SessionPolicy::AdmitCommand(const Request& request, const v1::ExecRequest& exec,
                                   const std::string& line, const vmm::Cancelled& cancelled) {
  // A copy runs again what was run for a tool, and has no network to grant.
  if (record_.Describe().throw_away()) return OkStatus();
  const v1::CommandSpec& spec = exec.spec();
  ApprovalRequest question{
      .key = ApprovalKey(v1::Approval::COMMAND,
                         Cat(exec.tool().size(), ":", exec.tool(), spec.SerializeAsString()))};
  v1::Approval& approval = question.approval;
  approval.set_kind(v1::Approval::COMMAND);
  approval.set_subject(Printable(line));
  if (approval.subject().ends_with("...")) AddDetail(approval, "note", "there may be more to it");
  AddDetail(approval, "tool", exec.tool());
  AddDetail(approval, "user", spec.user());
  AddDetail(approval, "folder", spec.directory());
  AddDetail(approval, "shell", spec.shell());
  if (spec.open_input() || spec.has_terminal()) AddDetail(approval, "input", "open to the caller");
  auto variables = spec.environment();
  variables.MergeFrom(spec.session_environment());
  for (int i = 0; i < std::min(variables.size(), kMaxVariablesShown); ++i) {
    AddDetail(approval, i < spec.environment_size() ? "variable" : "session variable",
              variables[i]);
  }
  if (variables.size() > kMaxVariablesShown) {
    AddDetail(approval, "variables not shown", Cat(variables.size() - kMaxVariablesShown));
  }
  const auto judge = [argv = std::vector<std::string>(spec.argv().begin(), spec.argv().end()),
                      tool = exec.tool()](const State& state) {
    return state.rules->JudgeCommand(argv, tool);
  };
  return Admit(request, std::move(question), judge, cancelled);
}

Status SessionPolicy::AdmitWrite(const Request& request, v1::Step::Kind kind,
                                 const std::vector<v1::GuestPath>& paths,
                                 const vmm::Cancelled& cancelled) {
  if (request.earlier()) return OkStatus();
  ApprovalRequest question;
  std::string identity = Cat(kind);
  std::vector<std::string> names;
  for (const v1::GuestPath& path : paths) {
    identity += path.path() + '\0' + path.user() + '\0';
    names.push_back(path.path());
  }
  question.key = ApprovalKey(v1::Approval::WRITE, identity);
  question.approval.set_kind(v1::Approval::WRITE);
  question.approval.set_subject(
      Printable(Cat(Verb(kind), " ", absl::StrJoin(names, " to ")), 3 * kMaxPathBytes));
  if (!paths.empty()) AddDetail(question.approval, "user", paths[0].user());

  const bool whole_tree = kind != v1::Step::WRITE_FILE && kind != v1::Step::MAKE_DIRECTORY;
  const auto judge = [names, whole_tree, kind](const State& state) {
    policy::Verdict strictest{v1::ACTION_ALLOW};
    for (const std::string& name : names) {
      policy::Verdict verdict = state.rules->JudgeWrite(name, whole_tree);
      if (policy::Strictness(verdict.action) > policy::Strictness(strictest.action)) {
        strictest = std::move(verdict);
      }
    }
    if (kind == v1::Step::COPY_IN && strictest.action == v1::ACTION_DENY &&
        state.rules->JudgeWrite(names[0], /*whole_tree=*/false).action != v1::ACTION_DENY) {
      strictest.detail = "a copy may change all in its destination, so give the copy's own path";
    }
    return strictest;
  };
  return Admit(request, std::move(question), judge, cancelled);
}

Status SessionPolicy::Admit(const Request& request, ApprovalRequest question,
                            const std::function<policy::Verdict(const State&)>& judge,
                            const vmm::Cancelled& cancelled) {
  const std::string key = question.key;
  const std::string subject = Quoted(question.approval.subject());
  const auto needs_answer = [key](const policy::Verdict& verdict, const State& state) {
    return verdict.action == v1::ACTION_ASK && state.DecisionOn(key) == nullptr;
  };
  ASSIGN_OR_RETURN(std::shared_ptr<const State> state, LoadState());
  policy::Verdict verdict = judge(*state);
  std::optional<v1::Approval> answer;
  if (needs_answer(verdict, *state)) {
    question.approval.set_rule(verdict.rule);
    question.approval.set_requester(request.caller().name());
    question.timeout = policy::AskTimeout(state->rules->policy());
    // A long command line takes time to judge, so that is done again only after a change.
    question.is_open = [this, judge, needs_answer, judged = state]() mutable {
      const auto present = CurrentView().state;
      return std::exchange(judged, present) == present || needs_answer(judge(*present), *present);
    };
    question.record = [this, key](const v1::Approval& approval) {
      return RecordApproval(key, approval);
    };
    ASSIGN_OR_RETURN(answer, AwaitAnswer(std::move(question), cancelled));
    state = CurrentView().state;
    verdict = judge(*state);
  }

  const bool asked = answer.has_value();
  const bool decided = asked && !answer->decider().empty();
  if (const v1::Approval* standing = state->DecisionOn(key); standing != nullptr && !decided) {
    answer = *standing;
  }
  Status refusal;
  if (verdict.action == v1::ACTION_DENY) {
    const std::string rule = verdict.rule.empty() ? ""
                                                  : Cat("its rule is ", Quoted(verdict.rule),
                                                        verdict.detail.empty() ? "" : "; ");
    refusal = Error(v1::POLICY_DENIED, Cat("the policy of session ", Quoted(record_.name()),
                                           " refuses ", subject, ": ", rule, verdict.detail));
  } else if ((verdict.action == v1::ACTION_ASK || decided) &&
             answer->state() != v1::Approval::APPROVED) {
    refusal =
        Error(v1::APPROVAL_REFUSED, Cat(subject, " needs approval, and ", ExplainRefusal(*answer)));
    if (asked) return refusal;  // The end of its request is on record.
  }
  if (refusal.ok()) return OkStatus();
  RETURN_IF_ERROR(record_.Commit([&](SessionChange& change) {
    v1::Event event;
    event.set_caller(request.caller().name());
    change.AddEvent(v1::Event::CALL_REFUSED, ToStd(refusal.message()), std::move(event));
    return OkStatus();
  }));
  return refusal;
}

StatusOr<v1::Approval> SessionPolicy::AwaitAnswer(ApprovalRequest question,
                                                  const vmm::Cancelled& cancelled) {
  std::promise<v1::Approval> promise;
  std::future<v1::Approval> answer = promise.get_future();
  ASSIGN_OR_RETURN(const Lease waiting,
                   approvals_.Ask(record_.Retain(), std::move(question),
                                  [&](const v1::Approval& ended) { promise.set_value(ended); }));
  while (answer.wait_for(vmm::kCancelCheckInterval) != std::future_status::ready) {
    if (cancelled && cancelled()) return vmm::CallerGone();
  }
  // The caller's retry asks the next daemon.
  RETURN_IF_ERROR(shutdown_.Check());
  return answer.get();
}

}  // namespace snapvm::server
