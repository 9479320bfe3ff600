// Runs a program in a jail. Nothing here belongs to one VMM. docs/security.md says what it stops.
//
// A program needs files to start, so its jail closes in two stages:
//
//   1. JailFactory::Start takes every step, but leaves system files in the root and a wider filter.
//   2. When the program has loaded what it needs, the caller calls Jail::EmptyRoot; has the program
//      close its files and pass JailFactory::final_filter() to InstallFilter; and calls
//      Jail::Check.
//
// Only after that may the program be given anything untrusted to run.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "vmm/jail/cgroups.h"
#include "vmm/jail/filter.h"
#include "vmm/jail/options.h"
#include "vmm/jail/plan.h"
#include "vmm/jail/users.h"
#include "vmm/spawner.h"

namespace snapvm::vmm::jail {

struct Program {
  // argv[0] is an absolute path without links. Any user must be allowed to run it.
  std::vector<std::string> argv;
  std::vector<std::string> environment;
  // As in SpawnOptions. At least the standard three.
  std::vector<int> fds = {-1, -1, -1};
  Limits limits;
};

// One process and its confinement. Destruction ends the first and undoes the second. Its errors
// name the step, and the flag that waives it.
class Jail {
 public:
  // A child of this process. It is the first of its pid namespace, so the kernel drops any signal
  // that it sends itself and has no handler for.
  const Child& process() const { return *process_; }

  Status EmptyRoot();

  // OK if every step that is not waived is in force. Follows EmptyRoot.
  Status Check() const;

 private:
  friend class JailFactory;

  Status AwaitProgram(int reports, Child jailer);

  Plan plan_;
  UserIdLock user_;
  Cgroups cgroups_;
  Fd root_;
  std::optional<int> filters_at_start_;
  std::optional<Child> process_;  // Last, so that it ends first.
};

// Makes jails. It must outlive them; their processes never outlive this one. Thread-safe.
class JailFactory {
 public:
  // `helper_directory` holds the jailer.
  static StatusOr<std::unique_ptr<JailFactory>> Open(const Options& options,
                                                     const std::string& helper_directory);

  // Returns when the program has begun to run.
  StatusOr<std::unique_ptr<Jail>> Start(const Program& program);

  // Empty if that step is waived.
  const std::string& final_filter() const { return filters_.final; }

 private:
  friend StatusOr<std::map<std::string, std::string>> FindFailingSteps(Options, const std::string&);

  Status Prepare(const std::string& helper_directory);
  StatusOr<std::unique_ptr<Jail>> Enter(const Program& program);

  Options options_;
  Fd jailer_;
  Filters filters_;
  std::map<std::string, CgroupParent> cgroup_parents_;  // By step.
  Spawner spawner_;
};

// Tries every step that is not waived. Returns, by step, the error of each that fails: with these
// waived too, a jail can be made.
StatusOr<std::map<std::string, std::string>> FindFailingSteps(Options options,
                                                              const std::string& helper_directory);

}  // namespace snapvm::vmm::jail
