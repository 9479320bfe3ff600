// What a build is asked to do.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "clients/gateway/json.h"

namespace snapvm::gateway {

inline constexpr size_t kMaxInstructions = 1000;
// As JSON. It must fit in a step's labels.
inline constexpr size_t kMaxPlanBytes = 240 * kKiB;
inline constexpr size_t kMaxBuildVariablesBytes = 64 * kKiB;

struct Instruction {
  enum class Kind { kRun, kCopy, kEnv, kWorkdir, kUser };

  Kind kind = Kind::kRun;
  std::string type;  // As the request names it, in upper case.
  // RUN: script, user. COPY: source, destination, owner, mode. ENV: names and values, by turns.
  // WORKDIR: path. USER: name, and "true" for sudo. What is optional is there, but may be empty.
  std::vector<std::string> args;
  std::string files_hash;
  bool force = false;

  // One short, printable line.
  std::string Summary() const;
};

struct BuildPlan {
  // Exactly one of these two is set.
  std::string from_image;
  std::string from_template;
  bool force = false;
  std::vector<Instruction> steps;
  std::string start;
  std::string ready;

  // Reads the body of the request that starts a build.
  static StatusOr<BuildPlan> Parse(const Json& body);
};

Status CheckFilesHash(std::string_view hash);

using BuildVariables = std::map<std::string, std::string>;

// Replaces $NAME, ${NAME}, ${NAME:-WORD} and ${NAME:+WORD}, the last two also with no colon.
// Backslashes, quotes and $(...) are plain text, as for E2B.
StatusOr<std::string> ExpandVariables(std::string_view text, const BuildVariables& variables);

// What instructions leave for those after them. It follows from the plan alone, so that it need not
// be stored with a step that is reused.
struct BuildContext {
  std::string user;
  // Absolute. Empty: the user's home.
  std::string directory;
  BuildVariables variables;
  // The base image's, which `variables` may refer to.
  BuildVariables inherited;

  // Takes in an ENV, WORKDIR or USER.
  Status Apply(const Instruction& step);
  StatusOr<std::string> Expand(std::string_view text) const;
};

}  // namespace snapvm::gateway
