#include "clients/gateway/e2b/templates/plan.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "clients/gateway/errors.h"

namespace snapvm::gateway {
namespace {

constexpr int kMaxExpansionDepth = 16;

struct InstructionShape {
  std::string_view type;
  Instruction::Kind kind;
  size_t least_args;
  size_t most_args;
};

constexpr std::array<InstructionShape, 7> kInstructionShapes = {{
    {"RUN", Instruction::Kind::kRun, 1, 2},
    {"COPY", Instruction::Kind::kCopy, 2, 4},
    {"ADD", Instruction::Kind::kCopy, 2, 4},
    {"ENV", Instruction::Kind::kEnv, 2, kMaxPlanBytes},
    {"ARG", Instruction::Kind::kEnv, 2, kMaxPlanBytes},
    {"WORKDIR", Instruction::Kind::kWorkdir, 1, 1},
    {"USER", Instruction::Kind::kUser, 1, 2},
}};

bool HasNul(const std::string& text) { return text.find('\0') != std::string::npos; }

Status CheckInstructionArguments(const Instruction& step) {
  if (step.kind == Instruction::Kind::kEnv) {
    if (step.args.size() % 2 != 0) return absl::InvalidArgumentError("each name needs a value");
    for (size_t i = 0; i < step.args.size(); i += 2) {
      if (step.args[i].empty() || step.args[i].find('=') != std::string::npos) {
        return absl::InvalidArgumentError(Cat(Quoted(step.args[i]), " is no variable's name"));
      }
    }
  }
  if (step.kind != Instruction::Kind::kCopy) return OkStatus();
  const std::string& mode = step.args[3];
  if (mode.size() > 5 || mode.find_first_not_of("01234567") != std::string::npos) {
    return absl::InvalidArgumentError(Cat(Quoted(mode), " is no mode; give such as 0755"));
  }
  if (step.args[0].starts_with('/') ||
      Cat("/", step.args[0], "/").find("/../") != std::string::npos) {
    return absl::InvalidArgumentError(
        Cat("the source ", Quoted(step.args[0]), " must be relative, and have no '..'"));
  }
  return CheckFilesHash(step.files_hash);
}

StatusOr<Instruction> ParseInstruction(const JsonFields& fields) {
  Instruction step{.type = absl::AsciiStrToUpper(fields.String("type")),
                   .args = fields.Strings("args"),
                   .files_hash = fields.String("filesHash"),
                   .force = fields.Bool("force").value_or(false)};
  RETURN_IF_ERROR(fields.status());
  const auto* shape = std::ranges::find(kInstructionShapes, step.type, &InstructionShape::type);
  if (shape == kInstructionShapes.end()) {
    return NotImplemented(Cat("the instruction ", Quoted(step.type)));
  }
  step.kind = shape->kind;
  if (step.args.size() < shape->least_args || step.args.size() > shape->most_args) {
    return absl::InvalidArgumentError(
        Cat(step.type, " cannot take ", step.args.size(), " arguments"));
  }
  if (std::ranges::any_of(step.args, HasNul)) {
    return absl::InvalidArgumentError("an argument has a NUL byte");
  }
  if (step.kind != Instruction::Kind::kEnv) step.args.resize(shape->most_args);
  RETURN_IF_ERROR(CheckInstructionArguments(step));
  return step;
}

Status TooManyVariableBytes() {
  return absl::ResourceExhaustedError(
      Cat("a build's variables may have ", FormatSize(kMaxBuildVariablesBytes), " in all"));
}

std::string_view TakeVariableName(std::string_view& text) {
  size_t size = 0;
  while (size < text.size() && (absl::ascii_isalpha(text[size]) || text[size] == '_' ||
                                (size > 0 && absl::ascii_isdigit(text[size])))) {
    ++size;
  }
  const std::string_view name = text.substr(0, size);
  text.remove_prefix(size);
  return name;
}

bool TakeCharacter(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

// Consumes `text` to its end or, inside braces, past the one that closes them.
StatusOr<std::string> ExpandWord(std::string_view& text, const BuildVariables& variables,
                                 int depth) {
  const auto unsupported = [] {
    return absl::InvalidArgumentError(
        "'${' must begin ${NAME}, ${NAME:-WORD} or ${NAME:+WORD}, with or without the colon");
  };
  if (depth > kMaxExpansionDepth) return unsupported();
  std::string word;
  while (!text.empty()) {
    if (word.size() > kMaxBuildVariablesBytes) return TooManyVariableBytes();
    if (depth > 0 && TakeCharacter(text, '}')) return word;
    if (!TakeCharacter(text, '$')) {
      word += text.front();
      text.remove_prefix(1);
      continue;
    }
    const bool braced = TakeCharacter(text, '{');
    const std::string name(TakeVariableName(text));
    if (name.empty() && braced) return unsupported();
    const auto found = variables.find(name);
    const std::string_view value = found != variables.end() ? found->second : std::string_view();
    if (!braced || TakeCharacter(text, '}')) {
      word += name.empty() ? "$" : value;
      continue;
    }
    const bool is_set = TakeCharacter(text, ':') ? !value.empty() : found != variables.end();
    const bool is_default = TakeCharacter(text, '-');
    if (!is_default && !TakeCharacter(text, '+')) return unsupported();
    ASSIGN_OR_RETURN(const std::string other, ExpandWord(text, variables, depth + 1));
    word += is_set == is_default ? value : other;
  }
  if (depth > 0) return unsupported();
  return word;
}

}  // namespace

std::string Instruction::Summary() const {
  const std::string line = Cat(type, " ", absl::StrJoin(args, " "));
  return Printable(ToStd(absl::StripTrailingAsciiWhitespace(line)), 500);
}

StatusOr<BuildPlan> BuildPlan::Parse(const Json& body) {
  const JsonFields fields(body);
  if (fields.IsSet("fromImageRegistry")) {
    return NotImplemented("registry logins in a build ('snapctl image pull' has them)");
  }
  BuildPlan plan{.from_image = fields.String("fromImage"),
                 .from_template = fields.String("fromTemplate"),
                 .force = fields.Bool("force").value_or(false),
                 .start = fields.String("startCmd"),
                 .ready = fields.String("readyCmd")};
  const std::vector<JsonFields> steps = fields.Objects("steps");
  RETURN_IF_ERROR(fields.status());
  if (plan.from_image.empty() == plan.from_template.empty()) {
    return absl::InvalidArgumentError("give exactly one of fromImage and fromTemplate");
  }
  if (HasNul(plan.start) || HasNul(plan.ready)) {
    return absl::InvalidArgumentError("the start or ready command has a NUL byte");
  }
  if (steps.size() > kMaxInstructions || Dump(body).size() > kMaxPlanBytes) {
    return absl::InvalidArgumentError(Cat("a template may have ", kMaxInstructions, " steps, and ",
                                          FormatSize(kMaxPlanBytes), " as JSON"));
  }
  for (const JsonFields& each : steps) {
    StatusOr<Instruction> step = ParseInstruction(each);
    if (!step.ok()) return Annotate(step.status(), Cat("step ", plan.steps.size() + 1));
    plan.steps.push_back(*std::move(step));
  }
  return plan;
}

Status CheckFilesHash(std::string_view hash) {
  if (hash.size() == 64 && std::ranges::all_of(hash, absl::ascii_isxdigit)) return OkStatus();
  return absl::InvalidArgumentError(
      Cat("the files' hash must be 64 hexadecimal digits, not ", Quoted(hash)));
}

StatusOr<std::string> ExpandVariables(std::string_view text, const BuildVariables& variables) {
  return ExpandWord(text, variables, 0);
}

StatusOr<std::string> BuildContext::Expand(std::string_view text) const {
  if (text.find('$') == std::string_view::npos) return std::string(text);
  BuildVariables all = variables;
  all.insert(inherited.begin(), inherited.end());
  return ExpandVariables(text, all);
}

Status BuildContext::Apply(const Instruction& step) {
  if (step.kind == Instruction::Kind::kUser) {
    ASSIGN_OR_RETURN(user, Expand(step.args[0]));
    const auto allowed = [](char c) {
      return absl::ascii_isalnum(c) || std::string_view("._-:").find(c) != std::string_view::npos;
    };
    if (user.find_first_of(".-:") == 0 || user.empty() || !std::ranges::all_of(user, allowed)) {
      return absl::InvalidArgumentError(Cat(Quoted(user), " is no user's name"));
    }
  } else if (step.kind == Instruction::Kind::kWorkdir) {
    ASSIGN_OR_RETURN(const std::string path, Expand(step.args[0]));
    directory = path.starts_with('/') ? path : Cat(directory == "/" ? "" : directory, "/", path);
    if (directory.size() > 4095) return absl::InvalidArgumentError("the path is too long");
  } else if (step.kind == Instruction::Kind::kEnv) {
    // As in a Dockerfile, one instruction's values do not see one another.
    BuildVariables before = variables;
    before.insert(inherited.begin(), inherited.end());
    size_t bytes = 0;
    for (const auto& [name, value] : variables) bytes += name.size() + value.size();
    for (size_t i = 0; i < step.args.size(); i += 2) {
      ASSIGN_OR_RETURN(const std::string value, ExpandVariables(step.args[i + 1], before));
      const auto [place, added] = variables.try_emplace(step.args[i]);
      bytes = bytes - place->second.size() + value.size() + (added ? step.args[i].size() : 0);
      place->second = value;
      if (bytes > kMaxBuildVariablesBytes) return TooManyVariableBytes();
    }
  }
  return OkStatus();
}

}  // namespace snapvm::gateway
