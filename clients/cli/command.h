// How a snapctl command is declared. Parsing, --help and usage errors all follow from this.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::cli {

class Context;

struct Option {
  // The long name, without its dashes.
  std::string name;
  // What the help calls its value, such as "SIZE". Empty for an option that takes none.
  std::string value;
  std::string help;
  // The short name, if it has one.
  char letter = 0;
  // Whether it may be given several times. Otherwise a second value is wrong usage.
  bool repeatable = false;
};

struct Command {
  // One word, or two for a command in a group: "image build". A group, "image", is a command too,
  // and needs no `run`.
  std::string name;
  // Such as "SESSION [PATH]" or "SESSION...". Their number is checked before `run`: a word in
  // brackets is optional, and one with "..." repeats. From "ARGV..." on, no word is an option.
  std::string operands;
  // One line, for lists of commands.
  std::string summary;
  // More for --help, which wraps it. Optional.
  std::string details;
  std::vector<Option> options;
  // Whole command lines.
  std::vector<std::string> examples;
  // An error is printed as one line, and snapctl exits with 1; with 2 for a UsageError.
  std::function<Status(Context&)> run;
  // The exit status is a guest command's, so every failure of ours, of usage too, is 125.
  bool passes_exit_status = false;
};

using Commands = std::vector<Command>;

// --request-id and --label, for commands whose request has them. See Context::DescribeStep.
Option RequestIdOption();
Option LabelOption();

Option SelectorOption();

// `options`, with --cwd, --env and --user, for commands that run something in a guest.
std::vector<Option> WithCwdEnvUserOptions(std::vector<Option> options);

// An error in the command line itself.
Status UsageError(std::string_view message);
bool IsUsageError(const Status& status);

}  // namespace snapvm::cli
