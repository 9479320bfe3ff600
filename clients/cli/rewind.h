// rewind, and what its callers are told.
#pragma once

#include <string>
#include <vector>

#include "clients/cli/command.h"
#include "snapvm/v1/session.pb.h"

namespace snapvm::cli {

Command RewindCommand();

// Printable lines on what a rewind could not undo. None if there is nothing.
std::vector<std::string> DescribeOutsideEffects(const v1::OutsideEffects& effects);

// Says how to let the agents of these sessions go on, if any is held.
void NoteHeldAgents(const std::vector<v1::Session>& sessions);

}  // namespace snapvm::cli
