#include "server/records/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "server/core/locks.h"
#include "server/core/validation.h"

namespace snapvm::server {
namespace {

// A shorter name, such as "cafe", would begin some id by chance.
constexpr size_t kMinGuardedDigits = 8;

StatusOr<Lease> LockName(Database& db, LockKind kind, const std::string& name) {
  std::optional<Lease> lease = db.locks().LockExclusive({kind, name}, Clock::now());
  if (lease) return *std::move(lease);
  return Error(v1::NAME_IN_USE,
               Cat("another call is taking the name ", Quoted(name), "; choose another"));
}

template <typename Record>
Status CheckFree(Database& db, snapshot::Table<Record> table, const char* holder,
                 const std::string& name, const char* remedy = "remove it") {
  ASSIGN_OR_RETURN(const std::optional<Record> found, db.catalog().Find(table, name));
  if (!found) return OkStatus();
  return Error(v1::NAME_IN_USE, Cat(holder, " named ", Quoted(name),
                                    " already exists; choose another name, or ", remedy));
}

}  // namespace

StatusOr<bool> ShadowsSnapshotId(Database& db, const std::string& name) {
  if (name.size() < kMinGuardedDigits || !std::ranges::all_of(name, absl::ascii_isxdigit)) {
    return false;
  }
  const std::string digits = absl::AsciiStrToLower(name);
  bool hides = false;
  RETURN_IF_ERROR(db.catalog().Scan(snapshot::kSnapshots, digits, "",
                                    [&](std::string_view, const records::Snapshot&) {
                                      hides = true;
                                      return false;
                                    }));
  return hides;
}

StatusOr<Lease> ReserveName(Database& db, std::string_view kind, const std::string& name) {
  RETURN_IF_ERROR(CheckName(kind, name));
  ASSIGN_OR_RETURN(const bool hides, ShadowsSnapshotId(db, name));
  if (hides) {
    return Error(v1::NAME_IN_USE, Cat("the name ", Quoted(name), " could be taken for the id of a ",
                                      "snapshot; choose another"));
  }
  ASSIGN_OR_RETURN(Lease lease, LockName(db, LockKind::kName, name));
  RETURN_IF_ERROR(CheckFree(db, snapshot::kSessionNames, "a session", name));
  RETURN_IF_ERROR(CheckFree(db, snapshot::kSnapshotNames, "a snapshot", name));
  return lease;
}

StatusOr<Lease> ReserveImageName(Database& db, const std::string& name, bool replace) {
  RETURN_IF_ERROR(CheckImageName(name));
  ASSIGN_OR_RETURN(Lease lease, LockName(db, LockKind::kImageName, name));
  if (!replace)
    RETURN_IF_ERROR(CheckFree(db, snapshot::kImages, "an image", name, "give --replace"));
  return lease;
}

}  // namespace snapvm::server
