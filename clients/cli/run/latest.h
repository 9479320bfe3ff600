// Ties a session to the directory that it was run from, so that later commands need no operand.
#pragma once

#include <map>
#include <string>

#include "base/status.h"
#include "snapvm/client.h"

namespace snapvm::cli {

// The labels for a session that has a copy of `root`, which is a LocalTree's.
StatusOr<std::map<std::string, std::string>> RunLabels(const std::string& root);

// Whether it has those labels, of any directory.
bool WasRun(const v1::Session& session);

// The name of the caller's newest session that has a copy of what `run` would copy from here, on
// this host. Its forks do not count. A UsageError that says what to do if there is none.
StatusOr<std::string> LatestRunSession(const Client& client);

// `operand`, or that session if it is empty, which is then named on standard error.
StatusOr<std::string> SessionOrLatest(const Client& client, const std::string& operand);

}  // namespace snapvm::cli
