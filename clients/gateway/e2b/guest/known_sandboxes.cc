#include "clients/gateway/e2b/guest/known_sandboxes.h"

#include "base/text.h"
#include "clients/gateway/hosts.h"

namespace snapvm::gateway::envd {
namespace {

// Longer than an agent takes between two commands.
constexpr Duration kKnownTime = std::chrono::minutes(10);
constexpr size_t kMaxKnownSandboxes = 8192;
constexpr size_t kMaxKnownBytes = 2 * kKiB;

// Empty for a call that is not cached. A name, unlike an id, can come to mean another session.
std::string CacheKeyOf(const Call& call) {
  const std::string secret = call.Header("X-Access-Token");
  return IsSessionId(call.sandbox_id) && !secret.empty() ? call.sandbox_id + secret : "";
}

v1::Session LastingPartOf(const v1::Session& session) {
  v1::Session part;
  part.set_id(session.id());
  part.set_owner(session.owner());
  part.set_image(session.image());
  for (const char* key : {kUserLabel, kDirectoryLabel, kTemplateLabel}) {
    (*part.mutable_labels())[key] = LabelOf(session, key);
  }
  return part;
}

}  // namespace

StatusOr<Sandbox> KnownSandboxes::Open(Call& call) {
  const std::string key = CacheKeyOf(call);
  MutexLock lock(mutex_);
  const auto known = entries_.find(key);
  if (known != entries_.end() && Clock::now() < known->second.end) {
    v1::Session session = known->second.session;
    lock.unlock();
    ASSIGN_OR_RETURN(Client daemon, call.Daemon(call.Header("X-Access-Token")));
    RETURN_IF_ERROR(call.Admit(session.owner()));
    return Sandbox{std::move(daemon), std::move(session)};
  }
  lock.unlock();

  ASSIGN_OR_RETURN(Sandbox sandbox, OpenSandbox(call));
  v1::Session part = LastingPartOf(sandbox.session);
  if (key.empty() || key.size() + part.ByteSizeLong() > kMaxKnownBytes) return sandbox;
  lock.lock();
  if (entries_.size() >= kMaxKnownSandboxes) entries_.clear();
  entries_[key] = {std::move(part), After(kKnownTime)};
  return sandbox;
}

void KnownSandboxes::Forget(const Call& call) {
  const MutexLock lock(mutex_);
  entries_.erase(CacheKeyOf(call));
}

}  // namespace snapvm::gateway::envd
