#include "server/sharing/remotes.h"

#include <unistd.h>

#include "audit/keys.h"
#include "base/log.h"
#include "server/core/shutdown.h"
#include "server/core/validation.h"
#include "server/records/paging.h"
#include "server/records/request.h"
#include "server/records/tables.h"
#include "server/sharing/blocks.h"
#include "server/sharing/transfers.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxRemotes = 64;

// A guest, or a call, stands still for this long, and for the attempt that is then under way.
constexpr std::chrono::seconds kMaxPageTimeout(20);

StatusOr<std::string> EncryptionKeyOf(const v1::AddRemoteRequest& settings) {
  if (settings.encryption_key().empty()) return "";
  if (std::optional<std::string> key = audit::ParseHex256(settings.encryption_key())) return *key;
  return Error(v1::INVALID_REQUEST,
               "the encryption key must be 64 hexadecimal digits, as from 'openssl rand -hex 32'");
}

storage::S3Options S3OptionsOf(const v1::AddRemoteRequest& settings) {
  return {.url = settings.url(),
          .region = settings.region(),
          .access_key_id = settings.access_key_id(),
          .secret_access_key = settings.secret_access_key(),
          .session_token = settings.session_token(),
          .ca_certificates = settings.ca_certificates()};
}

v1::Event RemoteEvent(const Caller& caller, std::string_view detail) {
  return TransferEvent(v1::Event::REMOTE_CHANGED, caller, detail);
}

std::string SystemHostName() {
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  return host;
}

Status NoSuchRemote(const std::string& name) {
  return Error(v1::REMOTE_NOT_FOUND,
               Cat("there is no remote ", Quoted(name), "; 'snapctl remote ls' lists them"));
}

}  // namespace

Remotes::Remotes(Database& db, const Options& options)
    : db_(db),
      retry_timeout_(options.retry_timeout),
      host_name_(Printable(options.host_name.empty() ? SystemHostName() : options.host_name, 255)),
      open_bucket_(options.open_bucket) {}

void Remotes::Stamp(v1::RemoteItem& item) const {
  item.set_host(host_name_);
  *item.mutable_time() = TimestampNow();
}

StatusOr<std::unique_ptr<Remotes>> Remotes::Open(Database& db, const Options& options) {
  auto remotes = std::make_unique<Remotes>(db, options);
  RETURN_IF_ERROR(db.catalog().Scan(
      kRemotes, "", "", [&](std::string_view, const records::Remote& record) -> StatusOr<bool> {
        RETURN_IF_ERROR(remotes->Load(record));
        return true;
      }));
  db.store().upkeep().SetFallbackSource(remotes.get());
  return remotes;
}

StatusOr<v1::Remote> Remotes::Add(const Caller& caller, v1::AddRemoteRequest request,
                                  const storage::Progress& progress) {
  const std::string name = request.name();
  RETURN_IF_ERROR(CheckName("remote", name));
  if (request.region().empty()) request.set_region("us-east-1");
  while (request.url().ends_with('/')) request.mutable_url()->pop_back();
  ASSIGN_OR_RETURN(const std::string key, EncryptionKeyOf(request));
  ASSIGN_OR_RETURN(const std::unique_ptr<storage::Bucket> bucket,
                   open_bucket_(S3OptionsOf(request)));
  // Someone is waiting, and the likeliest cause is a wrong address.
  storage::Transfer transfer(std::min<Duration>(retry_timeout_, std::chrono::seconds(5)), progress);
  ASSIGN_OR_RETURN(const storage::Sealer sealer, storage::OpenOrInitBucket(*bucket, key, transfer));

  const MutexLock changing(changes_);
  const std::shared_ptr<Remote> known = FindBucket(sealer.bucket_id());
  if (known != nullptr && known->name != name) {
    return Error(v1::NAME_IN_USE,
                 Cat("that bucket is the remote ", Quoted(known->name), " already"));
  }
  if (known == nullptr && Find(name).ok()) {
    return Error(v1::NAME_IN_USE, Cat("the remote ", Quoted(name), " is another bucket; choose ",
                                      "another name, or remove it"));
  }
  if (known == nullptr && All().size() >= kMaxRemotes) {
    return Error(v1::LIMIT_EXCEEDED, Cat("a daemon has at most ", kMaxRemotes, " remotes"));
  }
  records::Remote record;
  *record.mutable_settings() = request;
  record.set_bucket_id(sealer.bucket_id());
  snapshot::Transaction transaction;
  transaction.Put(kRemotes, name, record);
  RETURN_IF_ERROR(db_.daemon_log().Commit(
      std::move(transaction),
      RemoteEvent(caller, Cat(known == nullptr ? "added " : "changed ", name, ": ", request.url(),
                              key.empty() ? "" : ", encrypted"))));
  RETURN_IF_ERROR(Load(record));
  return Describe(record);
}

