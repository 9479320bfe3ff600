#include "clients/cli/run/latest.h"

#include <unistd.h>

#include <climits>

#include "base/text.h"
#include "base/time.h"
#include "clients/cli/command.h"
#include "clients/cli/output.h"
#include "clients/cli/worktree/listing.h"
#include "proto/times.h"
#include "snapvm/token.h"

namespace snapvm::cli {
namespace {

constexpr char kDirectoryLabel[] = "run.directory";
constexpr char kHostLabel[] = "run.host";

}  // namespace

StatusOr<std::map<std::string, std::string>> RunLabels(const std::string& root) {
  char host[HOST_NAME_MAX + 1] = {};
  if (gethostname(host, sizeof host - 1) != 0) return ErrnoError("read this host's name");
  // A label is UTF-8, and a path need not be.
  return std::map<std::string, std::string>{{kDirectoryLabel, Printable(root, PATH_MAX)},
                                            {kHostLabel, Printable(host)}};
}

bool WasRun(const v1::Session& session) { return session.labels().contains(kDirectoryLabel); }

StatusOr<std::string> LatestRunSession(const Client& client) {
  ASSIGN_OR_RETURN(const worktree::Host here, worktree::FindHost("."));
  ASSIGN_OR_RETURN(const auto labels, RunLabels(here.root));
  v1::ListSessionsRequest request;
  request.mutable_selector()->insert(labels.begin(), labels.end());
  ASSIGN_OR_RETURN(const std::vector<v1::Session> sessions, client.ListSessions(request));
  ASSIGN_OR_RETURN(const v1::Token caller, TokenClient(client).Identify());
  const v1::Session* latest = nullptr;
  for (const v1::Session& session : sessions) {
    // Any token can give its own sessions these labels, and an admin sees those too.
    if (session.owner() != caller.name() || !session.origin().session_id().empty()) continue;
    if (latest == nullptr ||
        Between(latest->create_time(), session.create_time()) > Duration::zero()) {
      latest = &session;
    }
  }
  if (latest != nullptr) return latest->name();
  return UsageError(Cat("no session was run from ", labels.at(kDirectoryLabel),
                        "; name one of 'snapctl ls', or start one with 'snapctl run'"));
}

StatusOr<std::string> SessionOrLatest(const Client& client, const std::string& operand) {
  if (!operand.empty()) return operand;
  ASSIGN_OR_RETURN(std::string name, LatestRunSession(client));
  PrintNotice(Cat("using ", name, ", the latest session that was run from here"));
  return name;
}

}  // namespace snapvm::cli
