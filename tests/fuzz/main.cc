// All targets in one program, since each link of instrumented code takes seconds.
//
//   fuzzer --list
//   fuzzer --target=NAME --write-seeds=DIRECTORY
//   fuzzer --target=NAME [libFuzzer's flags] DIRECTORY_OR_INPUT...
//
// libFuzzer has the main function, and leaves alone the flags that begin with two dashes.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz {
namespace {

std::vector<Target>& Targets() {
  static std::vector<Target> targets;
  return targets;
}

const Target* chosen_target = nullptr;

int WriteSeeds(const Target& target, std::string_view directory) {
  int count = 0;
  for (const std::string& seed : target.seeds()) {
    const std::string path = Cat(directory, "/", ++count);
    WriteFile(path, seed);
    if (seed.size() > target.max_input_bytes || !target.run(seed)) {
      std::fprintf(stderr, "the seed %s is too long, or its parser refuses it\n", path.c_str());
      return 1;
    }
  }
  return count > 0 ? 0 : 1;
}

void Configure(const std::vector<std::string_view>& arguments) {
  for (const std::string_view argument : arguments) {
    if (argument == "--list") {
      for (const Target& target : Targets()) {
        std::printf("%s %zu\n", target.name, target.max_input_bytes);
      }
      std::exit(0);
    }
    for (const Target& target : Targets()) {
      if (argument == Cat("--target=", target.name)) chosen_target = &target;
    }
    if (chosen_target != nullptr && argument.starts_with("--write-seeds=")) {
      std::exit(WriteSeeds(*chosen_target, argument.substr(argument.find('=') + 1)));
    }
  }
  if (chosen_target != nullptr) return;
  std::fputs("give --target=NAME, with a name from --list\n", stderr);
  std::exit(2);
}

}  // namespace

bool Register(const Target& target) {
  Targets().push_back(target);
  return true;
}

}  // namespace snapvm::fuzz

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  snapvm::fuzz::Configure({*argv + 1, *argv + *argc});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  snapvm::fuzz::chosen_target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
