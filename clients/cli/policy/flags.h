// The options by which a command is given a policy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "clients/cli/arguments.h"
#include "clients/cli/command.h"
#include "snapvm/v1/policy.pb.h"

namespace snapvm::cli {

// --secret, --turn and the other options on requests, and what they add to a policy.
std::vector<Option> RequestOptions();
Status AddRequestOptions(const Arguments& arguments, v1::Policy& policy);

// `options`, and those, --allow, --ask, --deny and --policy.
std::vector<Option> WithPolicyOptions(std::vector<Option> options);

// The file's policy with the other options' rules added. Unset if none of them was given.
StatusOr<std::optional<v1::Policy>> ReadPolicyOptions(const Arguments& arguments);

// Adds the network rules that `hosts` spell. A bad one is a UsageError that begins with `what`.
Status AddHostRules(const std::string& what, v1::Action action,
                    const std::vector<std::string>& hosts, v1::Policy& policy);

// What is in a policy file or a manifest. "-" is standard input.
StatusOr<std::string> ReadDocument(const std::string& path);

// A policy file, in TOML.
StatusOr<v1::Policy> ReadPolicyFile(const std::string& path);

}  // namespace snapvm::cli
