// The parts of copying in that `sync` and tests share.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "clients/cli/worktree/copy_in.h"
#include "clients/cli/worktree/record.h"
#include "clients/cli/worktree/upload.h"

namespace snapvm::cli::worktree {

// `sizes` is by path. The error names the largest directories.
Status CheckTreeSize(const std::map<std::string, uint64_t>& sizes, uint64_t history_bytes,
                     const TreeLimits& limits);

// Adds the listing's files and its .git, and returns the record of what was added.
StatusOr<Record> SendTree(const Listing& listing, Scratch& scratch, TreeSender& sender);

}  // namespace snapvm::cli::worktree
