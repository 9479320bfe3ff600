// snapctl image build.
#pragma once

#include "clients/cli/command.h"

namespace snapvm::cli {

Command ImageBuildCommand();

}  // namespace snapvm::cli
