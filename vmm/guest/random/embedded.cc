// Carries the provider inside the agent, which is all of snapvm that a guest is given.

#include "vmm/guest/random/embedded.h"

asm(".pushsection .rodata\n"
    "snapvm_provider_start: .incbin \"" SNAPVM_PROVIDER_PATH
    "\"\n"
    "snapvm_provider_end:\n"
    ".popsection");

extern "C" __attribute__((visibility("hidden"))) const char snapvm_provider_start[];
extern "C" __attribute__((visibility("hidden"))) const char snapvm_provider_end[];

namespace snapvm::guest {

std::string_view RandomProvider() { return {snapvm_provider_start, snapvm_provider_end}; }

}  // namespace snapvm::guest
