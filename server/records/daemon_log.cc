#include "server/records/daemon_log.h"

#include "base/log.h"
#include "proto/times.h"
#include "server/records/chain.h"
#include "server/records/tables.h"

namespace snapvm::server {
namespace {

StatusOr<std::string> LoadSeed(snapshot::Catalog& catalog, const std::string& home) {
  return LoadRandomKey(home, kSigningKey, [&] {
    return catalog.Scan(kChain, "", "", [&](std::string_view, const records::Seal&) {
      Log(LogLevel::kWarning, Quoted(Cat(home, "/", kSigningKey.name)),
          " is missing, so a new key is made; to verify older records, give both public keys");
      return false;
    });
  });
}

}  // namespace

Status DaemonLog::Commit(snapshot::Transaction transaction, v1::Event event) {
  const MutexLock lock(mutex_);
  event.set_sequence(head_.sequence + 1);
  event.set_detail(Printable(event.detail()));
  *event.mutable_time() = TimestampNow();
  records::Entry entry;
  entry.set_record_id(audit::kDaemonRecord);
  const audit::SealedEntry sealed =
      audit::SealEntry(signer_, head_, std::move(entry), std::move(event));
  PutEntry(transaction, sealed);
  transaction.Put(kDaemonHead, "", snapshot::LinkTo(sealed.head.ToString()));
  RETURN_IF_ERROR(catalog_.Commit(transaction));
  head_ = sealed.head;
  return OkStatus();
}

StatusOr<std::unique_ptr<DaemonLog>> DaemonLog::Open(snapshot::Catalog& catalog,
                                                     const std::string& home) {
  ASSIGN_OR_RETURN(const std::string seed, LoadSeed(catalog, home));
  ASSIGN_OR_RETURN(const std::optional<records::Link> stored, catalog.Find(kDaemonHead, ""));
  ASSIGN_OR_RETURN(const audit::Head head,
                   stored ? audit::Head::Parse(stored->id()) : audit::Head());
  return std::make_unique<DaemonLog>(catalog, seed, head);
}

}  // namespace snapvm::server
