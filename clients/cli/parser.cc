#include "clients/cli/parser.h"

#include <getopt.h>

#include <algorithm>
#include <cstdint>
#include <set>

#include "absl/strings/str_split.h"
#include "base/text.h"

namespace snapvm::cli {
namespace {

// What a command's `operands` allow.
struct Arity {
  std::vector<std::string> required;
  size_t most = 0;
  size_t argv_index = SIZE_MAX;
};

Arity ArityOf(const Command& command) {
  Arity arity;
  const std::vector<std::string> words = absl::StrSplit(command.operands, ' ', absl::SkipEmpty());
  for (const std::string& word : words) {
    if (word == "--") continue;
    if (word == "ARGV..." || word == "[ARGV...]") arity.argv_index = arity.most;
    const bool optional = word.starts_with('[') && (word.ends_with(']') || word.ends_with("]..."));
    if (!optional) arity.required.push_back(word.substr(0, word.find("...")));
    const bool repeats = arity.most == SIZE_MAX || word.find("...") != std::string::npos;
    arity.most = repeats ? SIZE_MAX : arity.most + 1;
  }
  return arity;
}

class Parser {
 public:
  Parser(const Commands& commands, std::vector<std::string> words, CommandLine& line)
      : commands_(commands), words_(std::move(words)), line_(line) {
    // getopt skips the word before those that it reads, which for the first is this one.
    words_.insert(words_.begin(), "snapctl");
    for (std::string& word : words_) pointers_.push_back(word.data());
    pointers_.push_back(nullptr);
  }

  Status Parse() {
    while (next_ < words_.size()) {
      const std::string& word = words_[next_];
      const bool is_option = !options_ended_ && word.size() > 1 && word[0] == '-';
      RETURN_IF_ERROR(is_option ? TakeOptions() : TakeWord(words_[next_++]));
    }
    if (line_.arguments.Has("help") || line_.arguments.Has("version")) return OkStatus();
    if (line_.command == nullptr) return UsageFailure("no command is given");
    if (!line_.command->run) return UsageFailure(Cat("one of these must follow: ", GroupMembers()));
    const std::vector<std::string>& operands = line_.arguments.operands();
    if (operands.size() < arity_.required.size()) {
      return UsageFailure(Cat(arity_.required[operands.size()], " is missing"));
    }
    if (operands.size() > arity_.most) {
      return UsageFailure(Cat(Quoted(operands[arity_.most]), " is one argument too many"));
    }
    return OkStatus();
  }

 private:
  static constexpr int kFirstLongValue = 256;

  Status TakeWord(const std::string& word) {
    const Command* group = line_.command;
    if (group == nullptr && word == "help") {
      line_.arguments.AddOption("help", "");
      return OkStatus();
    }
    const bool needs_name = group == nullptr || !group->run;
    if (needs_name || (!options_ended_ && line_.arguments.operands().empty())) {
      const std::string name = group == nullptr ? word : Cat(group->name, " ", word);
      for (const Command* command : CommandsIn(commands_, group)) {
        if (command->name == name) return Select(*command);
      }
      if (needs_name) return UsageFailure(Cat("there is no command ", Quoted(word)));
    }
    if (line_.arguments.operands().size() == arity_.argv_index) options_ended_ = true;
    line_.arguments.AddOperand(word);
    return OkStatus();
  }

  Status Select(const Command& command) {
    line_.command = &command;
    arity_ = ArityOf(command);
    options_ = GlobalOptions();
    options_.insert(options_.end(), command.options.begin(), command.options.end());
    // The group's own options may have come before this word.
    for (const std::string& name : given_) {
      if (Find([&](const Option& option) { return option.name == name; }) == nullptr) {
        return Unknown("--" + name);
      }
    }
    return OkStatus();
  }

