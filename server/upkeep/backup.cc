#include "server/upkeep/backup.h"

#include "base/log.h"
#include "server/records/daemon_log.h"
#include "storage/upkeep.h"

namespace snapvm::server {

Status BackUpStore(Database& db, const Vault& vault, const proxy::Tls& tls,
                   const ShutdownFlag& shutdown, const Caller& caller,
                   const std::function<Status(const v1::BackUpStoreResponse&)>& send) {
  // It hands out the keys and every secret, so it goes on record. But a store that takes no more
  // writes is the one that most needs a copy.
  v1::Event event;
  event.set_kind(v1::Event::BACKUP_STARTED);
  event.set_caller(caller.name());
  const Status recorded = db.daemon_log().Commit({}, std::move(event));
  Log(recorded.ok() ? LogLevel::kInfo : LogLevel::kError, "backup: started by ", caller.name(),
      recorded.ok() ? "" : Cat(", which is not on record: ", recorded.message()));

  v1::BackUpStoreResponse response;
  v1::Backup backup;
  const auto start = [&](uint64_t total_bytes) {
    response.set_total_bytes(total_bytes);
    return send(response);
  };
  const auto send_piece = [&](const std::string& path, std::string_view data) {
    if (response.piece().path() != path) backup.set_files(backup.files() + 1);
    backup.set_size_bytes(backup.size_bytes() + data.size());
    response.mutable_piece()->set_path(path);
    response.mutable_piece()->set_data(data.data(), data.size());
    return shutdown.is_set() ? ShuttingDown() : send(response);
  };
  RETURN_IF_ERROR(
      db.store().upkeep().CopyFiles(start, [&](const std::string& name, std::string_view data) {
        return send_piece(Cat(kStoreDirectory, "/", name), data);
      }));
  RETURN_IF_ERROR(send_piece(kSigningKey.name, db.daemon_log().key_file_text()));
  RETURN_IF_ERROR(send_piece(kSecretsKey.name, vault.key_file_text()));
  RETURN_IF_ERROR(send_piece(proxy::kAuthorityFile.name, tls.key_file_text()));
  *response.mutable_result() = backup;
  return send(response);
}

}  // namespace snapvm::server
