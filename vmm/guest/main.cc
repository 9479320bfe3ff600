#include <unistd.h>

#include <cstdio>
#include <string_view>

#include "vmm/guest/agent.h"
#include "vmm/guest/modules.h"

int main(int argc, char** argv) {
  if (getpid() == 1) snapvm::guest::RunAgent();
  // The kernel's words for its modprobe.
  if (argc == 4 && argv[1] == std::string_view("-q") && argv[2] == std::string_view("--")) {
    return snapvm::guest::LoadRequestedModule(argv[3]) ? 0 : 1;
  }
  (void)std::fputs("snapvm-agent is the init of snapvm's guests; snapvmd starts it\n", stderr);
  return 2;
}
