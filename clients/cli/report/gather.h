// Verifies a session and its relatives, and reads from the daemon what their report holds.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "base/status.h"
#include "clients/cli/output.h"
#include "clients/cli/report/report.h"
#include "clients/cli/report/timeline.h"
#include "snapvm/client.h"
#include "snapvm/v1/audit.pb.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::cli::report {

struct Request {
  std::string session;
  v1::Trust trust;
  bool pages = false;
  bool with_forks = true;
  bool with_input = false;
  std::optional<v1::PathFilter> filter;  // For the changed files of all its sessions.
  StepRange range;                       // Of that session's steps.
};

struct Gathered {
  Report report;
  // The first that failed, or else that of the session that was asked for.
  v1::Verification verification;
  // How many outputs and diffs could not be read. Their rows say why.
  size_t failures = 0;
};

// A record that fails its check is no error: the report says so, and shows what can be read.
StatusOr<Gathered> Gather(const Client& client, const Request& request, ProgressBar& progress);

}  // namespace snapvm::cli::report
