#include "tests/fake/shell.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/times.h"
#include "tests/fake/files.h"

namespace snapvm::fake {
namespace {

// As in the real agent.
constexpr size_t kMaxChunkBytes = 64 * kKiB;
constexpr size_t kMaxWaitingBytes = kMiB;

struct Statement {
  std::string condition;  // "&&", "||" or nothing.
  std::vector<std::string> words;
  std::string redirection;  // ">", ">>", ">&2" or nothing.
  std::string target;
  std::string source;  // After "<".
  std::string rest;    // The script after it.
};

// Takes statements off the front of a script.
class Parser {
 public:
  explicit Parser(const Command& command) : command_(command), text_(command.script) {}

  StatusOr<Statement> Next() {
    Statement statement;
    Skip(" \t\n;");
    statement.condition = Take({"&&", "||"});
    for (Skip(" \t\n"); !AtEnd(); Skip(" \t")) {
      if (const std::string redirection = Take({">&2", ">>", ">", "<"}); redirection.empty()) {
        ASSIGN_OR_RETURN(statement.words.emplace_back(), Word());
      } else if (redirection == "<") {
        Skip(" \t");
        ASSIGN_OR_RETURN(statement.source, Word());
      } else if (statement.redirection = redirection; redirection != ">&2") {
        Skip(" \t");
        ASSIGN_OR_RETURN(statement.target, Word());
      }
    }
    const bool redirects = !statement.redirection.empty() || !statement.source.empty();
    if (statement.words.empty() && redirects) return Refuse();
    statement.rest = text_;
    return statement;
  }

 private:
  bool AtEnd() const {
    return text_.empty() || At(";\n") || text_.starts_with("&&") || text_.starts_with("||");
  }
  bool At(std::string_view any) const {
    return !text_.empty() && any.find(text_[0]) != std::string_view::npos;
  }
  void Skip(std::string_view any) {
    while (At(any)) text_.remove_prefix(1);
  }
  std::string Take(std::initializer_list<std::string_view> tokens) {
    for (const std::string_view token : tokens) {
      if (!text_.starts_with(token)) continue;
      text_.remove_prefix(token.size());
      return std::string(token);
    }
    return "";
  }
  Status Refuse() const { return Unsupported(Cat("the script ", Quoted(command_.text))); }

  StatusOr<std::string> Word() {
    std::string word;
    char quote = 0;
    while (quote != 0 || !(AtEnd() || At(" \t>"))) {
      if (text_.empty()) return Refuse();
      if (quote != '\'' && At(quote == 0 ? "`\\|&<(){}*?[#~" : "`\\")) return Refuse();
      const char next = text_[0];
      text_.remove_prefix(1);
      if (next == quote) {
        quote = 0;
      } else if (quote == 0 && (next == '\'' || next == '"')) {
        quote = next;
      } else if (quote != '\'' && next == '$') {
        ASSIGN_OR_RETURN(const std::string value, Variable());
        word += value;
      } else {
        word += next;
      }
    }
    // Such as 2>/dev/null.
    if (At(">") && word.size() == 1 && absl::ascii_isdigit(word[0])) return Refuse();
    return word;
  }

  StatusOr<std::string> Variable() {
    if (!Take({"$"}).empty()) return Cat(command_.pid);
    std::string name;
    for (; !text_.empty() && (absl::ascii_isalnum(text_[0]) || At("_")); text_.remove_prefix(1)) {
      name += text_[0];
    }
    const auto entry = command_.environment.find(name);
    if (entry != command_.environment.end()) return entry->second;
    return Unsupported(Cat("the variable ", Quoted(name), " in ", Quoted(command_.text)));
  }

  const Command& command_;
  std::string_view text_;
};

void Print(Command& command, v1::Output::Stream stream, std::string_view data) {
  for (size_t at = 0; at < data.size(); at += kMaxChunkBytes) {
    const std::string_view piece = data.substr(at, kMaxChunkBytes);
    command.output.push_back({stream, command.output_bytes, std::string(piece)});
    command.output_bytes += piece.size();
  }
}

// One try at one statement.
class Program {
 public:
  Program(const Statement& statement, Command& command, State& state, int64_t now)
      : name_(statement.words[0]),
        arguments_(statement.words.begin() + 1, statement.words.end()),
        source_(statement.source),
        command_(command),
        state_(state),
        now_(now) {}

