#include "server/api/create.h"

#include <algorithm>

#include "server/access/ceiling.h"
#include "server/access/thinning.h"
#include "server/images/images.h"
#include "server/machine/launcher.h"
#include "server/records/names.h"
#include "server/session/policy.h"
#include "server/session/refs.h"
#include "server/sharing/background.h"

namespace snapvm::server {
namespace {

constexpr size_t kSuffixDigits = 6;

struct ClaimedNames {
  std::vector<std::string> names;
  std::vector<Lease> leases;

  Status Add(Context& context, const std::string& name) {
    ASSIGN_OR_RETURN(Lease lease, ClaimName(context, "session", name));
    names.push_back(name);
    leases.push_back(std::move(lease));
    return OkStatus();
  }

  // After `stem`, less any ending that was made up for it in turn.
  Status AddMadeUp(Context& context, std::string stem) {
    const size_t dash = stem.find_last_not_of("0123456789abcdef");
    if (dash != std::string::npos && stem[dash] == '-' && stem.size() - dash - 1 == kSuffixDigits) {
      stem.resize(dash);
    }
    stem.resize(std::min(stem.size(), kMaxNameBytes - kSuffixDigits - 1));
    Status status;
    do {
      status = Add(context, Cat(stem, "-", Hex(RandomBytes(kSuffixDigits / 2))));
    } while (ReasonOf(status) == v1::NAME_IN_USE);
    return status;
  }
};

StatusOr<std::vector<v1::Session>> DescribeEarlier(Sessions& sessions, const Request& request) {
  std::vector<v1::Session> made;
  for (const std::string& id : request.earlier()->session_ids()) {
    ASSIGN_OR_RETURN(made.emplace_back(), sessions.Describe(id));
  }
  return made;
}

// What the parent may do now, whichever of its snapshots the fork starts from.
StatusOr<v1::Policy> PolicyOfFork(Context& context, const Caller& caller, const ResolvedRef& source,
                                  const v1::ForkSessionRequest& fork) {
  v1::Policy inherited;
  if (source.session != nullptr) {
    ASSIGN_OR_RETURN(inherited, source.session->policy().Get());
  }
  // An agent forks only its own sessions, whose policies are under its ceiling.
  if (!fork.has_policy()) return inherited;
  return PermittedPolicy(context, caller, caller.name(), fork.policy(), &inherited);
}

Session::Edit GivePolicy(const Caller& caller, const v1::Policy& policy) {
  return [&](SessionChange& change) {
    RecordPolicy(change, caller, policy);
    return OkStatus();
  };
}

}  // namespace

StatusOr<v1::Session> CreateSession(Sessions& sessions, const v1::CreateSessionRequest& create,
                                    const Request& request) {
  if (request.earlier()) return sessions.Describe(request.earlier()->session_ids(0));
  Context& context = sessions.context();
  RETURN_IF_ERROR(CheckLabels(create.labels()));
  const Caller& caller = request.caller();
  RETURN_IF_ERROR(CheckMayThin(context, caller.tenant(), create.settings()));
  ASSIGN_OR_RETURN(const auto settings, ResolvePushSetting(context, caller, create.settings()));
  ASSIGN_OR_RETURN(const v1::Policy policy,
                   PermittedPolicy(context, caller, caller.name(), create.policy(), nullptr));
  ASSIGN_OR_RETURN(const PinnedImage pinned, PinImage(context, create.image()));
  const records::Image& image = pinned.record;
  RETURN_IF_ERROR(CheckMayStart(caller, image.info()));
  ASSIGN_OR_RETURN(const v1::Machine machine, ResolveMachine(create.machine(), image.info()));
  ASSIGN_OR_RETURN(const Lease quota, context.quotas.Reserve(caller, ShareOf(machine)));
  v1::Session model;
  model.set_image(create.image());
  *model.mutable_labels() = create.labels();
  ASSIGN_OR_RETURN(*model.mutable_settings(), ApplySettings(DefaultSettings(), settings));
  ClaimedNames claimed;
  RETURN_IF_ERROR(create.name().empty() ? claimed.AddMadeUp(context, create.image())
                                        : claimed.Add(context, create.name()));

  ASSIGN_OR_RETURN(const PinnedSnapshot booted, BootedSnapshot(context, image, machine));
  const StepIntent intent{v1::Step::CREATE, Cat("from image ", create.image()), create.labels(),
                          request};
  ASSIGN_OR_RETURN(
      const std::vector<v1::Session> made,
      sessions.Start({booted, claimed.names, model, intent, GivePolicy(caller, policy)}));
  // Only now would a count find the boot, so an earlier charge could be wiped out.
  if (Between(request.arrival(), booted.info().create_time()) > Duration::zero()) {
    context.stored_bytes.Charge(caller.tenant(), booted.info().cost().added_bytes());
  }
  return made[0];
}

StatusOr<std::vector<v1::Session>> ForkSession(Sessions& sessions,
                                               const v1::ForkSessionRequest& fork,
                                               const Request& request) {
  if (request.earlier()) return DescribeEarlier(sessions, request);
  Context& context = sessions.context();
  const uint32_t count = std::max(fork.count(), 1U);
  if (count > kMaxForks) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat(count, " forks are more than the limit of ", kMaxForks, " in one call"));
  }
  // The answer must fit into one message.
  RETURN_IF_ERROR(CheckLabels(fork.labels()));
  RETURN_IF_ERROR(CheckMayThin(context, request.caller().tenant(), fork.settings()));
  ASSIGN_OR_RETURN(auto settings, ResolvePushSetting(context, request.caller(), fork.settings()));
  RETURN_IF_ERROR(
      CheckSize("the request, repeated for each fork,", count * fork.ByteSizeLong(), 2 * kMiB));

  // All that can be refused is, before a running session is made to take a snapshot.
  ASSIGN_OR_RETURN(ResolvedRef source,
                   ResolveRef(sessions, request.caller(), fork.ref(), Moment::kLatest));
  RETURN_IF_ERROR(PolicyOfFork(context, request.caller(), source, fork).status());
  const v1::Session parent = source.session ? source.session->Describe() : v1::Session();
  RETURN_IF_ERROR(CheckNotPausedAgainst(request.caller(), parent));
  // A stranger's bundle must not choose what this daemon sends away.
  if (parent.state() == v1::Session::IMPORTED && !settings.has_push_to()) settings.set_push_to("");
  v1::Session model;
  model.set_image(source.snapshot.info().image());
  *model.mutable_labels() = fork.labels();
  ASSIGN_OR_RETURN(*model.mutable_settings(),
                   ApplySettings(source.session ? parent.settings() : DefaultSettings(), settings));
  ClaimedNames claimed;
  for (uint32_t i = 1; i <= count; ++i) {
    RETURN_IF_ERROR(
        fork.name().empty()
            ? claimed.AddMadeUp(context, source.session ? parent.name() : model.image())
            : claimed.Add(context, count == 1 ? fork.name() : Cat(fork.name(), "-", i)));
  }
  // The quota comes first, since others may be paused to make room.
  const v1::Machine machine = source.snapshot.info().machine();
  RETURN_IF_ERROR(context.quotas.Reserve(request.caller(), ShareOf(machine, count)).status());
  RETURN_IF_ERROR(
      ReserveGuests(context, request.caller().tenant(), source.snapshot.record, count).status());

  ASSIGN_OR_RETURN(source, ResolveRef(sessions, request.caller(), fork.ref(), Moment::kPresent));
  ASSIGN_OR_RETURN(
      const Lease quota,
      context.quotas.Reserve(request.caller(), ShareOf(source.snapshot.info().machine(), count)));
  if (source.session != nullptr) {
    RETURN_IF_ERROR(CheckNotPausedAgainst(request.caller(), source.session->Describe()));
    model.mutable_origin()->set_session_id(source.session->id());
    model.mutable_origin()->set_session_name(source.session->name());
    model.mutable_origin()->set_step(source.step);
  }
  const StepIntent intent{v1::Step::FORK, Cat("from ", fork.ref()), fork.labels(), request};
  ASSIGN_OR_RETURN(const v1::Policy policy, PolicyOfFork(context, request.caller(), source, fork));
  return sessions.Start(
      {source.snapshot, claimed.names, model, intent, GivePolicy(request.caller(), policy)});
}

}  // namespace snapvm::server
