#include "clients/cli/rewind.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"

namespace snapvm::cli {
namespace {

constexpr int kMaxEffectsShown = 20;
constexpr size_t kMaxEffectBytes = 200;
constexpr size_t kMaxHeldNamed = 8;

void WarnOfOutsideEffects(const v1::OutsideEffects& effects) {
  for (const std::string& line : DescribeOutsideEffects(effects)) PrintNotice(line);
}

Status RewindFiles(Context& context) {
  v1::RestoreFilesRequest request;
  request.set_session(context.operand(0));
  request.set_ref(context.operand(1));
  request.set_path(context.Value("path"));
  RETURN_IF_ERROR(context.DescribeStep(request));
  ProgressBar bar;
  bar.Update("restoring");
  ASSIGN_OR_RETURN(const v1::RestoreFilesResponse response, context.client().RestoreFiles(request));
  bar.Clear();
  WarnIfUnsynced(response.step());
  if (IsTerminal(STDERR_FILENO)) {
    PrintNotice(Cat("restored ", Pluralize(response.changed_paths(), "path"), ", as step ",
                    response.step().number(), "; to undo: snapctl rewind ", request.session(), " ",
                    ShortId(response.step().snapshot_before()), " --files",
                    context.Has("path") ? " --path " + Quoted(request.path()) : ""));
  }
  WarnOfOutsideEffects(response.outside());
  return context.PrintResult(response, "");
}

Status Rewind(Context& context) {
  if (context.Has("path") && !context.Has("files")) {
    return UsageError("rewind: --path needs --files, since a whole rewind puts back everything");
  }
  // An unset variable in a script must not come to mean the whole work tree.
  if (context.Has("path") && context.Value("path").empty()) {
    return UsageError("rewind: --path is empty; leave it out to restore the whole work tree");
  }
  if (context.Has("files")) return RewindFiles(context);
  v1::RewindSessionRequest request;
  request.set_session(context.operand(0));
  request.set_ref(context.operand(1));
  RETURN_IF_ERROR(context.DescribeStep(request));
  ASSIGN_OR_RETURN(const v1::RewindSessionResponse response,
                   context.client().RewindSession(request));
  WarnIfUnsynced(response.step());
  if (IsTerminal(STDERR_FILENO)) {
    PrintNotice(Cat("rewound, as step ", response.step().number(), "; to undo: snapctl rewind ",
                    response.session().name(), " ", ShortId(response.step().snapshot_before())));
  }
  WarnOfOutsideEffects(response.outside());
  NoteHeldAgents({response.session()});
  return context.PrintResult(response, "");
}

}  // namespace

std::vector<std::string> DescribeOutsideEffects(const v1::OutsideEffects& effects) {
  std::vector<std::string> lines;
  const auto list = [&](const auto& connections, uint64_t count) {
    const int shown = std::min(connections.size(), kMaxEffectsShown);
    for (int i = 0; i < shown; ++i) {
      const v1::Connection& connection = connections[i];
      const uint32_t status = connection.request().status();
      lines.push_back(Cat("  ", FormatTime(connection.start_time()), "  ",
                          Printable(FormatConnection(connection), kMaxEffectBytes),
                          !connection.has_request() ? ""
                          : status == 0             ? " (no answer)"
                                                    : Cat(" (", status, ")")));
    }
    if (count > static_cast<uint64_t>(shown)) lines.push_back("  and more, which the log has");
  };
  if (effects.request_count() > 0) {
    lines.push_back(Cat("not undone: ", Pluralize(effects.request_count(), "request"),
                        " that may have changed something outside:"));
    list(effects.requests(), effects.request_count());
  }
  if (!effects.uninspected().empty()) {
    lines.emplace_back("not known: what was sent on connections that were not inspected:");
    list(effects.uninspected(), effects.uninspected_size());
  }
  if (!effects.gap().empty()) lines.push_back("not known: " + Printable(effects.gap()));
  return lines;
}

void NoteHeldAgents(const std::vector<v1::Session>& sessions) {
  std::vector<std::string> names;
  for (const v1::Session& session : sessions) {
    if (session.turns_held()) names.push_back(session.name());
  }
  if (names.empty()) return;
  PrintNotice(Cat(names.size() == 1 ? "the agent's" : "each agent's",
                  " next request to its model waits until: snapctl resume ",
                  names.size() > kMaxHeldNamed ? "NAME..." : absl::StrJoin(names, " ")));
}

Command RewindCommand() {
  return {.name = "rewind",
          .operands = "SESSION REF",
          .summary = "puts a session, or only its files, back to a snapshot",
          .details =
              "This is a new step. The present state is saved first, and no history is lost. "
              "An agent that it brings back waits for 'snapctl resume'. With --files, "
              "processes go on as they are, and the work tree becomes what it was in REF, "
              "with its .git and ignored files.\n\n"
              "Requests since REF that may have changed something outside are listed on "
              "stderr. No rewind undoes them.",
          .options = {{"files", "", "puts back files alone, by default the work tree's"},
                      {"path", "PATH",
                       "with --files, only this; a relative path starts at the work tree"},
                      LabelOption(),
                      RequestIdOption()},
          .examples = {"snapctl rewind work work@12", "snapctl rewind work try-2",
                       "snapctl rewind work work@12^ --files --path src"},
          .run = Rewind};
}

}  // namespace snapvm::cli
