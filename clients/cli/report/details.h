// Reads the commands, output and changed files of a report's rows.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "base/status.h"
#include "clients/cli/report/report.h"
#include "snapvm/client.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::cli::report {

bool HasDetails(const Row& row);

// Whether nothing more can be read. Any other failure concerns one row, and is noted there: a guest
// that spoils its disk must not prevent the report.
bool EndsReport(const Status& status);

// Divides the page's byte budget for details. Half is reserved equally for each row, so that large
// output in early steps cannot starve later ones. The other half is first come, first served.
class DetailReader {
 public:
  // `rows` is how many will be read. `with_input` adds what commands were sent, and the values of
  // their environment.
  DetailReader(Client client, size_t rows, bool with_input, std::optional<v1::PathFilter> filter);

  // Adds to the details of a row that HasDetails. `ref` is what finds its session.
  Status Read(const Session& session, const std::string& ref, Row& row);

  // How many outputs and diffs could not be read.
  size_t failures() const { return failures_; }
  // How many changed paths the filter hid, summed over the rows.
  uint64_t hidden_paths() const { return hidden_paths_; }

 private:
  Status ReadStep(const Session& session, const std::string& ref, const Row& row, size_t scale,
                  Details& details) const;
  Status ReadFiles(const Row& row, size_t scale, Details& details);

  const Client client_;
  const bool with_input_;
  const std::optional<v1::PathFilter> filter_;
  const size_t share_bytes_;
  size_t spare_bytes_;
  size_t failures_ = 0;
  uint64_t hidden_paths_ = 0;
  // The latest snapshot of the session being read that is known to be there.
  std::string session_id_;
  std::string present_snapshot_;
};

}  // namespace snapvm::cli::report
