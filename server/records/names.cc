#include "server/records/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "server/core/validation.h"

namespace snapvm::server {
namespace {

// A shorter name, such as "cafe", would begin some id by chance.
constexpr size_t kMinGuardedDigits = 8;

StatusOr<Lease> Hold(Context& context, std::string_view set, const std::string& name) {
  std::optional<Lease> lease = context.claims.Exclusive(Cat(set, name), Clock::now());
  if (lease) return *std::move(lease);
  return Error(v1::NAME_IN_USE,
               Cat("another call is taking the name ", Quoted(name), "; choose another"));
}

template <typename Record>
Status CheckFree(Context& context, snapshot::Table<Record> table, const char* holder,
                 const std::string& name) {
  ASSIGN_OR_RETURN(const std::optional<Record> found, context.catalog.Find(table, name));
  if (!found) return OkStatus();
  return Error(v1::NAME_IN_USE, Cat(holder, " named ", Quoted(name),
                                    " already exists; choose another name, or remove it"));
}

}  // namespace

StatusOr<bool> HidesAnId(Context& context, const std::string& name) {
  if (name.size() < kMinGuardedDigits || !std::ranges::all_of(name, absl::ascii_isxdigit)) {
    return false;
  }
  const std::string digits = absl::AsciiStrToLower(name);
  bool hides = false;
  RETURN_IF_ERROR(context.catalog.Scan(snapshot::kSnapshots, digits, "",
                                       [&](std::string_view, const records::Snapshot&) {
                                         hides = true;
                                         return false;
                                       }));
  return hides;
}

StatusOr<Lease> ClaimName(Context& context, std::string_view kind, const std::string& name) {
  RETURN_IF_ERROR(CheckName(kind, name));
  ASSIGN_OR_RETURN(const bool hides, HidesAnId(context, name));
  if (hides) {
    return Error(v1::NAME_IN_USE, Cat("the name ", Quoted(name), " could be taken for the id of a ",
                                      "snapshot; choose another"));
  }
  ASSIGN_OR_RETURN(Lease lease, Hold(context, "name/", name));
  RETURN_IF_ERROR(CheckFree(context, snapshot::kSessionNames, "a session", name));
  RETURN_IF_ERROR(CheckFree(context, snapshot::kSnapshotNames, "a snapshot", name));
  return lease;
}

StatusOr<Lease> ClaimImageName(Context& context, const std::string& name) {
  RETURN_IF_ERROR(CheckName("image", name));
  ASSIGN_OR_RETURN(Lease lease, Hold(context, "image-name/", name));
  RETURN_IF_ERROR(CheckFree(context, snapshot::kImages, "an image", name));
  return lease;
}

}  // namespace snapvm::server
