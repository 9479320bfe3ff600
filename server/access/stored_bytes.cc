#include "server/access/stored_bytes.h"

#include <algorithm>
#include <vector>

#include "base/log.h"
#include "server/core/repeat.h"
#include "server/records/footprint.h"
#include "server/records/tables.h"

namespace snapvm::server {
namespace {

// A count costs as much as the tenant has stored, so this much of its quota is written between two.
constexpr uint64_t kMinShareBetweenCounts = 32;

constexpr std::chrono::milliseconds kCountTick(100);
constexpr std::chrono::seconds kMaxCountWait(10);
constexpr std::chrono::minutes kCountRetryDelay(10);

}  // namespace

StoredBytes::Account& StoredBytes::AccountOf(const std::string& tenant) {
  const auto [entry, is_new] = accounts_.try_emplace(tenant);
  if (!is_new) return entry->second;
  const auto record = db_.catalog().Find(kStoredBytes, tenant);
  if (record.ok() && record->has_value()) {
    entry->second.bytes = (*record)->bytes();
  } else {
    entry->second.recounts_wanted = 1;
  }
  return entry->second;
}

void StoredBytes::Charge(const std::string& tenant, uint64_t bytes,
                         snapshot::Transaction* transaction) {
  if (tenant.empty()) return;
  const MutexLock lock(mutex_);
  records::StoredBytes record;
  Account& account = AccountOf(tenant);
  account.changed = true;
  record.set_bytes(account.bytes += bytes);
  if (transaction == nullptr) return;
  transaction->Put(kStoredBytes, tenant, record);
  account.pending_bytes += bytes;
  transaction->KeepAlive(std::make_shared<Lease>([this, &account, bytes] {
    const MutexLock done(mutex_);
    account.pending_bytes -= bytes;
  }));
}

void StoredBytes::ChargeUntilCollected(const std::string& tenant, uint64_t bytes) {
  const MutexLock lock(mutex_);
  if (!tenant.empty()) AccountOf(tenant).garbage_bytes += bytes;
}

void StoredBytes::NoteImage(const std::string& tenant, uint64_t bytes) {
  const MutexLock lock(mutex_);
  if (!tenant.empty()) AccountOf(tenant).image_bytes += bytes;
}

void StoredBytes::NoteCollection() {
  const MutexLock lock(mutex_);
  for (auto& [tenant, account] : accounts_) account.garbage_bytes = account.image_bytes = 0;
}

void StoredBytes::Recount(const std::string& tenant) {
  const MutexLock lock(mutex_);
  if (tenant.empty()) return;
  Account& account = AccountOf(tenant);
  account.changed = true;
  ++account.recounts_wanted;
}

StatusOr<StoredBytes::Usage> StoredBytes::UsageOf(const std::string& tenant, Deadline deadline) {
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<v1::Token> token, tokens_.FindAgent(tenant));
    if (!token) return Usage();
    // Release 0.1 gave a token no such quota. It gets one with its first count.
    const bool has_quota = token->quota().stored_bytes() > 0;
    const uint64_t quota_bytes =
        has_quota ? token->quota().stored_bytes() : tokens_.DefaultStoredBytes();

    MutexLock lock(mutex_);
    Account& account = AccountOf(tenant);
    const uint64_t room_bytes = quota_bytes - std::min(quota_bytes, account.counted_bytes);
    // One that was counted and found over cannot put off the consequences by writing on.
    const bool doubtful =
        room_bytes > 0 && account.bytes - account.counted_bytes >
                              std::max(room_bytes / 2, quota_bytes / kMinShareBetweenCounts);
    const Usage usage{
        .used_bytes = account.bytes + account.garbage_bytes + account.scratch_bytes +
                      (account.image_bytes - std::min(account.image_bytes, quota_bytes)),
        .quota_bytes = quota_bytes,
        .max_sessions = std::max<uint64_t>(token->quota().sessions(), 1),
        .garbage_bytes = account.garbage_bytes,
        .count_due = (doubtful || !has_quota || account.recounts_made < account.recounts_wanted) &&
                     Clock::now() >= account.next_try};
    account.changed |= usage.count_due;
    if (!usage.count_due || Clock::now() >= deadline || shutdown_.is_set()) return usage;
    counted_.wait_for(lock, kCountTick);
  }
}

