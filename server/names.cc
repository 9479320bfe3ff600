#include "server/names.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "server/checks.h"

namespace snapvm::server {
namespace {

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

StatusOr<Lease> ClaimName(Context& context, std::string_view kind, const std::string& name) {
  RETURN_IF_ERROR(CheckName(kind, name));
  if (name.size() == snapshot::kIdDigits && std::ranges::all_of(name, absl::ascii_isxdigit)) {
    return Error(v1::INVALID_REQUEST,
                 Cat("the name ", Quoted(name), " could be taken for an id; choose another"));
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
