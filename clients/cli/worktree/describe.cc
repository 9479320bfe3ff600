#include "clients/cli/worktree/describe.h"

#include "base/text.h"
#include "clients/cli/file_text.h"
#include "snapvm/disk.h"

namespace snapvm::cli::worktree {
namespace {

using google::protobuf::Struct;

std::string ShownPath(const std::string& path) { return Printable(QuotePath(path), SIZE_MAX); }

std::string Letter(const TreeChange& change, const std::string& path) {
  return !change.before.at(path).exists() ? "A" : change.after.at(path).exists() ? "M" : "D";
}

std::string NameLines(const TreeChange& change) {
  std::string text;
  for (const auto& [path, entry] : change.after) {
    text += Cat(Letter(change, path), "\t", ShownPath(path), "\n");
  }
  return text;
}

std::string ConflictLines(const std::vector<Remark>& conflicts) {
  std::string text;
  for (const Remark& conflict : conflicts) {
    text +=
        Cat("CONFLICT (", conflict.reason, "): Merge conflict in ", ShownPath(conflict.path), "\n");
  }
  return text;
}

const char* JoinName(Join::Kind kind) {
  switch (kind) {
    case Join::kFastForward:
      return "fast-forward";
    case Join::kMerge:
      return "merge";
    case Join::kRebase:
      return "rebase";
    case Join::kConflict:
      return "merge with conflicts";
    default:
      return "none";
  }
}

// A commit can hold what no file shows, so those of its paths are named too.
std::string CommitLines(const Plan& plan) {
  std::string text;
  for (const Commit& commit : plan.commits) {
    text += Cat("commit ", commit.id.substr(0, 12), " ", Printable(commit.subject), "\n");
    for (const auto& [path, entry] : commit.writes) {
      if (!plan.files.after.contains(path)) text += Cat("  also has ", ShownPath(path), "\n");
    }
  }
  return text;
}

StatusOr<std::string> DiffLines(Job& job, const TreeChange& change, Detail detail, bool color) {
  if (change.after.empty()) return std::string();
  ASSIGN_OR_RETURN(const std::string before, job.objects.WriteTree(change.before));
  ASSIGN_OR_RETURN(const std::string after, job.objects.WriteTree(change.after));
  // Wide enough that no name is cut short.
  ASSIGN_OR_RETURN(const std::string diff,
                   detail == Detail::kStat
                       ? job.objects.Run({"diff-tree", "-r", "--stat=20000",
                                          "--stat-graph-width=30", "--summary", before, after})
                       : job.objects.Run({"diff-tree", "-r", "-p", "-M", before, after}));
  return detail == Detail::kStat ? PrintableLines(diff + "\n") : PatchForTerminal(diff, color);
}

Struct& AddObject(Struct& json, const std::string& list) {
  return *(*json.mutable_fields())[list].mutable_list_value()->add_values()->mutable_struct_value();
}

void SetText(Struct& json, const std::string& key, const std::string& value) {
  (*json.mutable_fields())[key].set_string_value(value);
}

void AddRemarks(Struct& json, const std::string& list, const std::vector<Remark>& remarks) {
  (*json.mutable_fields())[list].mutable_list_value();
  for (const Remark& remark : remarks) {
    Struct& item = AddObject(json, list);
    SetText(item, "path", ShownPath(remark.path));
    SetText(item, "reason", Printable(remark.reason));
  }
}

void AddFiles(Struct& json, const std::string& list, const TreeChange& files) {
  (*json.mutable_fields())[list].mutable_list_value();
  for (const auto& [path, entry] : files.after) {
    Struct& item = AddObject(json, list);
    SetText(item, "path", ShownPath(path));
    SetText(item, "status", Letter(files, path));
  }
}

Struct CommonJson(const TreeChange& files, const std::vector<Remark>& conflicts,
                  const Words& notices) {
  Struct json;
  AddFiles(json, "files", files);
  AddRemarks(json, "conflicts", conflicts);
  auto& list = *(*json.mutable_fields())["notices"].mutable_list_value();
  for (const std::string& notice : notices) list.add_values()->set_string_value(Printable(notice));
  return json;
}

}  // namespace

StatusOr<std::string> DescribePlan(Job& job, const Plan& plan, Detail detail, bool color) {
  std::string text = CommitLines(plan);
  if (detail == Detail::kNames) {
    text += NameLines(plan.files);
    for (const auto& [path, entry] : plan.only_committed.after) {
      text +=
          Cat("  as committed: ", Letter(plan.only_committed, path), " ", ShownPath(path), "\n");
    }
  } else {
    ASSIGN_OR_RETURN(const std::string files, DiffLines(job, plan.files, detail, color));
    ASSIGN_OR_RETURN(const std::string more, DiffLines(job, plan.only_committed, detail, color));
    text += Cat(files, more.empty() ? "" : "as committed:\n", more);
  }
  return text + ConflictLines(plan.conflicts);
}

std::string DescribeSync(const SyncPlan& plan) {
  return Cat(plan.new_head.empty() ? "" : Cat("HEAD is now ", plan.new_head.substr(0, 12), "\n"),
             NameLines(plan.files), ConflictLines(plan.conflicts));
}

Words ListNotices(const Plan& plan) {
  Words notices = plan.notices;
  for (const Remark& remark : plan.left_out) {
    notices.push_back(Cat("left out ", Quoted(remark.path), ": ", remark.reason));
  }
  for (const Remark& remark : plan.notable) {
    notices.push_back(Cat("warning: review ", Quoted(remark.path), ": ", remark.reason));
  }
  return notices;
}

Struct PlanToJson(const Job& job, const Plan& plan) {
  Struct json = CommonJson(plan.files, plan.conflicts, plan.notices);
  SetText(json, "snapshot", job.snapshot());
  SetText(json, "join", JoinName(plan.join.kind));
  (*json.mutable_fields())["commits"].mutable_list_value();
  for (const Commit& commit : plan.commits) {
    Struct& item = AddObject(json, "commits");
    SetText(item, "id", commit.id);
    SetText(item, "subject", Printable(commit.subject));
    auto& paths = *(*item.mutable_fields())["paths"].mutable_list_value();
    for (const auto& [path, entry] : commit.writes) {
      paths.add_values()->set_string_value(ShownPath(path));
    }
  }
  AddFiles(json, "asCommitted", plan.only_committed);
  AddRemarks(json, "leftOut", plan.left_out);
  AddRemarks(json, "review", plan.notable);
  (*json.mutable_fields())["hiddenPaths"].set_number_value(plan.hidden_paths);
  return json;
}

Struct SyncToJson(const SyncPlan& plan) {
  Struct json = CommonJson(plan.files, plan.conflicts, plan.notices);
  SetText(json, "head", plan.new_head);
  return json;
}

}  // namespace snapvm::cli::worktree
