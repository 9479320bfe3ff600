// snapctl's commands, by topic.
#pragma once

#include "clients/cli/command.h"

namespace snapvm::cli {

void AddSessionCommands(Commands& commands);   // create, fork, rewind, pause, resume, set, rm
void AddExecCommands(Commands& commands);      // exec, shell, ps, attach, kill
void AddForwardCommand(Commands& commands);    // forward
void AddFileCommands(Commands& commands);      // cp, file ...
void AddSnapshotCommands(Commands& commands);  // snapshot ...
void AddReportCommands(Commands& commands);    // ls, show, stats
void AddHistoryCommands(Commands& commands);   // log, tree
void AddDoctorCommand(Commands& commands);     // doctor

}  // namespace snapvm::cli
