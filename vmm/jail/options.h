// What an operator decides about the jail. docs/security.md explains each step.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::vmm::jail {

// Each number is both a user id and a group id.
struct UserRange {
  // Above the subordinate ids that useradd hands out, and those that systemd gives to containers.
  uint32_t first = 1'900'000'000;
  uint32_t last = 1'900'131'071;
};

struct Options {
  // Steps that are not even tried.
  std::set<std::string> waived;
  UserRange users;
};

// In the order in which they are taken.
std::vector<std::string> StepsInForce(const Options& options);
std::vector<std::string> StepsWaived(const Options& options);

// Adds the steps in "NAME,NAME" to those that are waived.
Status Waive(std::string_view names, Options& options);

// Reads "FIRST-LAST".
StatusOr<UserRange> ParseUserRange(std::string_view text);

}  // namespace snapvm::vmm::jail
