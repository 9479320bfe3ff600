// snapctl's commands, by topic.
#pragma once

#include "clients/cli/command.h"

namespace snapvm::cli {

void AddSessionCommands(Commands& commands);  // create, fork, rewind, pause, resume, set, label, rm
void AddExecCommands(Commands& commands);     // exec, shell, ps, attach, kill
void AddForwardCommand(Commands& commands);   // forward
void AddSshCommands(Commands& commands);      // ssh-config, ssh-proxy
void AddFileCommands(Commands& commands);     // cp, file ...
void AddWorkTreeCommands(Commands& commands);     // changes, apply, sync
void AddSnapshotCommands(Commands& commands);     // snapshot ...
void AddReportCommands(Commands& commands);       // ls, show, stats
void AddHistoryCommands(Commands& commands);      // log, tree
void AddTranscriptCommand(Commands& commands);    // transcript
void AddPolicyCommands(Commands& commands);       // policy ...
void AddApprovalCommands(Commands& commands);     // approvals, approve, reject
void AddTokenCommands(Commands& commands);        // token ...
void AddSecretCommands(Commands& commands);       // secret ...
void AddDiskCommands(Commands& commands);         // cat, files, diff
void AddInspectionCommands(Commands& commands);   // inspect, bisect
void AddReplayCommands(Commands& commands);       // play, replay
void AddAuditCommands(Commands& commands);        // audit, and its verify, export and import
void AddHoldCommands(Commands& commands);         // audit hold, release and holds
void AddStoreCommands(Commands& commands);        // gc, fsck, backup
void AddRemoteCommands(Commands& commands);       // remote ..., push, pull
void AddPurgeCommands(Commands& commands);        // purge
void AddAuditReportCommands(Commands& commands);  // audit report
void AddMcpCommand(Commands& commands);           // mcp
void AddServeCommand(Commands& commands);         // serve
void AddPreviewCommand(Commands& commands);       // preview
void AddDoctorCommand(Commands& commands);        // doctor

}  // namespace snapvm::cli
