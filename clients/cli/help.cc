#include "clients/cli/help.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/cli/parser.h"

namespace snapvm::cli {
namespace {

constexpr size_t kColumns = 80;

using Entries = std::vector<std::pair<std::string, std::string>>;

// Continues a line that has `indent` columns already. Keeps the line breaks in `text`.
std::string Wrap(const std::string& text, size_t indent) {
  std::string wrapped;
  for (const absl::string_view paragraph : absl::StrSplit(text, '\n')) {
    size_t column = indent;
    for (const absl::string_view word : absl::StrSplit(paragraph, ' ', absl::SkipEmpty())) {
      if (column > indent && column + 1 + word.size() > kColumns) {
        wrapped += '\n' + std::string(indent, ' ');
        column = indent;
      }
      const std::string piece = Cat(column > indent ? " " : "", word);
      wrapped += piece;
      column += piece.size();
    }
    wrapped += '\n';
  }
  return wrapped;
}

std::string Section(const std::string& title, const Entries& entries) {
  if (entries.empty()) return "";
  size_t width = 0;
  for (const auto& [term, meaning] : entries) width = std::max(width, term.size());
  std::string text = Cat("\n", title, ":\n");
  for (const auto& [term, meaning] : entries) {
    text += Cat("  ", term, std::string(width + 2 - term.size(), ' '), Wrap(meaning, width + 4));
  }
  return text;
}

Entries Describe(const std::vector<Option>& options) {
  Entries entries;
  for (const Option& option : options) {
    const std::string letter = option.letter != 0 ? std::string{'-', option.letter, ','} : "   ";
    entries.emplace_back(
        Cat(letter, " --", option.name, option.value.empty() ? "" : " ", option.value),
        Cat(option.help, option.repeatable && option.name != "home" ? "; may be repeated" : ""));
  }
  return entries;
}

Entries Describe(const std::vector<const Command*>& commands) {
  Entries entries;
  for (const Command* command : commands) entries.emplace_back(command->name, command->summary);
  return entries;
}

std::string Examples(const std::vector<std::string>& lines) {
  std::string text = lines.empty() ? "" : "\nExamples:\n";
  for (const std::string& line : lines) text += Cat("  ", line, "\n");
  return text;
}

std::string Overview(const Commands& commands) {
  return Cat("Usage: snapctl [OPTIONS] COMMAND ...\n\n",
             Wrap("Version control for running microVMs. Each thing that you do to a session is a "
                  "step, and each step ends in a snapshot.\n\n"
                  "A REF is SESSION (its present state), SESSION@N (after step N), SESSION@N^ "
                  "(before it), or a snapshot's name, id or unique id prefix.",
                  0),
             Section("Commands", Describe(CommandsIn(commands, nullptr))),
             Section("Options", Describe(GlobalOptions())),
             Section("Environment",
                     {{"SNAPVM_ADDR", "a daemon elsewhere, as HOST:PORT (TLS) or unix:PATH"},
                      {"SNAPVM_TOKEN", "the secret to call with; HOST:PORT needs one"},
                      {"SNAPVM_CA_FILE", "who vouches for that daemon; default: the system's"}}),
             Examples({"snapctl image build base --preset debian",
                       "snapctl create --image base --name work",
                       "snapctl exec work -- sh -c 'echo hello > /greeting'",
                       "snapctl fork work -n 3 --name try", "snapctl rewind work work@0"}),
             "\nMore on each command: snapctl COMMAND --help\n");
}

}  // namespace

std::string Help(const Commands& commands, const Command* command) {
  if (command == nullptr) return Overview(commands);
  const std::vector<const Command*> members = CommandsIn(commands, command);
  std::string text = "Usage:";
  if (command->run) {
    text += Cat(" snapctl ", command->name, " [OPTIONS]", command->operands.empty() ? "" : " ",
                command->operands, members.empty() ? "\n" : "\n      ");
  }
  if (!members.empty()) text += Cat(" snapctl ", command->name, " COMMAND ...\n");
  std::string about = command->summary;
  about[0] = absl::ascii_toupper(about[0]);
  if (!about.ends_with('.')) about += '.';
  if (!command->details.empty()) about += "\n\n" + command->details;
  return Cat(text, "\n", Wrap(about, 0), Section("Commands", Describe(members)),
             Section("Options", Describe(command->options)),
             Section("Options of every command", Describe(GlobalOptions())),
             Examples(command->examples));
}

}  // namespace snapvm::cli