Status Remotes::Delete(Requests& requests, const Caller& caller,
                       const v1::DeleteRemoteRequest& in) {
  ASSIGN_OR_RETURN(const Request request, requests.Open(caller, in));
  if (request.earlier()) return OkStatus();
  const std::string& name = in.name();
  if (name.empty()) return Error(v1::INVALID_REQUEST, "no remote was given");
  const MutexLock changing(changes_);
  ASSIGN_OR_RETURN(const std::shared_ptr<Remote> remote, Find(name));
  const auto check_unused = [&] {
    if (in.force() || remote->arriving == 0) return OkStatus();
    return Error(v1::REMOTE_IN_USE, Cat("pages are still arriving from ", Quoted(name),
                                        "; wait, or give up what needs them with --force"));
  };
  RETURN_IF_ERROR(check_unused());
  remote->closed = true;
  Lease reopen([&] { remote->closed = !Find(name).ok(); });
  const std::optional<Lease> exclusive =
      locks_.LockExclusive({LockKind::kRemote, name}, After(kMaxWait));
  if (!exclusive)
    return Error(v1::SESSION_BUSY, Cat("the remote ", Quoted(name), " is still in use"));
  RETURN_IF_ERROR(check_unused());

  snapshot::Transaction transaction;
  transaction.Erase(kRemotes, name);
  const std::string prefix = snapshot::Key(remote->ledger.bucket_id(), "");
  RETURN_IF_ERROR(db_.store().ScanKeys(Cat(kArrivals.prefix, prefix), [&](std::string_view rest) {
    transaction.Erase(kArrivals, Cat(prefix, rest));
    return OkStatus();
  }));
  request.Record(transaction);
  RETURN_IF_ERROR(db_.daemon_log().Commit(
      std::move(transaction),
      RemoteEvent(
          request.caller(),
          Cat("removed ", name, remote->arriving > 0 ? ", with pages still to come" : ""))));
  MutexLock lock(mutex_);
  by_name_.erase(name);
  std::erase_if(failures_, [&](const auto& failure) { return failure.first.first == name; });
  lock.unlock();
  return remote->ledger.Forget();
}

Status Remotes::List(const v1::ListRemotesRequest& in, v1::ListRemotesResponse& out) const {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::Of(in));
  return ListPage(db_.catalog(), kRemotes, "", page, out, *out.mutable_remotes(),
                  [this](const records::Remote& record) { return Describe(record); });
}

v1::Remote Remotes::Describe(const records::Remote& record) const {
  const v1::AddRemoteRequest& settings = record.settings();
  v1::Remote info;
  info.set_name(settings.name());
  info.set_url(settings.url());
  info.set_region(settings.region());
  info.set_bucket_id(record.bucket_id());
  info.set_encrypted(!settings.encryption_key().empty());
  if (const auto remote = FindBucket(record.bucket_id())) info.set_arriving(remote->arriving);
  const MutexLock lock(mutex_);
  for (const Task task : {Task::kPush, Task::kFetch}) {
    const auto failure = failures_.find({settings.name(), task});
    if (failure != failures_.end()) info.set_failure(failure->second);
  }
  return info;
}

StatusOr<std::shared_ptr<Remote>> Remotes::Find(const std::string& name) const {
  const MutexLock lock(mutex_);
  if (name.empty() && by_name_.size() == 1) return by_name_.begin()->second;
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  if (!name.empty()) return NoSuchRemote(name);
  if (!by_name_.empty()) return Error(v1::INVALID_REQUEST, "there are several remotes; name one");
  return Error(v1::REMOTE_NOT_FOUND, "there is no remote; 'snapctl remote add' makes one known");
}

std::shared_ptr<Remote> Remotes::FindBucket(const std::string& bucket_id) const {
  for (std::shared_ptr<Remote>& remote : All()) {
    if (remote->ledger.bucket_id() == bucket_id) return std::move(remote);
  }
  return nullptr;
}

std::vector<std::shared_ptr<Remote>> Remotes::All() const {
  std::vector<std::shared_ptr<Remote>> all;
  const MutexLock lock(mutex_);
  all.reserve(by_name_.size());
  for (const auto& [name, remote] : by_name_) all.push_back(remote);
  return all;
}

