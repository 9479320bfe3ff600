#include <cstdint>
#include <string>
#include <utility>

#include "audit/verifier.h"
#include "server/core/caller.h"
#include "server/core/shutdown.h"
#include "server/core/streams.h"
#include "server/core/validation.h"
#include "server/evidence/audit.h"
#include "server/helper/process.h"
#include "server/records/database.h"
#include "server/session/registry.h"

namespace snapvm::server {
namespace {

// Returns its size. What is too large or no bundle at all is refused as soon as that shows.
StatusOr<uint64_t> ReceiveInto(Database& db, const ShutdownFlag& shutdown,
                               const StreamReader<v1::ImportBundleRequest>& read, const Fd& file) {
  uint64_t size = 0;
  const auto take = [&](v1::ImportBundleRequest& part) -> Status {
    const std::string& data = part.data();
    RETURN_IF_ERROR(shutdown.Check());
    if (!part.has_data()) return Error(v1::INVALID_REQUEST, "only `data` may follow `start`");
    RETURN_IF_ERROR(CheckSize("a piece of the bundle", data.size(), kMaxDataBytes));
    if (size == 0 && data.size() >= audit::kBundleStartBytes) {
      RETURN_IF_ERROR(audit::CheckBundleStart(data.substr(0, audit::kBundleStartBytes)));
    }
    RETURN_IF_ERROR(audit::CheckBundleSize(size + data.size()));
    RETURN_IF_ERROR(storage::CheckScratchSpace(db.scratch_directory(), data.size()));
    return WriteAllAt(file.get(), data, std::exchange(size, size + data.size()));
  };
  RETURN_IF_ERROR(ReadUntilFinish(read, take));
  return size;
}

}  // namespace

StatusOr<v1::BundleImport> ReceiveBundle(Database& db, SessionRegistry& sessions,
                                         HelperLauncher& helpers, const ShutdownFlag& shutdown,
                                         const Caller& caller,
                                         const StreamReader<v1::ImportBundleRequest>& read,
                                         const audit::Progress& progress) {
  const auto receive = [&]() -> StatusOr<v1::BundleImport> {
    ASSIGN_OR_RETURN(const auto start, ReadStart(read));
    RETURN_IF_ERROR(audit::Verifier::Create(start.trust()).status());
    RETURN_IF_ERROR(audit::CheckBundleSize(start.size_bytes()));
    // Once for the file, and once for its pages in the store.
    RETURN_IF_ERROR(storage::CheckScratchSpace(db.scratch_directory(), 2 * start.size_bytes()));
    ASSIGN_OR_RETURN(const Fd file, MakeScratchFile(db.scratch_directory()));
    ASSIGN_OR_RETURN(const uint64_t size, ReceiveInto(db, shutdown, read, file));
    return ImportBundle(db, sessions, helpers, caller, file, size, start.trust(), progress);
  };
  StatusOr<v1::BundleImport> result = receive();
  return result.ok() ? result : storage::ExplainScratchError(result.status());
}

}  // namespace snapvm::server
