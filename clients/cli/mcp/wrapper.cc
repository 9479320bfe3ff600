#include "clients/cli/mcp/wrapper.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "clients/cli/mcp/advice.h"
#include "clients/cli/mcp/grants.h"
#include "clients/cli/mcp/guest_server.h"
#include "clients/cli/mcp/sandbox.h"
#include "clients/cli/output.h"
#include "policy/mcp.h"
#include "snapvm/policy.h"

namespace snapvm::cli::mcp {
namespace {

constexpr size_t kMaxManifestRemarks = 32;

struct Passed {
  const char* method;
  const char* capability;
};

// What a client may ask of the server besides its tools.
constexpr std::array<Passed, 6> kPassed = {{{"prompts/list", "prompts"},
                                            {"prompts/get", "prompts"},
                                            {"resources/list", "resources"},
                                            {"resources/templates/list", "resources"},
                                            {"resources/read", "resources"},
                                            {"completion/complete", "completions"}}};

// Without the options that promise notifications, which are not passed on.
Json DescriptionFrom(const Json& greeting) {
  const Json& info = Member(greeting, "serverInfo");
  const std::string name = TextMember(info, "name");
  Json description = {{"serverInfo",
                       {{"name", name.empty() ? "snapvm" : Printable(name, 256)},
                        {"version", Printable(TextMember(info, "version"), 256)}}},
                      {"capabilities", {{"tools", Json::object()}}}};
  for (const Passed& passed : kPassed) {
    if (!Member(greeting, "capabilities").contains(passed.capability)) continue;
    description["capabilities"][passed.capability] = Json::object();
  }
  if (const Json& instructions = Member(greeting, "instructions"); instructions.is_string()) {
    description["instructions"] = instructions;
  }
  return description;
}

// Less the ways in which an answer can itself ask a client for input or for its model, or send its
// user to a web page.
Json WithoutClientRequests(Json outcome) {
  if (outcome.contains("error")) {
    const auto code = outcome["error"]["code"].get<int64_t>();
    const bool steers = (code >= -32099 && code <= -32020) || code != static_cast<int>(code);
    return Failure(steers ? kInternalError : static_cast<int>(code),
                   TextMember(outcome["error"], "message"));
  }
  Json& result = outcome["result"];
  if (result.contains("resultType") && result["resultType"] != "complete") {
    return Failure(kInternalError, "the server wants more of the client, which it cannot reach");
  }
  for (const char* key : {"resultType", "inputRequests", "requestState", "task"}) result.erase(key);
  return outcome;
}

class Wrapper final : public Service {
 public:
  Wrapper(const Client& client, const GuestServer::Options& options)
      : policies_(client),
        session_id_(options.session_id),
        surroundings_(options.defaults),
        server_(client, options) {}

  Status Open(bool trust_manifest, const std::stop_token& cancelled) {
    ASSIGN_OR_RETURN(GuestServer::Manifest manifest, server_.Start(cancelled));
    description_ = DescriptionFrom(manifest.greeting);
    listing_["tools"] = std::move(manifest.tools);
    const StatusOr<policy::DerivedPolicy> derived = policy::PolicyFromMcp(Serialised(listing_));
    RETURN_IF_ERROR(Annotate(derived.status(), "the server's manifest"));
    for (size_t i = 0; i < std::min(derived->remarks.size(), kMaxManifestRemarks); ++i) {
      PrintNotice(derived->remarks[i]);
    }
    return Grant(derived->policy, trust_manifest);
  }

  Json Describe() const override { return description_; }

  Json Handle(const std::string& method, const Json& params,
              const std::stop_token& cancelled) override {
    // As it was when the policy was derived, whatever the server would say now.
    if (method == "tools/list") return Success(listing_);
    if (method == "tools/call") return CallTool(params, cancelled);
    const auto* passed = std::ranges::find(kPassed, method, &Passed::method);
    if (passed == kPassed.end() ||
        !Member(description_, "capabilities").contains(passed->capability)) {
      return UnknownMethod(method);
    }
    Json own = params;
    own.erase("_meta");
    StatusOr<GuestServer::Answer> answer = Ask(method, std::move(own), "", cancelled);
    if (!answer.ok()) return Failure(kInternalError, Advise(answer.status()));
    return WithoutClientRequests(std::move(answer->outcome));
  }

  void Close() override {
    const CancellableMutex::Lock lock = server_mutex_.Acquire(After(kCloseWait), {});
    const Status stopped = lock ? server_.Stop() : absl::AbortedError("a call has not ended");
    if (!stopped.ok()) PrintNotice(Cat("the server may still be running: ", stopped.message()));
  }

