// Writes a man page for snapctl, for each of its commands and for snapvmd:
//
//   write_man_pages SNAPVMD DIRECTORY
#include <fcntl.h>

#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"
#include "clients/cli/help.h"
#include "clients/cli/parser.h"
#include "clients/cli/snapctl.h"
#include "packaging/help/daemon_help.h"

namespace snapvm::help {
namespace {

using Lines = std::vector<std::string>;
using Entries = std::vector<std::pair<std::string, std::string>>;

// Left alone, roff would make typographer's marks of these, which no shell takes.
std::string Escape(const std::string& text) {
  const std::string escaped = absl::StrReplaceAll(text, {{"\\", "\\e"},
                                                         {"-", "\\-"},
                                                         {"'", "\\(aq"},
                                                         {"`", "\\(ga"},
                                                         {"^", "\\(ha"},
                                                         {"~", "\\(ti"}});
  return escaped.starts_with('.') ? "\\&" + escaped : escaped;
}

class Page {
 public:
  Page(const std::string& name, int section, const std::string& summary)
      : path_(Cat("man", section, "/", name, ".", section)),
        // With no date, so that every build gives the same bytes.
        text_(Cat(".TH ", Escape(absl::AsciiStrToUpper(name)), " ", section, " \"\" \"snapvm ",
                  Version(), "\" snapvm\n.nh\n.ad l\n.SH NAME\n", Escape(name), " \\- ",
                  Escape(summary), "\n")) {}

  // An empty line begins a paragraph.
  void AddProse(const std::string& title, const std::string& prose) {
    const Lines paragraphs = absl::StrSplit(prose, "\n\n", absl::SkipEmpty());
    AddSection(title, paragraphs, ".PP\n", [](const std::string& paragraph) {
      const Lines lines = absl::StrSplit(paragraph, '\n', absl::SkipEmpty());
      return Join(lines, ".br\n", Line);
    });
  }

  void AddCode(const std::string& title, const Lines& lines) {
    if (!lines.empty()) text_ += Cat(".SH ", title, "\n.nf\n", Join(lines, "", Line), ".fi\n");
  }

  void AddList(const std::string& title, const Entries& entries) {
    AddSection(title, entries, "", [](const auto& entry) {
      return Cat(".TP\n\\fB", Escape(entry.first), "\\fR\n", Line(entry.second));
    });
  }

  const std::string& path() const { return path_; }
  const std::string& text() const { return text_; }

 private:
  static std::string Line(const std::string& text) { return Escape(text) + "\n"; }

  template <typename Items, typename Format>
  static std::string Join(const Items& items, const char* between, const Format& format) {
    return absl::StrJoin(items, between,
                         [&](std::string* out, const auto& item) { *out += format(item); });
  }

  template <typename Items, typename Format>
  void AddSection(const std::string& title, const Items& items, const char* between,
                  const Format& format) {
    if (!items.empty()) text_ += Cat(".SH ", title, "\n", Join(items, between, format));
  }

