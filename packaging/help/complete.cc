// Says what may stand at the end of a command line, for the scripts in packaging/completion:
//
//   snapvm-complete PROGRAM [WORD]... UNFINISHED_WORD
//
// The first line is "files" if the shell should offer local files too, and otherwise "words". Each
// further line is a word, and perhaps a tab and its meaning. For "--option=x" the words are values.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/process.h"
#include "base/text.h"
#include "clients/cli/parser.h"
#include "clients/cli/snapctl.h"
#include "packaging/help/daemon_help.h"
#include "snapvm/client.h"

namespace snapvm::help {
namespace {

using Words = std::vector<std::string>;

// A daemon that does not answer must not hold the user's prompt.
constexpr unsigned kTimeoutSeconds = 3;
// Stands in for the unfinished word, to see what the parser takes it for.
constexpr char kProbe[] = "\x01";

// Collects the words that begin as the unfinished one does.
class Offer {
 public:
  explicit Offer(std::string start) : start_(std::move(start)) {}

  // Others chose the names of sessions, so none gets through that a shell could read as code.
  void Add(const std::string& word, const std::string& meaning = "") {
    const auto plain = [](char c) {
      return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_';
    };
    if (word.empty() || !word.starts_with(start_) || !std::ranges::all_of(word, plain)) return;
    lines_ += Cat(word, meaning.empty() ? "" : "\t", Printable(meaning), "\n");
  }

  void AddFiles() { files_ = true; }

  std::string Text() const { return Cat(files_ ? "files\n" : "words\n", lines_); }