 private:
  static constexpr std::chrono::seconds kCloseWait{15};

  Status Grant(const v1::Policy& derived, bool trust_manifest) {
    ASSIGN_OR_RETURN(const v1::GetPolicyResponse present, policies_.GetPolicy(session_id_));
    GrantPlan plan = PlanGrants(present.policy(), derived, trust_manifest);
    for (const auto& [tool, cause] : plan.withheld) {
      PrintNotice(Cat("tool ", tool, " is withheld: ", cause,
                      "; declare it in the session's policy, or give --trust-manifest"));
    }
    withheld_ = std::move(plan.withheld);
    if (plan.additions.tools().empty()) return OkStatus();
    v1::SetPolicyRequest request;
    request.set_session(session_id_);
    surroundings_.Label(request);
    *request.mutable_additions() = plan.additions;
    const Status added = policies_.SetPolicy(request).status();
    if (ReasonOf(added) != v1::POLICY_TOO_WIDE) return added;
    PrintNotice(Cat("the tools that the policy does not declare are withheld: ", added.message()));
    for (const v1::ToolGrant& tool : plan.additions.tools()) {
      withheld_[tool.name()] = "snapctl's caller may not add it to the session's policy";
    }
    return OkStatus();
  }

  Json CallTool(const Json& params, const std::stop_token& cancelled) {
    const std::string name = TextMember(params, "name");
    const auto is_it = [&](const Json& tool) { return Member(tool, "name") == name; };
    const Json& tools = Member(listing_, "tools");
    if (std::none_of(tools.begin(), tools.end(), is_it)) return UnknownTool(name);
    const Json& arguments = Member(params, "arguments");
    const Json own = {{"name", name},
                      {"arguments", arguments.is_null() ? Json::object() : arguments}};

    StatusOr<GuestServer::Answer> answer = Ask("tools/call", own, name, cancelled);
    if (!answer.ok()) {
      const auto withheld = withheld_.find(name);
      const bool refused = ReasonOf(answer.status()) == v1::POLICY_DENIED;
      const std::string why = refused && withheld != withheld_.end()
                                  ? Cat("The tool was withheld because ", withheld->second, ".\n")
                                  : "";
      return ToolOutcome(why + Advise(answer.status()), /*is_error=*/true);
    }
    Json outcome = WithoutClientRequests(std::move(answer->outcome));
    // To the server, a refusal looks like a fault of the network.
    std::string advice = AdviseOnBlocked(answer->step.network());
    if (answer->step.disk_unsynced()) advice += Cat("[", kUnsyncedWarning, "]\n");
    if (!advice.empty() && Member(Member(outcome, "result"), "content").is_array()) {
      outcome["result"]["content"].push_back({{"type", "text"}, {"text", advice}});
    }
    return outcome;
  }

  // One at a time, so that each has its own step and exactly its own grants.
  StatusOr<GuestServer::Answer> Ask(const std::string& method, Json params, const std::string& tool,
                                    const std::stop_token& cancelled) {
    const CancellableMutex::Lock lock = server_mutex_.Acquire(kNoDeadline, cancelled);
    if (!lock) return absl::CancelledError("cancelled");
    return server_.Ask(method, std::move(params), tool, cancelled);
  }

  const PolicyClient policies_;
  const std::string session_id_;
  const CommandDefaults surroundings_;

  // Fixed by Open.
  Json description_;
  Json listing_;
  std::map<std::string, std::string> withheld_;

  CancellableMutex server_mutex_;
  GuestServer server_;
};

}  // namespace

StatusOr<std::shared_ptr<Service>> Wrap(const Client& client, WrapOptions options,
                                        const std::stop_token& cancelled) {
  ASSIGN_OR_RETURN(const v1::Session session, GetLiveSession(client, options.session));
  if (session.settings().snapshot_mode() != v1::SNAPSHOT_MODE_EVERY_STEP) {
    return absl::FailedPreconditionError(
        Cat("session ", Quoted(session.name()), " takes snapshots only on request, and each call ",
            "needs one; run: snapctl set ", session.name(), " --snapshots every-step"));
  }
  const auto wrapper = std::make_shared<Wrapper>(
      client, GuestServer::Options{session.id(), std::move(options.argv),
                                   std::move(options.defaults), options.timeout});
  const Status opened = wrapper->Open(options.trust_manifest, cancelled);
  if (opened.ok()) return wrapper;
  wrapper->Close();
  return opened;
}

}  // namespace snapvm::cli::mcp
