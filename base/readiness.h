// Telling a service manager, such as systemd, that startup has finished.
#pragma once

#include "base/status.h"

namespace snapvm {

// Sends READY=1 to $NOTIFY_SOCKET, as sd_notify(3) describes. Does nothing if that is not set.
Status ReportReady();

}  // namespace snapvm