Status StoredBytes::CheckRoom(const std::string& tenant) {
  ASSIGN_OR_RETURN(Usage usage, UsageOf(tenant));
  if (usage.over()) {
    ASSIGN_OR_RETURN(usage, UsageOf(tenant, After(kMaxCountWait)));
  }
  if (!usage.over()) return OkStatus();
  return Error(v1::QUOTA_EXCEEDED,
               Cat("token ", Quoted(tenant), " has stored ", FormatSize(usage.used_bytes),
                   ", and its quota is ", FormatSize(usage.quota_bytes),
                   "; its sessions are kept. An admin can raise it with 'snapctl token set ",
                   tenant, " --max-bytes SIZE', or save a removed session with 'snapctl audit ",
                   "export' and then purge it; the token can remove its own images, and ",
                   "'snapctl gc' frees those that it has removed or replaced"));
}

Lease StoredBytes::StartCounting() {
  const Status listed =
      db_.catalog().Scan(kTokens, "", "", [this](std::string_view name, const auto& record) {
        if (record.info().role() == v1::ROLE_AGENT) Charge(std::string(name), 0);
        return true;
      });
  if (!listed.ok()) Log(LogLevel::kError, "cannot list the tokens: ", listed.message());
  return Repeat("count", kCountTick, [this](const std::stop_token& stop) {
    const Status status = CountAllDue(stop);
    if (status.ok() || stop.stop_requested() || shutdown_.is_set()) return;
    Log(LogLevel::kError, "cannot count what a token has stored: ", status.message());
  });
}

Status StoredBytes::CountAllDue(const std::stop_token& stop) {
  std::vector<std::string> changed;
  MutexLock lock(mutex_);
  for (auto& [tenant, account] : accounts_) {
    if (std::exchange(account.changed, false)) changed.push_back(tenant);
  }
  lock.unlock();
  Status first;
  for (const std::string& tenant : changed) {
    const StatusOr<Usage> usage = UsageOf(tenant);
    if (usage.ok() && usage->count_due) first.Update(Annotate(Count(tenant, stop), tenant));
  }
  return first;
}

Status StoredBytes::Count(const std::string& tenant, const std::stop_token& stop) {
  MutexLock lock(mutex_);
  Account& account = AccountOf(tenant);
  const Account before = account;
  lock.unlock();
  StatusOr<uint64_t> bytes = StoredBytesOf(db_.store(), tenant, [&](auto...) {
    return stop.stop_requested() ? ShuttingDown() : shutdown_.Check();
  });
  Status status = bytes.status();
  if (bytes.ok())
    status = tokens_.GiveStoredBytesQuota(tenant, *bytes + tokens_.DefaultStoredBytes());

  lock.lock();
  counted_.notify_all();
  if (!status.ok()) {
    account.next_try = After(kCountRetryDelay);
    return status;
  }
  account.bytes = *bytes + before.pending_bytes + (account.bytes - before.bytes);
  account.counted_bytes = *bytes;
  account.recounts_made = before.recounts_wanted;
  lock.unlock();
  if (*bytes == before.bytes) return OkStatus();
  snapshot::Transaction transaction;
  Charge(tenant, 0, &transaction);
  return db_.catalog().Commit(transaction);
}

Status ScratchCharge::Update(uint64_t bytes) {
  Set(bytes);
  return accounts_.CheckRoom(tenant_);
}

void ScratchCharge::Set(uint64_t bytes) {
  if (tenant_.empty()) return;
  const MutexLock lock(accounts_.mutex_);
  accounts_.AccountOf(tenant_).scratch_bytes += bytes - std::exchange(bytes_, bytes);
}

}  // namespace snapvm::server
