// The agent: process 1 of every guest, which boots it and then serves the daemon's calls.
#pragma once

namespace snapvm::guest {

// Never returns. If it cannot go on, it says why on the console and ends the VM.
[[noreturn]] void RunAgent();

}  // namespace snapvm::guest
