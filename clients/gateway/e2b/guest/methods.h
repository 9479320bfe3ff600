// The handlers for each of envd's methods and paths.
#pragma once

#include "clients/gateway/e2b/guest/guest_call.h"

namespace snapvm::gateway::envd {

// process.Process
Status StartProcess(GuestCall& call);
Status ConnectToProcess(GuestCall& call);
Status ListProcesses(GuestCall& call);
Status SendInput(GuestCall& call);
Status StreamInput(GuestCall& call);
Status CloseStdin(GuestCall& call);
Status SendSignal(GuestCall& call);
Status UpdateProcess(GuestCall& call);

// filesystem.Filesystem. watchers.h has the rest.
Status StatPath(GuestCall& call);
Status MakeDir(GuestCall& call);
Status MovePath(GuestCall& call);
Status RemovePath(GuestCall& call);
Status ListDir(GuestCall& call);
Status WatchDir(GuestCall& call);

// /files
Status DownloadFile(Call& call);
Status UploadFiles(Call& call);

}  // namespace snapvm::gateway::envd
