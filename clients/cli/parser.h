// From words to a command and its arguments.
#pragma once

#include <string>
#include <vector>

#include "clients/cli/arguments.h"
#include "clients/cli/command.h"

namespace snapvm::cli {

// The options that every command takes, before its name or after it.
std::vector<Option> GlobalOptions();

struct CommandLine {
  // A UsageError, or OK. With --help or --version, missing operands are no error.
  Status status;
  // As far as it is known, also after an error. If `status` is OK and neither --help nor --version
  // was given, a command that can be run.
  const Command* command = nullptr;
  Arguments arguments;
};

// Not thread-safe, as getopt(3) is not.
// A "--" before the first operand counts as an option of that name.
CommandLine ParseCommandLine(const Commands& commands, const std::vector<std::string>& words);

// The commands whose name is that of `group` and one more word; for null, those of one word.
std::vector<const Command*> CommandsIn(const Commands& commands, const Command* group);

}  // namespace snapvm::cli
