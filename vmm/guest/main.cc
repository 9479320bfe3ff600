#include <unistd.h>

#include <cstdio>

#include "vmm/guest/agent.h"

int main() {
  if (getpid() != 1) {
    (void)std::fputs("snapvm-agent is the init of snapvm's guests; snapvmd starts it\n", stderr);
    return 2;
  }
  snapvm::guest::RunAgent();
}
