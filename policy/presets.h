// Named lists of the hosts that common package registries and git hosts use. A preset is replaced
// by its rules when it is read, so a later release that extends one widens no stored policy.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::policy {

struct Preset {
  std::string_view name;
  std::string_view purpose;
  std::string_view hosts;  // As in a rule, with spaces between.
};

// By name.
std::span<const Preset> Presets();

// POLICY_INVALID if there is no such preset.
StatusOr<std::vector<v1::NetworkRule>> PresetRules(v1::Action action, std::string_view name);

}  // namespace snapvm::policy
