// snapctl image build.
#pragma once

#include <string>

#include "clients/cli/command.h"
#include "clients/cli/context.h"

namespace snapvm::cli {

Command ImageBuildCommand();

// Makes the image that `start` names from a preset, with any --include and --kernel of `context`.
StatusOr<v1::Image> BuildPreset(const Context& context, v1::ImportImageRequest::Start start,
                                const std::string& preset);

}  // namespace snapvm::cli
