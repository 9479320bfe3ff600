// How one of the sandbox's tools is declared. Its schema and the checks on its arguments follow.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "base/status.h"
#include "clients/cli/mcp/advice.h"
#include "clients/cli/mcp/sandbox.h"

namespace snapvm::cli::mcp {

struct Parameter {
  enum Type { kText, kNumber, kFlag };

  std::string name;
  Type type;
  std::string description;
  bool required = false;
  // For a number. The default is the last that every client can hold exactly.
  uint64_t min = 0;
  uint64_t max = (uint64_t{1} << 53) - 1;
};

// A call whose arguments have been checked against the tool's parameters.
struct ToolCall {
  using Value = std::variant<std::string, uint64_t, bool>;

  // Empty, unset or false for an argument that was not given.
  std::string Text(const char* name) const { return Get<std::string>(name).value_or(""); }
  std::optional<uint64_t> Number(const char* name) const { return Get<uint64_t>(name); }
  bool Flag(const char* name) const { return Get<bool>(name).value_or(false); }

  template <typename T>
  std::optional<T> Get(const char* name) const {
    const auto found = arguments.find(name);
    return found == arguments.end() ? std::nullopt : std::optional(std::get<T>(found->second));
  }

  Sandbox& sandbox;
  const Client& client;
  std::map<std::string, Value> arguments;
  // How much of a guest's text the result may show, as in excerpt.h.
  size_t budget;
  std::stop_token cancelled;
};

struct ToolResult {
  // What came from a guest must have been made printable.
  std::string text;
  bool is_error = false;
};

struct Tool {
  // MCP's annotations, by which a client decides what to ask its user.
  struct Hints {
    bool read_only = false;
    bool destructive = false;
    bool idempotent = false;
    bool open_world = false;
  };

  std::string name;
  std::string title;
  std::string description;
  std::vector<Parameter> parameters;
  Hints hints;
  // A failure goes to the model, so its message says what to do next.
  StatusOr<ToolResult> (*run)(const ToolCall& call);
};

using Tools = std::vector<Tool>;

inline constexpr Tool::Hints kOnlyReads{.read_only = true, .idempotent = true};

inline Parameter SessionParameter() {
  return {"session", Parameter::kText, "The name of one of your forks. Default: the main session."};
}

// "work@3", or "step 3 of work" if no snapshot goes by that ref. Then any warning about it.
inline std::string StepRef(const Sandbox::Session& session, const v1::Step& step) {
  const std::string number = std::to_string(step.number());
  if (step.snapshot().empty()) return "step " + number + " of " + session.name;
  const std::string ref = session.name + "@" + number;
  return step.disk_unsynced() ? ref + "; " + kUnsyncedWarning : ref;
}

void AddCommandTools(Tools& tools);  // run, output, kill
void AddFileTools(Tools& tools);     // read, write, edit, list
void AddHistoryTools(Tools& tools);  // snapshot, fork, discard, rewind, diff, history

}  // namespace snapvm::cli::mcp
