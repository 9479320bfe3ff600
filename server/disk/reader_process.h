// One jailed reader of disks, from the daemon's side. A disk may take it over, so whatever it says
// is bounded and checked.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/helper/process.h"
#include "snapshot/volume.h"
#include "snapvm/reader/reader.pb.h"

namespace snapvm::server {

// For one thread at a time. Destruction ends the process.
class ReaderProcess {
 public:
  struct Work {
    // Run adds the disks' sizes and differences.
    reader::Job job;
    snapshot::Volumes& volumes;
    // The only pages that the reader can have.
    std::vector<snapshot::Volume> disks;
    // Time in `take` does not count, and each piece of a file starts the count again.
    Duration time_limit{};
    std::function<bool()> cancelled;
    // Is given each `data`, `file` or `change`, whichever answers the job, with its payload.
    std::function<Status(reader::Report&, std::string& payload)> take;
    // Is given the job's last report. Optional.
    std::function<void(const reader::Report::Done&)> on_done;
  };

  static StatusOr<std::unique_ptr<ReaderProcess>> Start(HelperLauncher& launcher);

  explicit ReaderProcess(HelperProcess process) : process_(std::move(process)) {}

  // Returns whether a diff left changes out.
  StatusOr<bool> Run(Work work);

  // Whether it waits for a job. If not, it is good for nothing.
  bool ready() const { return !in_job_ && process_.quiet(); }

 private:
  Status DescribeDisks(Work& work);
  Status Await(const Work& work, Deadline deadline) const;
  Status Answer(const Work& work, const reader::Report::Fetch& fetch, Deadline deadline) const;

  HelperProcess process_;
  bool in_job_ = false;
  std::optional<snapshot::Volume> last_compared_;  // The first disk of the latest diff.
};

// Whether `report` is a result that `job` can have. Makes its text printable.
bool CheckResult(const reader::Job& job, reader::Report& report, const std::string& payload);

}  // namespace snapvm::server