  // Takes options up to the next word that is none.
  Status TakeOptions() {
    std::string letters = "+:";
    std::vector<option> table;
    for (const Option& known : options_) {
      table.push_back({known.name.c_str(), known.value.empty() ? no_argument : required_argument,
                       nullptr, kFirstLongValue + static_cast<int>(table.size())});
      if (known.letter != 0) letters += known.letter + std::string(known.value.empty() ? "" : ":");
    }
    table.push_back({});

    const size_t base = next_ - 1;
    optind = 0;  // Starts afresh.
    while (true) {
      const int found = getopt_long(static_cast<int>(words_.size() - base), &pointers_[base],
                                    letters.c_str(), table.data(), nullptr);
      const size_t at = std::exchange(next_, base + optind);
      if (found != -1) {
        RETURN_IF_ERROR(TakeOption(found, words_[at]));
        continue;
      }
      options_ended_ = next_ > at;  // It has passed over "--".
      if (options_ended_ && line_.arguments.operands().empty()) line_.arguments.AddOption("--", "");
      return OkStatus();
    }
  }

  Status TakeOption(int found, const std::string& word) {
    const bool is_long = word.starts_with("--");
    const char letter = static_cast<char>(found == '?' || found == ':' ? optopt : found);
    const std::string spelling =
        is_long ? word.substr(0, word.find('=')) : std::string{'-', letter};
    // By its spelling, since an abbreviation that getopt takes today may be ambiguous tomorrow.
    const Option* known = Find([&](const Option& option) {
      return is_long ? "--" + option.name == spelling : option.letter == letter;
    });
    if (known == nullptr) return Unknown(spelling);
    if (found == ':') return UsageFailure(Cat(spelling, " needs its ", known->value));
    if (found == '?') return UsageFailure(Cat(spelling, " takes no value"));
    if (!given_.insert(known->name).second && !known->value.empty() && !known->repeatable) {
      return UsageFailure(Cat(spelling, " is given twice"));
    }
    line_.arguments.AddOption(known->name, known->value.empty() ? "" : optarg);
    return OkStatus();
  }

  template <typename Predicate>
  const Option* Find(const Predicate& matches) const {
    const auto found = std::find_if(options_.begin(), options_.end(), matches);
    return found == options_.end() ? nullptr : &*found;
  }

  std::string GroupMembers() const {
    std::string names;
    for (const Command* command : CommandsIn(commands_, line_.command)) {
      names += Cat(names.empty() ? "" : ", ", command->name.substr(command->name.find(' ') + 1));
    }
    return names;
  }

  Status Unknown(const std::string& spelling) const {
    return UsageFailure(Cat("there is no option ", Quoted(spelling)));
  }

  Status UsageFailure(const std::string& what) const {
    if (line_.command == nullptr) return UsageError(Cat(what, "; see 'snapctl --help'"));
    const std::string& name = line_.command->name;
    return UsageError(Cat(name, ": ", what, "; see 'snapctl ", name, " --help'"));
  }

  const Commands& commands_;
  std::vector<std::string> words_;
  std::vector<char*> pointers_;
  CommandLine& line_;
  size_t next_ = 1;
  bool options_ended_ = false;
  std::vector<Option> options_ = GlobalOptions();
  std::set<std::string> given_;
  Arity arity_;
};

}  // namespace

std::vector<Option> GlobalOptions() {
  return {{.name = "home",
           .value = "DIR",
           .help = "the daemon's home; default: $SNAPVM_HOME, else $XDG_DATA_HOME/snapvm, else "
                   "~/.local/share/snapvm, or /var/lib/snapvm if only that exists",
           .repeatable = true},
          {"json", "", "prints the API's messages as JSON, one a line"},
          {"version", "", "prints the version"},
          {"help", "", "prints this help", 'h'}};
}

CommandLine ParseCommandLine(const Commands& commands, const std::vector<std::string>& words) {
  CommandLine line;
  line.status = Parser(commands, words, line).Parse();
  return line;
}

std::vector<const Command*> CommandsIn(const Commands& commands, const Command* group) {
  const std::string prefix = group == nullptr ? "" : group->name + " ";
  std::vector<const Command*> members;
  for (const Command& command : commands) {
    if (command.name.starts_with(prefix) &&
        command.name.find(' ', prefix.size()) == std::string::npos) {
      members.push_back(&command);
    }
  }
  return members;
}

}  // namespace snapvm::cli
