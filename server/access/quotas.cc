#include "server/access/quotas.h"

#include <algorithm>

#include "base/units.h"
#include "proto/errors.h"

namespace snapvm::server {
namespace {

void Add(v1::Quota& sum, const v1::Quota& share) {
  sum.set_sessions(sum.sessions() + share.sessions());
  sum.set_memory_bytes(sum.memory_bytes() + share.memory_bytes());
  sum.set_disk_bytes(sum.disk_bytes() + share.disk_bytes());
  sum.set_cpus(sum.cpus() + share.cpus());
}

v1::Machine CountedSize(const v1::Session& session) {
  const v1::Machine& pending = session.pending_machine();
  v1::Machine size = session.machine();
  size.set_memory_bytes(std::max(size.memory_bytes(), pending.memory_bytes()));
  size.set_disk_bytes(std::max(size.disk_bytes(), pending.disk_bytes()));
  size.set_cpus(std::max(size.cpus(), pending.cpus()));
  return size;
}

Status CheckFits(const v1::Token& token, const v1::Quota& total) {
  const auto over = [&](const std::string& wanted, const char* what, const std::string& limit) {
    return Error(v1::QUOTA_EXCEEDED,
                 Cat("token ", Quoted(token.name()), " would have ", wanted, what,
                     ", and its quota is ", limit, "; remove a session first"));
  };
  const v1::Quota& quota = token.quota();
  if (total.sessions() > quota.sessions()) {
    return over(Cat(total.sessions()), " sessions", Cat(quota.sessions()));
  }
  if (total.memory_bytes() > quota.memory_bytes()) {
    return over(FormatSize(total.memory_bytes()), " of memory", FormatSize(quota.memory_bytes()));
  }
  if (total.disk_bytes() > quota.disk_bytes()) {
    return over(FormatSize(total.disk_bytes()), " of disk", FormatSize(quota.disk_bytes()));
  }
  if (total.cpus() > quota.cpus()) return over(Cat(total.cpus()), " CPUs", Cat(quota.cpus()));
  return OkStatus();
}

}  // namespace

v1::Quota WithDefaults(v1::Quota wanted) {
  if (wanted.sessions() == 0) wanted.set_sessions(64);
  if (wanted.memory_bytes() == 0) wanted.set_memory_bytes(64 * kGiB);
  if (wanted.disk_bytes() == 0) wanted.set_disk_bytes(1024 * kGiB);
  if (wanted.cpus() == 0) wanted.set_cpus(128);
  return wanted;
}

v1::Quota ShareOf(const v1::Machine& machine, uint64_t count) {
  v1::Quota share;
  share.set_sessions(count);
  share.set_memory_bytes(count * machine.memory_bytes());
  share.set_disk_bytes(count * machine.disk_bytes());
  share.set_cpus(count * machine.cpus());
  return share;
}

v1::Quota GrowthOf(const v1::Session& session, const v1::Machine& to) {
  const v1::Machine from = CountedSize(session);
  const auto more = [](uint64_t was, uint64_t is) { return is > was ? is - was : 0; };
  v1::Quota growth;
  growth.set_memory_bytes(more(from.memory_bytes(), to.memory_bytes()));
  growth.set_disk_bytes(more(from.disk_bytes(), to.disk_bytes()));
  growth.set_cpus(more(from.cpus(), to.cpus()));
  return growth;
}

StatusOr<Lease> Quotas::Reserve(const Caller& caller, const v1::Quota& share) {
  if (caller.is_admin() || share.ByteSizeLong() == 0) return Lease();
  const MutexLock lock(mutex_);
  ASSIGN_OR_RETURN(v1::Quota total, UsageLocked(caller.name()));
  Add(total, share);
  RETURN_IF_ERROR(CheckFits(caller.token(), total));
  const auto entry = reserved_.emplace(reserved_.end(), caller.name(), share);
  return Lease([this, entry] {
    const MutexLock done(mutex_);
    reserved_.erase(entry);
  });
}

StatusOr<v1::Quota> Quotas::UsageOf(const std::string& owner) {
  const MutexLock lock(mutex_);
  return UsageLocked(owner);
}

// A session counts twice between its commit and its lease's end, and so never not at all.
StatusOr<v1::Quota> Quotas::UsageLocked(const std::string& owner) const {
  v1::Quota total;
  for (const auto& [name, share] : reserved_) {
    if (name == owner) Add(total, share);
  }
  const auto add = [&](std::string_view, const store::v1::Link& link) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(const auto record, catalog_.Find(snapshot::kSessions, link.id()));
    if (record) Add(total, ShareOf(CountedSize(record->info())));
    return true;
  };
  RETURN_IF_ERROR(catalog_.Scan(snapshot::kOwnedSessions, snapshot::Key(owner, ""), "", add));
  return total;
}

}  // namespace snapvm::server
