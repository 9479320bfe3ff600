// The .git that a guest gets. It is made anew from what is known to be harmless, and never copied.
#pragma once

#include <string>

#include "clients/cli/worktree/listing.h"
#include "clients/cli/worktree/upload.h"

namespace snapvm::cli::worktree {

// Adds the branches, tags and remote branches with their history, HEAD, the index, the ignore rules
// and a configuration.
Status SendGitDirectory(const Host& host, Scratch& scratch, TreeSender& sender);

// A remote's address without its credentials. Empty if it is of a kind that may hide some.
std::string PublicUrl(const std::string& url);

}  // namespace snapvm::cli::worktree