StatusOr<RemoteHandle> Remotes::Acquire(std::shared_ptr<Remote> remote,
                                        storage::Progress progress) {
  std::optional<Lease> lease = locks_.LockShared({LockKind::kRemote, remote->name}, Clock::now());
  if (!lease || remote->closed) return NoSuchRemote(remote->name);
  auto transfer = NewTransfer(remote, retry_timeout_, std::move(progress));
  return RemoteHandle{std::move(remote), *std::move(lease), std::move(transfer)};
}

void Remotes::NoteOutcome(const Remote& remote, Task task, const Status& outcome) {
  if (remote.closed || ReasonOf(outcome) == v1::DAEMON_UNAVAILABLE) return;
  const MutexLock lock(mutex_);
  if (outcome.ok()) return static_cast<void>(failures_.erase({remote.name, task}));
  const std::string text = Printable(ToStd(outcome.message()));
  if (std::exchange(failures_[{remote.name, task}], text) != text) {
    Log(LogLevel::kError, "remote ", remote.name, ": ", text);
  }
}

bool Remotes::active() const {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(by_name_, [](const auto& each) { return each.second->arriving > 0; });
}

StatusOr<bool> Remotes::Has(const storage::ObjectId& id) const {
  for (const std::shared_ptr<Remote>& remote : All()) {
    if (remote->arriving == 0) continue;
    ASSIGN_OR_RETURN(const auto place, remote->ledger.Find(kPlaces, id.bytes()));
    if (place) return true;
  }
  return false;
}

StatusOr<std::optional<std::string>> Remotes::Fetch(const storage::ObjectId& id) {
  const Deadline deadline = After(std::min<Duration>(retry_timeout_, kMaxPageTimeout));
  Status failure;
  for (const std::shared_ptr<Remote>& remote : All()) {
    if (remote->arriving == 0) continue;
    ASSIGN_OR_RETURN(const auto place, remote->ledger.Find(kPlaces, id.bytes()));
    if (!place) continue;
    // Its neighbours are likely to be wanted at the same time, and need no request of their own.
    const auto lock =
        locks_.LockExclusive({LockKind::kBlock, place->SerializeAsString()}, deadline);
    const Duration retry_timeout =
        std::max<Duration>(deadline - Clock::now(), std::chrono::seconds(1));
    if (db_.store().upkeep().Contains(id)) return std::nullopt;
    StatusOr<std::string> content = FetchObject(db_.store(), remote->ledger, *place, id,
                                                *NewTransfer(remote, retry_timeout, nullptr));
    if (content.ok()) return *std::move(content);
    failure.Update(Annotate(content.status(), Cat("a page has yet to arrive from ", remote->name)));
    NoteOutcome(*remote, Task::kFetch, content.status());
  }
  RETURN_IF_ERROR(failure);
  return std::nullopt;
}

std::unique_ptr<storage::Transfer> Remotes::NewTransfer(const std::shared_ptr<Remote>& remote,
                                                        Duration retry_timeout,
                                                        storage::Progress progress) {
  return std::make_unique<storage::Transfer>(
      retry_timeout, [this, remote, progress = std::move(progress)](auto... state) -> Status {
        if (stopped_) return ShuttingDown();
        if (remote->closed) return NoSuchRemote(remote->name);
        return progress ? progress(state...) : OkStatus();
      });
}

Status Remotes::Load(const records::Remote& record) {
  ASSIGN_OR_RETURN(std::shared_ptr<storage::Bucket> bucket,
                   open_bucket_(S3OptionsOf(record.settings())));
  if (const std::shared_ptr<Remote> known = FindBucket(record.bucket_id())) {
    known->ledger.SetBucket(std::move(bucket));
    return OkStatus();
  }
  ASSIGN_OR_RETURN(std::string key, EncryptionKeyOf(record.settings()));
  auto remote = std::make_shared<Remote>(record.settings().name(), db_.catalog(), std::move(bucket),
                                         storage::Sealer(record.bucket_id(), std::move(key)));
  RETURN_IF_ERROR(db_.store().ScanKeys(Cat(kArrivals.prefix, snapshot::Key(record.bucket_id(), "")),
                                       [&](std::string_view) {
                                         ++remote->arriving;
                                         return OkStatus();
                                       }));
  const MutexLock lock(mutex_);
  by_name_[remote->name] = remote;
  return OkStatus();
}

}  // namespace snapvm::server
