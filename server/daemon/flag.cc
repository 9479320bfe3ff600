#include "server/daemon/flag.h"

#include <getopt.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "server/daemon/config_file.h"

namespace snapvm::server {
namespace {

using InFile = Flag::InFile;

std::string LettersOf(std::string name) {
  std::erase_if(name, [](char c) { return !absl::ascii_isalnum(c); });
  return absl::AsciiStrToLower(name);
}

StatusOr<const Flag*> FlagFor(const std::vector<Flag>& flags, const Setting& setting) {
  std::string hint;
  for (const Flag& flag : flags) {
    if (LettersOf(flag.name) != LettersOf(setting.name)) continue;
    if (flag.in_file != InFile::kNever && flag.name == setting.name) return &flag;
    hint = flag.in_file == InFile::kNever ? Cat("; give --", flag.name, " on the command line")
                                          : Cat("; write ", flag.name);
  }
  return absl::InvalidArgumentError(
      Cat(setting.place, ": there is no setting ", Quoted(setting.name), hint));
}

Status CheckType(const Flag& flag, const Setting& setting) {
  const auto wrong = [&](const std::string& wanted) {
    return absl::InvalidArgumentError(Cat(setting.place, ": ", flag.name, " takes ", wanted));
  };
  const bool boolean = setting.type == Setting::Type::kBoolean;
  if (flag.value == nullptr) return boolean ? OkStatus() : wrong("true or false, without quotes");
  if (boolean) return wrong(Cat("a value such as \"", flag.value, "\""));
  const bool list = setting.type == Setting::Type::kList;
  const bool repeats = flag.in_file == InFile::kList || flag.in_file == InFile::kPathList;
  return list && !repeats ? wrong("one value, not a list") : OkStatus();
}

// The text that the command line would have for a value in the file at `path`.
std::string AsArgument(const Flag& flag, const std::string& value, const std::string& path) {
  std::string text(absl::StripAsciiWhitespace(value));
  const bool is_path = flag.in_file == InFile::kPath || flag.in_file == InFile::kPathList ||
                       (flag.in_file == InFile::kProgram && text.find('/') != std::string::npos);
  if (!is_path || text.empty()) return text;
  const char* home = std::getenv("HOME");
  if (text.starts_with("~/") && home != nullptr) return home + text.substr(1);
  return std::filesystem::path(path).parent_path() / text;
}

}  // namespace

StatusOr<std::set<std::string>> ApplyCommandLine(const std::vector<Flag>& flags, int argc,
                                                 char** argv) {
  std::vector<option> table;
  table.reserve(flags.size() + 1);
  for (const Flag& flag : flags) {
    table.push_back({flag.name, flag.value != nullptr ? required_argument : no_argument});
  }
  table.push_back({});

  std::set<std::string> given;
  optind = 0;
  while (true) {
    int index = 0;
    const char* word = argv[std::max(optind, 1)];
    const int result = getopt_long(argc, argv, "+:h", table.data(), &index);
    if (result == -1) break;
    if (result == 'h') return std::set<std::string>{"help"};
    if (result == ':') return absl::InvalidArgumentError(Cat(Quoted(word), " needs a value"));
    // An abbreviation that works today would break when a flag is added.
    const std::string name = Cat("--", flags[index].name);
    if (result != 0 || !std::string_view(word).starts_with(name)) {
      return absl::InvalidArgumentError(Cat("unknown flag ", Quoted(word)));
    }
    RETURN_IF_ERROR(Annotate(flags[index].set(optarg != nullptr ? optarg : ""), name));
    given.insert(flags[index].name);
  }
  if (optind < argc) return absl::InvalidArgumentError(Cat("unexpected ", Quoted(argv[optind])));
  return given;
}

Status ApplyConfigFile(const std::vector<Flag>& flags, const std::string& path,
                       const std::set<std::string>& overruled) {
  ASSIGN_OR_RETURN(const std::vector<Setting> settings, ReadConfigFile(path));
  for (const Setting& setting : settings) {
    ASSIGN_OR_RETURN(const Flag* flag, FlagFor(flags, setting));
    RETURN_IF_ERROR(CheckType(*flag, setting));
    if (overruled.contains(setting.name)) continue;
    for (const Setting::Value& value : setting.values) {
      if (flag->value == nullptr && value.text == "false") continue;
      RETURN_IF_ERROR(Annotate(flag->set(AsArgument(*flag, value.text, path)),
                               Cat(value.place, ": ", setting.name)));
    }
  }
  return OkStatus();
}

}  // namespace snapvm::server