 private:
  std::string start_;
  std::string lines_;
  bool files_ = false;
};

// What the help calls a value, such as "[SESSION|FILE]", as the kinds that it allows.
std::set<std::string> KindsOf(const std::string& placeholder) {
  return absl::StrSplit(placeholder, absl::ByAnyChar("[]|."), absl::SkipEmpty());
}

bool IsLocalPath(const std::string& kind) {
  return std::set<std::string>{"DIR", "DST", "FILE", "MANIFEST", "PATH", "SRC"}.contains(kind);
}

template <typename Item>
std::vector<Item> OrNone(StatusOr<std::vector<Item>> list) {
  return std::move(list).value_or(std::vector<Item>());
}

void OfferNames(const std::set<std::string>& kinds, std::string home, Offer& offer) {
  // The shell has not expanded it yet.
  if (const char* user = std::getenv("HOME"); user != nullptr && home.starts_with("~/")) {
    home.replace(0, 1, user);
  }
  const StatusOr<Client> client = Client::Create({.home = home, .retry_time = {}});
  if (!client.ok()) return;
  if (kinds.contains("SESSION") || kinds.contains("REF")) {
    for (const v1::Session& each : OrNone(client->ListSessions()))
      offer.Add(each.name(), "session");
  }
  if (kinds.contains("REF")) {
    v1::ListSnapshotsRequest kept;
    kept.set_kept_only(true);
    for (const v1::Snapshot& each : OrNone(client->ListSnapshots(kept))) {
      for (const std::string& name : each.names()) offer.Add(name, "snapshot");
    }
  }
  if (kinds.contains("IMAGE")) {
    for (const v1::Image& each : OrNone(client->ListImages())) offer.Add(each.name(), "image");
  }
}

void OfferValues(const std::string& placeholder, const cli::CommandLine& line, Offer& offer) {
  std::set<std::string> kinds = KindsOf(placeholder);
  if (const cli::Command* command = line.command) {
    // After a session, a path is the guest's.
    if (command->operands.starts_with("SESSION") || command->operands.starts_with("REF ")) {
      kinds.erase("PATH");
    }
    if (command->name == "image rm" && kinds.contains("NAME")) kinds.insert("IMAGE");
    // This one's is a tag in an archive.
    if (command->name == "image import") kinds.erase("REF");
  }
  if (std::ranges::any_of(kinds, IsLocalPath)) offer.AddFiles();
  OfferNames(kinds, line.arguments.Value("home"), offer);
}

// What the help calls the operand at `index`. Empty if the command takes none there.
std::string PlaceholderAt(const cli::Command& command, size_t index) {
  Words operands = absl::StrSplit(command.operands, ' ', absl::SkipEmpty());
  std::erase(operands, "--");
  if (index < operands.size()) return operands[index];
  const bool repeats = !operands.empty() && operands.back().find("...") != std::string::npos;
  return repeats ? operands.back() : "";
}

// `words` ends in the probe, or in "--option=" and the probe.
void CompleteSnapctl(Words words, bool wants_option, Offer& offer) {
  const cli::Commands commands = cli::AllCommands();
  const cli::CommandLine line = cli::ParseCommandLine(commands, words);
  std::vector<cli::Option> options = cli::GlobalOptions();
  if (line.command != nullptr) {
    options.insert(options.end(), line.command->options.begin(), line.command->options.end());
  }
  for (const cli::Option& option : options) {
    const Words values = line.arguments.Values(option.name);
    if (!values.empty() && values.back() == kProbe) return OfferValues(option.value, line, offer);
  }
  if (words.back() != kProbe) return;
  // This option makes any beginning of a command line whole, and no mistake right.
  words.back() = "--version";
  const cli::CommandLine whole = cli::ParseCommandLine(commands, words);
  if (wants_option) {
    // There are none past "--", or in a guest's command.
    if (!whole.arguments.Has("version")) return;
    for (const cli::Option& option : options) {
      if (option.repeatable || !line.arguments.Has(option.name)) {
        offer.Add("--" + option.name, option.help);
      }
    }
    return;
  }
  const Words& operands = line.arguments.operands();
  const bool is_operand = !operands.empty() && operands.back() == kProbe;
  if (whole.status.ok() && operands.size() == (is_operand ? 1 : 0)) {
    for (const cli::Command* member : cli::CommandsIn(commands, line.command)) {
      offer.Add(member->name.substr(member->name.rfind(' ') + 1), member->summary);
    }
  }
  if (is_operand) OfferValues(PlaceholderAt(*line.command, operands.size() - 1), line, offer);
}

void CompleteDaemon(const Words& words, Offer& offer) {
  const StatusOr<cli::Command> daemon =
      DescribeDaemon(ProgramDirectory().value_or(".") + "/../../bin/snapvmd");
  if (!daemon.ok()) return;
  for (const cli::Option& flag : daemon->options) {
    const std::string spelling = "--" + flag.name;
    const bool follows = words.size() > 1 && words[words.size() - 2] == spelling;
    if (!flag.value.empty() && (follows || words.back() == Cat(spelling, "=", kProbe))) {
      if (IsLocalPath(flag.value)) offer.AddFiles();
      return;
    }
  }
  if (words.back() != kProbe) return;
  for (const cli::Option& flag : daemon->options) offer.Add("--" + flag.name, flag.help);
}

std::string Complete(const std::string& program, Words words) {
  const std::string unfinished = words.back();
  // An option's value begins after the first "=". Without one, npos + 1 is 0.
  const size_t start = unfinished.starts_with("--") ? unfinished.find('=') + 1 : 0;
  words.back() = unfinished.substr(0, start) + kProbe;
  Offer offer(unfinished.substr(start));
  if (program.ends_with("snapvmd")) {
    CompleteDaemon(words, offer);
  } else {
    CompleteSnapctl(words, start == 0 && unfinished.starts_with('-'), offer);
  }
  return offer.Text();
}

}  // namespace
}  // namespace snapvm::help

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: snapvm-complete PROGRAM [WORD]... UNFINISHED_WORD\n";
    return 2;
  }
  // Dying of the signal would have the shell print a notice.
  (void)std::signal(SIGALRM, [](int) { _exit(1); });
  alarm(snapvm::help::kTimeoutSeconds);
  std::cout << snapvm::help::Complete(argv[1], {argv + 2, argv + argc});
}