  // Its exit status, or nothing if it must be tried again. UNIMPLEMENTED if the fake lacks it. Any
  // other error is the program's own.
  StatusOr<std::optional<int>> Run() {
    if (!source_.empty()) return Is("wc", 1) && Flag("-l") ? CountLines() : Unknown();
    if (Is("printf", 1)) return Printf();
    if (Is("true") || Is("sync")) return 0;
    if (Is("false")) return 1;
    if (Is("exit")) return command_.status;
    if (Is("hostname")) return Succeed(state_.host_name + "\n");
    if (Is("cat")) return CopyInput();
    if (name_ == "read") return SkipLine();
    if (name_ == "echo") {
      const char* end = Flag("-n") ? "" : "\n";
      return Succeed(absl::StrJoin(arguments_, " ") + end);
    }
    if (name_ == "cat" || name_ == "touch" || name_ == "rm" || name_ == "mkdir") return OnFiles();
    const bool negated = name_ == "test" && Flag("!");
    if (name_ == "test" && Flag("-e") && arguments_.size() == 1) return Exists() == negated ? 1 : 0;
    if (Is("await", 1)) return Exists() ? std::optional(0) : std::nullopt;
    if (name_ == "head" && Flag("-c") && arguments_.size() == 2) return Head();

    double number = 0;
    if (arguments_.size() != 1 || !absl::SimpleAtod(arguments_[0], &number)) return Unknown();
    if (name_ == "exit") return static_cast<int>(number) & 255;
    if (name_ == "sleep") return Sleep(number);
    if (name_ != "seq") return Unknown();
    for (int i = 1; i <= number; ++i) printed_ += Cat(i, "\n");
    return 0;
  }

  const std::string& printed() const { return printed_; }

 private:
  using Result = StatusOr<std::optional<int>>;

  bool Is(std::string_view name, size_t arguments = 0) const {
    return name_ == name && arguments_.size() == arguments;
  }
  bool Flag(std::string_view flag) {
    if (arguments_.empty() || arguments_[0] != flag) return false;
    arguments_.erase(arguments_.begin());
    return true;
  }
  bool Exists() const { return state_.files.contains(Absolute(command_.directory, arguments_[0])); }
  static Status Unknown() { return absl::UnimplementedError(""); }

  Result Succeed(std::string output) {
    printed_ = std::move(output);
    return 0;
  }

  Result CopyInput() {
    printed_ = std::exchange(command_.input, "");
    return command_.input_open ? std::nullopt : std::optional(0);
  }

  Result CountLines() {
    const std::string path = Absolute(command_.directory, source_);
    ASSIGN_OR_RETURN(const File* const file, FindRegular(state_.files, path, "read"));
    return Succeed(Cat(std::ranges::count(file->content, '\n'), "\n"));
  }

  Result Printf() {
    const bool plain = arguments_[0].find('%') == std::string::npos;
    return plain && absl::CUnescape(arguments_[0], &printed_) ? Result(0) : Unknown();
  }

  Result SkipLine() {
    const size_t end = command_.input.find('\n');
    if (end == std::string::npos) return command_.input_open ? std::nullopt : std::optional(1);
    command_.input.erase(0, end + 1);
    return 0;
  }

  Result Sleep(double seconds) {
    if (command_.wake_time == 0) command_.wake_time = now_ + static_cast<int64_t>(seconds * 1e9);
    if (now_ < command_.wake_time) return std::nullopt;
    command_.wake_time = 0;
    return 0;
  }

  Result Head() {
    size_t size = 0;
    if (!absl::SimpleAtoi(arguments_[0], &size)) return Unknown();
    if (arguments_[1] == "/dev/zero") return Succeed(std::string(size, '\0'));
    if (arguments_[1] == "/dev/urandom") return Succeed(RandomBytes(size));
    return Unknown();
  }

  Result OnFiles() {
    const bool force = name_ == "rm" && Flag("-rf");
    if (name_ == "mkdir") Flag("-p");
    for (const std::string& argument : arguments_) {
      const std::string path = Absolute(command_.directory, argument);
      if (argument.starts_with('-') || path.starts_with("/proc/")) return Unknown();
      if (name_ == "cat") {
        ASSIGN_OR_RETURN(const File* const file, FindRegular(state_.files, path, "read"));
        printed_ += file->content;
      } else if (name_ == "touch") {
        RETURN_IF_ERROR(OpenForWriting(state_.files, path).status());
      } else if (name_ == "mkdir") {
        RETURN_IF_ERROR(MakeDirectory(state_.files, path));
      } else if (!force || state_.files.contains(path)) {
        RETURN_IF_ERROR(Remove(state_.files, path, force));
      }
    }
    return 0;
  }

