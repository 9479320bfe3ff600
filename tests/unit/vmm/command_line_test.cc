#include "vmm/qemu/command_line.h"

#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"

namespace snapvm::vmm {
namespace {

// tests/e2e/test_compat_agent.py compares a new guest's devices with the first release's, but for
// the same differences.
TEST(CommandLineTest, TheFirstLayoutDiffersOnlyInDiscardsAndItsSecondIoApic) {
  Shape shape{.memory_bytes = kGiB, .disk_bytes = kGiB, .cpus = 1, .cpu_model = "qemu64"};
  std::vector<std::string> expected = RestoreArguments(shape);
  for (std::string& word : expected) {
    absl::StrReplaceAll({{",ioapic2=off", ""}, {",discard=on", ",discard=off"}}, &word);
  }
  shape.discards = false;
  EXPECT_EQ(RestoreArguments(shape), expected);
}

}  // namespace
}  // namespace snapvm::vmm