  std::string path_;
  std::string text_;
};

std::string PageName(const cli::Command& command) {
  return "snapctl-" + absl::StrReplaceAll(command.name, {{" ", "-"}});
}

Entries Describe(const std::vector<cli::Option>& options) {
  Entries entries;
  for (const cli::Option& option : options) {
    const std::string letter = option.letter != 0 ? std::string{'-', option.letter, ',', ' '} : "";
    entries.emplace_back(
        Cat(letter, "--", option.name, option.value.empty() ? "" : " ", option.value),
        Cat(option.help, option.repeatable && option.name != "home" ? "; may be repeated" : ""));
  }
  return entries;
}

Entries Describe(const std::vector<const cli::Command*>& commands) {
  Entries entries;
  for (const cli::Command* command : commands) {
    entries.emplace_back(PageName(*command) + "(1)", command->summary);
  }
  return entries;
}

Page CommandPage(const cli::Commands& commands, const cli::Command& command) {
  const std::vector<const cli::Command*> members = cli::CommandsIn(commands, &command);
  Lines usage;
  if (command.run) {
    usage.push_back(Cat("snapctl ", command.name, " [OPTIONS]", command.operands.empty() ? "" : " ",
                        command.operands));
  }
  if (!members.empty()) usage.push_back(Cat("snapctl ", command.name, " COMMAND ..."));
  Page page(PageName(command), 1, command.summary);
  page.AddCode("SYNOPSIS", usage);
  page.AddProse("DESCRIPTION", command.details);
  page.AddList("COMMANDS", Describe(members));
  page.AddList("OPTIONS", Describe(command.options));
  page.AddCode("EXAMPLES", command.examples);
  page.AddProse("SEE ALSO", "snapctl(1), for the options of every command");
  return page;
}

// What is in `text` between two marks.
std::string Between(const std::string& text, const std::string& first, const std::string& last) {
  const size_t start = text.find(first);
  SNAPVM_CHECK(start != std::string::npos);
  const std::string rest = text.substr(start + first.size());
  return rest.substr(0, rest.find(last));
}

// Only `snapctl --help` has the introduction, the variables and the first examples.
Page SnapctlPage(const cli::Commands& commands) {
  const std::string help = cli::Help(commands, nullptr);
  const auto section = [&](const std::string& title) -> Lines {
    return absl::StrSplit(Between(help, Cat("\n", title, ":\n  "), "\n\n"), "\n  ");
  };
  Page page("snapctl", 1, "drives snapvm's microVM sessions");
  page.AddCode("SYNOPSIS", {"snapctl [OPTIONS] COMMAND ...", "snapvmctl [OPTIONS] COMMAND ..."});
  page.AddProse(
      "DESCRIPTION",
      absl::StrReplaceAll(Between(help, "\n\n", "\nCommands:"), {{"\n\n", "\n\n"}, {"\n", " "}}) +
          "\n\nsnapd has a snapctl of its own, for use inside snaps. Where that has the "
          "name, call this program snapvmctl.");
  page.AddList("COMMANDS", Describe(cli::CommandsIn(commands, nullptr)));
  page.AddList("OPTIONS", Describe(cli::GlobalOptions()));
  page.AddCode("ENVIRONMENT", section("Environment"));
  page.AddCode("EXAMPLES", section("Examples"));
  page.AddProse("SEE ALSO",
                "snapvmd(8)\n\nThe manual, in share/doc/snapvm/docs: cli.md has the "
                "exit statuses, the JSON and the signals.");
  return page;
}

Page DaemonPage(const cli::Command& daemon) {
  Page page("snapvmd", 8, "runs microVM sessions, with a snapshot after each step");
  page.AddCode("SYNOPSIS", {"snapvmd [FLAG]..."});
  page.AddProse("DESCRIPTION", daemon.details);
  page.AddList("OPTIONS", Describe(daemon.options));
  page.AddList("FILES", {{"/etc/snapvm/snapvmd.toml",
                          "The settings of snapvmd.service, with a key for each flag. Under a "
                          "prefix other than /usr, etc is in that prefix."},
                         {"/var/lib/snapvm", "That service's home."}});
  page.AddProse("SEE ALSO",
                "snapctl(1)\n\nThe manual, in share/doc/snapvm/docs: production.md and cli.md.");
  return page;
}

Status Write(const std::string& path, const std::string& text) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC, 0644));
  return WriteAll(file.get(), text);
}

Status WritePages(const std::string& snapvmd, const std::string& directory) {
  const cli::Commands commands = cli::AllCommands();
  std::vector<Page> pages = {SnapctlPage(commands)};
  for (const cli::Command& command : commands) pages.push_back(CommandPage(commands, command));
  ASSIGN_OR_RETURN(const cli::Command daemon, DescribeDaemon(snapvmd));
  // Last, since the build takes this page to stand for all.
  pages.push_back(DaemonPage(daemon));
  RETURN_IF_ERROR(Write(directory + "/man1/snapvmctl.1", ".so man1/snapctl.1\n"));
  for (const Page& page : pages)
    RETURN_IF_ERROR(Write(Cat(directory, "/", page.path()), page.text()));
  return OkStatus();
}

}  // namespace
}  // namespace snapvm::help

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: write_man_pages SNAPVMD DIRECTORY\n";
    return 2;
  }
  const absl::Status status = snapvm::help::WritePages(argv[1], argv[2]);
  if (!status.ok()) std::cerr << "write_man_pages: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
