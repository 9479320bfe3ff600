#include "clients/cli/path_history.h"

namespace snapvm::cli {

Status PrintPathHistory(Context&, const std::string&, const std::string&) {
  return absl::UnimplementedError("UNWRITTEN");
}

}  // namespace snapvm::cli
