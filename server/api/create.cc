#include "server/api/create.h"

#include <algorithm>

#include "server/access/thinning.h"
#include "server/api/push_setting.h"
#include "server/core/lease.h"
#include "server/core/validation.h"
#include "server/images/boots.h"
#include "server/images/images.h"
#include "server/records/names.h"
#include "server/records/request.h"
#include "server/records/session_change.h"
#include "server/records/session_state.h"
#include "server/records/snapshots.h"
#include "server/session/policy.h"
#include "server/session/record.h"
#include "server/session/refs.h"
#include "server/session/turn_steps.h"

namespace snapvm::server {
namespace {

constexpr size_t kSuffixDigits = 6;

struct ReservedNames {
  std::vector<std::string> names;
  std::vector<Lease> leases;

  Status Add(Database& db, const std::string& name) {
    ASSIGN_OR_RETURN(Lease lease, ReserveName(db, "session", name));
    names.push_back(name);
    leases.push_back(std::move(lease));
    return OkStatus();
  }

  // After `stem`, less any ending that was made up for it in turn.
  Status AddMadeUp(Database& db, std::string stem) {
    stem.erase(0, stem.find('/') + 1);  // The owner of a private image.
    const size_t dash = stem.find_last_not_of("0123456789abcdef");
    if (dash != std::string::npos && stem[dash] == '-' && stem.size() - dash - 1 == kSuffixDigits) {
      stem.resize(dash);
    }
    stem.resize(std::min(stem.size(), kMaxNameBytes - kSuffixDigits - 1));
    Status status;
    do {
      status = Add(db, Cat(stem, "-", Hex(RandomBytes(kSuffixDigits / 2))));
    } while (ReasonOf(status) == v1::NAME_IN_USE);
    return status;
  }
};

StatusOr<std::vector<v1::Session>> DescribeRetry(SessionRegistry& sessions,
                                                 const Request& request) {
  std::vector<v1::Session> made;
  for (const std::string& id : request.earlier()->session_ids()) {
    ASSIGN_OR_RETURN(made.emplace_back(), sessions.Describe(id));
  }
  return made;
}

SessionRecord::Edit GivePolicyAndLease(const Caller& caller, const v1::Policy& policy,
                                       const std::string& lease_id) {
  return [&](SessionChange& change) {
    RecordPolicy(change, caller, policy);
    if (!lease_id.empty()) Lifetimes::Assign(change, caller, lease_id);
    return OkStatus();
  };
}

// What the parent may do now, whichever of its snapshots the fork starts from.
StatusOr<v1::Policy> PolicyOfFork(const PolicyCeilings& ceilings, const Caller& caller,
                                  const ResolvedRef& source, const v1::ForkSessionRequest& fork) {
  v1::Policy inherited;
  if (source.session != nullptr) {
    ASSIGN_OR_RETURN(inherited, source.session->policy().Get());
  }
  // An agent forks only its own sessions, whose policies are under its ceiling.
  if (!fork.has_policy()) return inherited;
  return ceilings.Permit(caller, caller.name(), fork.policy(), &inherited);
}

}  // namespace

StatusOr<v1::Session> SessionFactory::Create(const Caller& caller,
                                             const v1::CreateSessionRequest& create,
                                             const ClientCall& client,
                                             const LockedSnapshot* start) {
  ASSIGN_OR_RETURN(Request request, requests_.Open(caller, create));
  request.SetCancelled(client.cancelled);
  if (request.earlier()) return sessions_.Describe(request.earlier()->session_ids(0));
  RETURN_IF_ERROR(CheckLabels(create.labels()));
  ASSIGN_OR_RETURN(const Lease held, lifetimes_.Hold(caller, create.lease_id()));

  RETURN_IF_ERROR(CheckMayThin(tokens_, caller.tenant(), create.settings()));
  ASSIGN_OR_RETURN(const auto settings, ResolvePushSetting(ownership_, caller, create.settings()));
  ASSIGN_OR_RETURN(const v1::Policy policy,
                   ceilings_.Permit(caller, caller.name(), create.policy(), nullptr));
  ASSIGN_OR_RETURN(const PinnedImage pinned, PinImage(db_, caller, create.image()));
  const records::Image& image = pinned.record;
  RETURN_IF_ERROR(CheckMayStart(caller, image.info()));
  ASSIGN_OR_RETURN(const v1::Machine machine, ResolveMachine(create.machine(), image.info()));
  ASSIGN_OR_RETURN(const Lease quota, quotas_.Reserve(caller, ShareOf(machine)));
  v1::Session model;
  model.set_image(image.info().name());
  *model.mutable_labels() = create.labels();
  ASSIGN_OR_RETURN(*model.mutable_settings(), ApplySettings(DefaultSettings(), settings));
  ReservedNames reserved;
  RETURN_IF_ERROR(create.name().empty() ? reserved.AddMadeUp(db_, model.image())
                                        : reserved.Add(db_, create.name()));

  LockedSnapshot booted;
  if (start == nullptr) {
    ScratchCharge scratch(stored_bytes_, caller.tenant());
    const auto check = [&](uint64_t written_bytes) {
      return client.cancelled() ? vmm::CallerGone() : scratch.Update(written_bytes);
    };
    ASSIGN_OR_RETURN(booted,
                     BootedSnapshot(db_, launcher_, image, machine, {caller.name(), check}));
    start = &booted;
  }
  const StepIntent intent{v1::Step::CREATE, Cat("from image ", model.image()), create.labels(),
                          request};
  ASSIGN_OR_RETURN(const std::vector<v1::Session> made,
                   sessions_.Start({*start, reserved.names, model, intent,
                                    GivePolicyAndLease(caller, policy, create.lease_id())}));
  // Only now would a count find the boot, so an earlier charge could be wiped out.
  if (Between(request.arrival(), start->info().create_time()) > Duration::zero()) {
    stored_bytes_.Charge(caller.tenant(), start->info().cost().added_bytes());
  }
  return made[0];
}

StatusOr<std::vector<v1::Session>> SessionFactory::Fork(const Caller& caller,
                                                        const v1::ForkSessionRequest& fork,
                                                        const ClientCall& client) {
  ASSIGN_OR_RETURN(Request request, requests_.Open(caller, fork));
  request.SetCancelled(client.cancelled);
  if (request.earlier()) return DescribeRetry(sessions_, request);
  const uint32_t count = std::max(fork.count(), 1U);
  if (count > kMaxForks) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat(count, " forks are more than the limit of ", kMaxForks, " in one call"));
  }
  RETURN_IF_ERROR(CheckLabels(fork.labels()));
  ASSIGN_OR_RETURN(const Lease held, lifetimes_.Hold(caller, fork.lease_id()));
  RETURN_IF_ERROR(CheckMayThin(tokens_, caller.tenant(), fork.settings()));
  ASSIGN_OR_RETURN(auto settings, ResolvePushSetting(ownership_, caller, fork.settings()));
  RETURN_IF_ERROR(
      CheckSize("the request, repeated for each fork,", count * fork.ByteSizeLong(), 2 * kMiB));

  // All that can be refused is, before a running session is made to take a snapshot.
  ASSIGN_OR_RETURN(ResolvedRef source,
                   ResolveRef(db_, sessions_, caller, fork.ref(), RefTime::kLatest));
  RETURN_IF_ERROR(PolicyOfFork(ceilings_, caller, source, fork).status());
  const v1::Session parent = source.session ? source.session->Describe() : v1::Session();
  RETURN_IF_ERROR(CheckNotPausedAgainst(caller, parent));
  // A stranger's bundle must not choose what this daemon sends away.
  if (parent.state() == v1::Session::IMPORTED && !settings.has_push_to()) settings.set_push_to("");
  v1::Session model;
  model.set_image(source.snapshot.info().image());
  *model.mutable_labels() = fork.labels();
  model.mutable_labels()->insert(parent.labels().begin(), parent.labels().end());
  RETURN_IF_ERROR(CheckLabels(model.labels()));
  ASSIGN_OR_RETURN(*model.mutable_settings(),
                   ApplySettings(source.session ? parent.settings() : DefaultSettings(), settings));
  // The answer must fit into one message.
  RETURN_IF_ERROR(CheckSize("the labels and settings, repeated for each fork,",
                            count * model.ByteSizeLong(), 3 * kMiB));
  ReservedNames reserved;
  for (uint32_t i = 1; i <= count; ++i) {
    RETURN_IF_ERROR(fork.name().empty()
                        ? reserved.AddMadeUp(db_, source.session ? parent.name() : model.image())
                        : reserved.Add(db_, count == 1 ? fork.name() : Cat(fork.name(), "-", i)));
  }
  // The quota comes first, since others may be paused to make room.
  const v1::Machine machine = source.snapshot.info().machine();
  RETURN_IF_ERROR(quotas_.Reserve(caller, ShareOf(machine, count)).status());
  RETURN_IF_ERROR(launcher_.Reserve(caller.tenant(), source.snapshot.record, count).status());

  ASSIGN_OR_RETURN(source, ResolveRef(db_, sessions_, caller, fork.ref(), RefTime::kPresent));
  ASSIGN_OR_RETURN(const Lease quota,
                   quotas_.Reserve(caller, ShareOf(source.snapshot.info().machine(), count)));
  if (source.session != nullptr) {
    RETURN_IF_ERROR(CheckNotPausedAgainst(caller, source.session->Describe()));
    model.mutable_origin()->set_session_id(source.session->id());
    model.mutable_origin()->set_session_name(source.session->name());
    model.mutable_origin()->set_step(source.step);
  }
  const StepIntent intent{v1::Step::FORK, Cat("from ", fork.ref()), fork.labels(), request};
  ASSIGN_OR_RETURN(const v1::Policy policy, PolicyOfFork(ceilings_, caller, source, fork));
  std::optional<records::Agent> agent;
  if (source.session != nullptr) agent = source.session->record().Get().agent();
  const auto edit = [&](SessionChange& change) {
    RETURN_IF_ERROR(HoldRestoredAgent(db_, change, source.snapshot.record, agent));
    return GivePolicyAndLease(caller, policy, fork.lease_id())(change);
  };
  return sessions_.Start({source.snapshot, reserved.names, model, intent, edit});
}

}  // namespace snapvm::server
