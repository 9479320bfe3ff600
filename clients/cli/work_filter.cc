#include "clients/cli/work_filter.h"

#include <optional>

#include "base/text.h"
#include "clients/cli/format.h"
#include "clients/cli/worktree/baseline.h"
#include "proto/errors.h"

namespace snapvm::cli {
namespace {

// Empty if there is none.
StatusOr<std::string> WorkTreeOf(const Client& client, const std::string& ref) {
  StatusOr<v1::Session> session = client.GetSession(ref.substr(0, ref.find('@')));
  if (ReasonOf(session.status()) == v1::SESSION_NOT_FOUND) {
    ASSIGN_OR_RETURN(const v1::Snapshot snapshot, client.GetSnapshot(ref));
    if (snapshot.session_id().empty()) return std::string();
    session = client.GetSession(snapshot.session_id());
  }
  RETURN_IF_ERROR(session.status());
  return session->settings().work_tree();
}

}  // namespace

Option WorkOption() {
  return {"work", "", "only the work tree, without .git and the files that git ignores"};
}

StatusOr<v1::PathFilter> FindWorkFilter(const Client& client,
                                        const std::vector<std::string>& refs) {
  for (const std::string& ref : refs) {
    ASSIGN_OR_RETURN(std::optional<v1::PathFilter> filter, FindBaselineFilter(client, ref));
    if (filter) return *std::move(filter);
  }
  for (const std::string& ref : refs) {
    v1::PathFilter filter;
    ASSIGN_OR_RETURN(*filter.mutable_root(), WorkTreeOf(client, ref));
    if (filter.root().empty()) continue;
    PrintNotice("only .git is left out: ignore rules come from a directory that 'run' copied in");
    return filter;
  }
  return UsageError(Cat("--work: ", Quoted(refs.front()), " has no work tree; 'snapctl run' and ",
                        "'snapctl set SESSION --work-tree PATH' give a session one"));
}

std::string InWorkTree(const v1::PathFilter& filter, const std::string& path) {
  return path.empty() || path.starts_with('/') ? path : Cat(filter.root(), "/", path);
}

void NoteHiddenPaths(uint64_t count) {
  if (count == 0) return;
  PrintNotice(Cat("--work hid ", Pluralize(count, "changed path"),
                  "; an ignored directory, or .git, counts as one"));
}

}  // namespace snapvm::cli
