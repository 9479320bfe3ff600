#include "clients/cli/history.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "clients/cli/log.h"
#include "proto/json.h"

namespace snapvm::cli {
namespace {

// Deeper forks are drawn at this depth, so that a long chain does not print a square of spaces.
constexpr size_t kMaxTreeDepth = 32;

// A session or a snapshot, at a step of the session above it.
struct Branch {
  uint64_t step = 0;
  const v1::Session* session = nullptr;
  const v1::Snapshot* snapshot = nullptr;
};

std::vector<Table::Cell> TreeRow(const std::string& lead, const Branch& branch) {
  if (branch.snapshot != nullptr) {
    const std::string names = absl::StrJoin(branch.snapshot->names(), ", ");
    const std::string id = ShortId(branch.snapshot->id());
    return {lead + (names.empty() ? id : names), {"snapshot", Color::kDim}, id};
  }
  const v1::Session& session = *branch.session;
  const v1::Origin& origin = session.origin();
  std::string detail = Cat("at step ", session.last_step());
  if (lead.empty()) absl::StrAppend(&detail, ", image ", session.image());
  if (lead.empty() && !origin.session_name().empty()) {
    absl::StrAppend(&detail, ", forked from ", origin.session_name(), "@", origin.step());
  }
  if (!session.owner().empty()) absl::StrAppend(&detail, ", owner ", session.owner());
  return {lead + session.name(), SessionState(session), detail};
}

// Adds the removed sessions that the others, or the snapshots, descend from.
Status AddAncestors(const Client& client, const std::vector<v1::Snapshot>& snapshots,
                    std::vector<v1::Session>& sessions) {
  std::set<std::string> seen = {""};
  std::vector<std::string> wanted;
  for (const v1::Session& session : sessions) {
    seen.insert(session.id());
    wanted.push_back(session.origin().session_id());
  }
  for (const v1::Snapshot& snapshot : snapshots) wanted.push_back(snapshot.session_id());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!seen.insert(wanted[i]).second) continue;
    StatusOr<v1::Session> ancestor = client.GetSession(wanted[i]);
    if (absl::IsNotFound(ancestor.status())) continue;
    RETURN_IF_ERROR(ancestor.status());
    wanted.push_back(ancestor->origin().session_id());
    sessions.push_back(*std::move(ancestor));
  }
  return OkStatus();
}

template <typename Message>
StatusOr<std::string> ToJsonArray(const std::vector<Message>& messages) {
  std::vector<std::string> items;
  for (const Message& message : messages) {
    ASSIGN_OR_RETURN(items.emplace_back(), ToJson(message));
  }
  return Cat("[", absl::StrJoin(items, ","), "]");
}

Status Tree(Context& context) {
  ASSIGN_OR_RETURN(std::vector<v1::Session> sessions, context.client().ListSessions());
  if (context.Has("removed")) {
    v1::ListSessionsRequest of_removed;
    of_removed.set_removed(true);
    ASSIGN_OR_RETURN(const std::vector<v1::Session> removed,
                     context.client().ListSessions(of_removed));
    // One that was removed between the two calls is in both lists.
    std::set<std::string> ids;
    for (const v1::Session& session : removed) ids.insert(session.id());
    std::erase_if(sessions, [&](const v1::Session& session) { return ids.contains(session.id()); });
    sessions.insert(sessions.end(), removed.begin(), removed.end());
  }
  v1::ListSnapshotsRequest request;
  request.set_kept_only(true);
  ASSIGN_OR_RETURN(const std::vector<v1::Snapshot> snapshots,
                   context.client().ListSnapshots(request));
  RETURN_IF_ERROR(AddAncestors(context.client(), snapshots, sessions));
  if (!context.json()) return Print(RenderTree(sessions, snapshots, UseColor()));
  ASSIGN_OR_RETURN(const std::string session_array, ToJsonArray(sessions));
  ASSIGN_OR_RETURN(const std::string snapshot_array, ToJsonArray(snapshots));
  return Print(Cat(R"({"sessions":)", session_array, R"(,"snapshots":)", snapshot_array, "}\n"));
}

}  // namespace

std::string RenderTree(const std::vector<v1::Session>& sessions,
                       const std::vector<v1::Snapshot>& snapshots, bool color) {
  std::map<std::string, std::vector<Branch>> below;  // By session id.
  for (const v1::Session& session : sessions) below[session.id()];
  std::vector<Branch> roots;
  const auto hang = [&](const std::string& parent, const Branch& branch) {
    (below.contains(parent) ? below[parent] : roots).push_back(branch);
  };
  for (const v1::Snapshot& snapshot : snapshots) {
    hang(snapshot.session_id(), {.step = snapshot.step(), .snapshot = &snapshot});
  }
  for (const v1::Session& session : sessions) {
    hang(session.origin().session_id(), {.step = session.origin().step(), .session = &session});
  }

  struct Line {
    Branch branch;
    size_t depth = 0;
    std::string lead;    // What comes before its own name,
    std::string indent;  // and before the branches below it.
  };
  std::vector<Line> pending;
  // A bundle can claim origins that make a ring, which hangs from no root. Those come last.
  for (auto session = sessions.rbegin(); session != sessions.rend(); ++session) {
    pending.push_back({{.session = &*session}});
  }
  std::set<const v1::Session*> drawn;
  for (auto root = roots.rbegin(); root != roots.rend(); ++root) pending.push_back({*root});
  Table table;
  while (!pending.empty()) {
    const Line line = std::move(pending.back());
    pending.pop_back();
    if (line.branch.session != nullptr && !drawn.insert(line.branch.session).second) continue;
    table.AddRow(TreeRow(line.lead, line.branch));
    if (line.branch.session == nullptr) continue;
    std::vector<Branch>& branches = below[line.branch.session->id()];
    std::stable_sort(branches.begin(), branches.end(),
                     [](const Branch& a, const Branch& b) { return a.step < b.step; });
    for (auto branch = branches.rbegin(); branch != branches.rend(); ++branch) {
      const bool last = branch == branches.rbegin();
      const bool deep = line.depth >= kMaxTreeDepth;
      pending.push_back({*branch, line.depth + 1,
                         Cat(line.indent, last ? "└─ " : "├─ ",
                             deep ? line.branch.session->name() : "", "@", branch->step, " "),
                         Cat(line.indent, deep   ? ""
                                          : last ? "   "
                                                 : "│  ")});
    }
  }
  return table.Render(color);
}

void AddHistoryCommands(Commands& commands) {
  commands.push_back(LogCommand());
  commands.push_back({.name = "tree",
                      .summary = "draws which session was forked from which",
                      .details = "Forks and kept snapshots stand under their session, after the "
                                 "step (@N) that they come from. A removed session shows for as "
                                 "long as something stands under it.",
                      .options = {{"removed", "", "shows every removed session that is on record"}},
                      .examples = {"snapctl tree"},
                      .run = Tree});
}

}  // namespace snapvm::cli
