#include "clients/cli/new_session.h"

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/policy/flags.h"

namespace snapvm::cli {
namespace {

// To the API, 0 means the default. A user who writes it does not mean that.
StatusOr<uint64_t> SizeOrDefault(const Context& context, const std::string& option) {
  ASSIGN_OR_RETURN(const std::optional<uint64_t> size, context.Size(option));
  if (size == 0) return UsageError(Cat("--", option, " cannot be 0; write it like 512M or 4G"));
  // Sizes such as 1.3G are no whole number of MiB. Smaller ones are left for the daemon to refuse.
  const uint64_t bytes = size.value_or(0);
  return bytes < kMiB ? bytes : (bytes + kMiB - 1) / kMiB * kMiB;
}

}  // namespace

std::vector<Option> WithNewSessionOptions(std::vector<Option> options) {
  options.insert(options.end(), {{"memory", "SIZE", "128M to 32G; default: 512M"},
                                 {"disk", "SIZE", "up to 1T, taking space as used; default: 4G"},
                                 {"cpus", "COUNT", "1 to 8; default: 1"}});
  return WithPolicyOptions(std::move(options));
}

StatusOr<v1::Machine> ReadMachine(const Context& context) {
  ASSIGN_OR_RETURN(const uint64_t memory, SizeOrDefault(context, "memory"));
  ASSIGN_OR_RETURN(const uint64_t disk, SizeOrDefault(context, "disk"));
  ASSIGN_OR_RETURN(const std::optional<uint64_t> cpus, context.Number("cpus", 1, UINT32_MAX));
  v1::Machine machine;
  machine.set_memory_bytes(memory);
  machine.set_disk_bytes(disk);
  machine.set_cpus(cpus.value_or(0));
  return machine;
}

StatusOr<v1::CreateSessionRequest> ReadNewSession(const Context& context) {
  v1::CreateSessionRequest request;
  request.set_image(context.Value("image"));
  ASSIGN_OR_RETURN(*request.mutable_machine(), ReadMachine(context));
  ASSIGN_OR_RETURN(const std::optional<v1::Policy> policy, ReadPolicyOptions(context));
  if (policy) *request.mutable_policy() = *policy;
  return request;
}

}  // namespace snapvm::cli
