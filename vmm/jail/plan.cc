#include "vmm/jail/plan.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "base/fd.h"
#include "base/text.h"

namespace snapvm::vmm::jail {
namespace {

std::pair<std::string, std::string> SplitAtEquals(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) return {};
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

bool SetField(Plan& plan, const std::string& key, const std::string& value) {
  if (key == "user") return absl::SimpleAtoi(value, &plan.user);
  if (key == "fds") return absl::SimpleAtoi(value, &plan.fd_count);
  if (key == "waive") return plan.waived.insert(value).second;
  if (key == "cgroup") return plan.cgroup_files.insert(SplitAtEquals(value)).second;
  if (key == "show") {
    plan.visible_paths.push_back(value);
  } else if (key == "arg") {
    plan.argv.push_back(value);
  } else if (key == "env") {
    plan.environment.push_back(value);
  } else {
    return false;
  }
  return true;
}

}  // namespace

std::vector<std::string> EncodePlan(const Plan& plan) {
  std::vector<std::string> words = {Cat("user=", plan.user), Cat("fds=", plan.fd_count)};
  const auto add = [&words](const char* key, const auto& values) {
    for (const std::string& value : values) words.push_back(Cat(key, "=", value));
  };
  add("waive", plan.waived);
  add("show", plan.visible_paths);
  add("arg", plan.argv);
  add("env", plan.environment);
  for (const auto& [step, file] : plan.cgroup_files) {
    words.push_back(Cat("cgroup=", step, "=", file));
  }
  return words;
}

StatusOr<Plan> DecodePlan(std::span<char* const> arguments) {
  Plan plan;
  for (const char* word : arguments) {
    const auto [key, value] = SplitAtEquals(word);
    if (!SetField(plan, key, value)) {
      return absl::InvalidArgumentError(Cat("unexpected ", Quoted(word)));
    }
  }
  if (plan.fd_count < 3) return absl::InvalidArgumentError("it was given no plan");
  return plan;
}

Status SendReport(const Plan& plan, const Report& report, int passed) {
  return SendWithFd(plan.report_fd(), {reinterpret_cast<const char*>(&report), sizeof report},
                    passed);
}

}  // namespace snapvm::vmm::jail
