// Plans as text for people, and as JSON. Every name and line from a guest is made printable.
#pragma once

#include <string>

#include "clients/cli/worktree/plan.h"
#include "clients/cli/worktree/sync.h"
#include "google/protobuf/struct.pb.h"

namespace snapvm::cli::worktree {

enum class Detail { kNames, kStat, kPatch };

// The commits, the files and the conflicts.
StatusOr<std::string> DescribePlan(Job& job, const Plan& plan, Detail detail, bool color);
std::string DescribeSync(const SyncPlan& plan);

// What is left out and what to look at, a line each.
Words ListNotices(const Plan& plan);

google::protobuf::Struct PlanToJson(const Job& job, const Plan& plan);
google::protobuf::Struct SyncToJson(const SyncPlan& plan);

}  // namespace snapvm::cli::worktree
