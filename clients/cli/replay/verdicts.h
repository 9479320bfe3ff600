// The results of a replay in words.
#pragma once

#include <string>

#include "snapvm/v1/replay.pb.h"

namespace snapvm::cli {

// A line for the step, and indented lines on how it differs or why it cannot be compared.
std::string RenderStepReplay(const v1::StepReplay& replay, bool color);

// One line, which names the first difference.
std::string RenderReplaySummary(const v1::ReplaySummary& summary);

}  // namespace snapvm::cli