  const std::string name_;
  std::vector<std::string> arguments_;
  const std::string source_;
  Command& command_;
  State& state_;
  const int64_t now_;
  std::string printed_;
};

// Sends what a statement has printed to where it says.
Status Deliver(const Statement& statement, std::string_view data, Command& command, Files& files) {
  if (statement.redirection.empty() || statement.redirection == ">&2") {
    Print(command, statement.redirection.empty() ? v1::Output::STDOUT : v1::Output::STDERR, data);
  } else if (statement.target != "/dev/null" && !(command.begun && data.empty())) {
    const std::string path = Absolute(command.directory, statement.target);
    if (path.starts_with("/proc/") || path.starts_with("/sys/"))
      return absl::UnimplementedError("");
    ASSIGN_OR_RETURN(File* const file, OpenForWriting(files, path));
    if (statement.redirection == ">" && !command.begun) file->content.clear();
    file->content += data;
  }
  return OkStatus();
}

Progress Fail(Command& command, const Status& unsupported) {
  const std::string message(unsupported.message());
  Print(command, v1::Output::STDERR, message + "\n");
  EndCommand(command, v1::Exit::NOT_FOUND, 127, 0, message);
  return Progress::kMoved;
}

}  // namespace

Command NewCommand(const v1::CommandSpec& spec, const std::string& directory, State& state,
                   int64_t now) {
  Command command{.pid = ++state.last_pid,
                  .text = absl::StrJoin(spec.argv(), " "),
                  .directory = Absolute(directory, spec.directory()),
                  .timeout = FromProto(spec.timeout()).count(),
                  .start_time = now,
                  .input_open = spec.open_input()};
  for (const std::string& entry : spec.environment()) {
    const size_t equals = entry.find('=');
    command.environment[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  if (!spec.shell().empty()) {
    command.script = command.text;
  } else if (spec.argv_size() >= 3 && (spec.argv(0) == "sh" || spec.argv(0) == "/bin/sh") &&
             spec.argv(1) == "-c") {
    command.script = command.text = spec.argv(2);
  } else {
    for (const std::string& word : spec.argv()) {
      command.script += Cat("'", absl::StrReplaceAll(word, {{"'", R"('"'"')"}}), "' ");
    }
  }
  if (spec.has_terminal()) {
    Fail(command, Unsupported("terminals"));
  } else if (!spec.user().empty()) {
    Fail(command, Unsupported("users"));
  } else if (!state.files.contains(command.directory)) {
    EndCommand(command, v1::Exit::NOT_STARTED, 125, 0,
               Cat("cannot enter the directory ", Quoted(command.directory)));
  }
  return command;
}

Progress Step(Command& command, State& state, int64_t now) {
  if (command.output_bytes - command.acknowledged >= kMaxWaitingBytes) return Progress::kWaiting;
  const StatusOr<Statement> statement = Parser(command).Next();
  if (!statement.ok()) return Fail(command, statement.status());
  const std::vector<std::string>& words = statement->words;
  if (!words.empty() && statement->condition != (command.status == 0 ? "||" : "&&")) {
    if (words == std::vector<std::string>{"poweroff", "-f"}) return Progress::kPowerOff;
    Program program(*statement, command, state, now);
    const size_t input_bytes = command.input.size();
    StatusOr<std::optional<int>> status = program.Run();
    if (const Status sent = Deliver(*statement, program.printed(), command, state.files);
        !sent.ok()) {
      status = sent;
    }
    if (absl::IsUnimplemented(status.status())) {
      return Fail(command, Unsupported(Cat(Quoted(words[0]), " as in ", Quoted(command.text))));
    }
    if (!status.ok()) {
      Print(command, v1::Output::STDERR, Cat(words[0], ": ", status.status().message(), "\n"));
    }
    const std::optional<int> ended = status.value_or(1);
    const bool had_begun = std::exchange(command.begun, !ended);
    if (!ended) {
      return had_begun && input_bytes == command.input.size() ? Progress::kWaiting
                                                              : Progress::kMoved;
    }
    command.status = *ended;
    if (words[0] == "exit") {
      EndCommand(command, v1::Exit::EXITED, command.status);
      return Progress::kMoved;
    }
  }
  command.script = statement->rest;
  if (command.script.empty()) EndCommand(command, v1::Exit::EXITED, command.status);
  return Progress::kMoved;
}

void EndCommand(Command& command, v1::Exit::Cause cause, int status, int signal,
                const std::string& detail) {
  v1::Exit exit;
  exit.set_cause(cause);
  exit.set_status(status);
  exit.set_signal(signal);
  exit.set_detail(detail);
  command.exit = exit.SerializeAsString();
  command.input.clear();
}

}  // namespace snapvm::fake
