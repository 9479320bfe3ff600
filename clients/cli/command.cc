#include "clients/cli/command.h"

#include "absl/strings/cord.h"
#include "base/text.h"

namespace snapvm::cli {
namespace {

constexpr char kUsagePayload[] = "snapvm/usage";

}  // namespace

Option RequestIdOption() {
  return {"request-id", "ID", "makes a retry safe: with the same ID, nothing is done twice"};
}

Option LabelOption() {
  return {"label", "KEY=VALUE", "labels the step, and not the session", 0, /*repeatable=*/true};
}

Option SelectorOption() {
  return {"selector", "KEY=VALUE", "only the sessions that have this label", 'l',
          /*repeatable=*/true};
}

std::vector<Option> WithCwdEnvUserOptions(std::vector<Option> options) {
  options.insert(options.end(),
                 {{"cwd", "DIR", "the working directory; default: the image's", 'w'},
                  {"env", "NAME=VALUE", "sets a variable", 'e', /*repeatable=*/true},
                  {"user", "USER[:GROUP]", "runs as this user; default: the image's", 'u'}});
  return options;
}

Status UsageError(std::string_view message) {
  Status status = absl::InvalidArgumentError(ToAbsl(message));
  status.SetPayload(kUsagePayload, absl::Cord());
  return status;
}

bool IsUsageError(const Status& status) { return status.GetPayload(kUsagePayload).has_value(); }

}  // namespace snapvm::cli
