// What the gateway reads for a template's build: its steps, text with variables, a stored piece of
// its log, and a command's output. The first byte says which.

#include "clients/gateway/e2b/templates/build_log.h"
#include "clients/gateway/e2b/templates/plan.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::serve_templates_target {
namespace {

bool CheckPlan(const std::string& input) {
  const StatusOr<gateway::Json> json = gateway::ParseJson(input);
  if (!json.ok()) return false;
  const StatusOr<gateway::BuildPlan> plan = gateway::BuildPlan::Parse(*json);
  SNAPVM_CHECK(IsPrintable(ToStd(plan.status().message())));
  if (!plan.ok()) return false;
  gateway::BuildContext context;
  for (const gateway::Instruction& step : plan->steps) {
    SNAPVM_CHECK(IsPrintable(step.Summary()));
    if (!context.Apply(step).ok()) return false;
    size_t bytes = 0;
    for (const auto& [name, value] : context.variables) bytes += name.size() + value.size();
    SNAPVM_CHECK(bytes <= gateway::kMaxBuildVariablesBytes);
    SNAPVM_CHECK(context.directory.empty() || context.directory.starts_with('/'));
  }
  return true;
}

bool CheckExpansion(const std::string& input) {
  const StatusOr<std::string> text = gateway::ExpandVariables(input, {{"A", "$A"}, {"E", ""}});
  if (input.find('$') == std::string::npos && text.ok()) SNAPVM_CHECK(*text == input);
  return text.ok();
}

bool CheckStoredLog(const std::string& input) {
  const auto entries = gateway::DecodeBuildLog(input);
  if (!entries.ok()) return false;
  for (const gateway::BuildLogEntry& entry : *entries) gateway::Dump(entry.ToJson());
  const std::string stored = gateway::EncodeBuildLog(*entries);
  SNAPVM_CHECK(gateway::EncodeBuildLog(gateway::DecodeBuildLog(stored).value()) == stored);
  return true;
}

// After each piece, a new reader begins at the offset that the last one reached.
Inputs LinesOf(const std::vector<std::string>& pieces) {
  Inputs found;
  std::string rest;
  for (const std::string& piece : pieces) {
    gateway::OutputLines output;
    output.Add(/*is_stderr=*/false, rest += piece);
    if (&piece == &pieces.back()) output.Finish();
    for (const gateway::OutputLines::Line& line : output.lines()) found.push_back(line.text);
    rest.erase(0, output.consumed_bytes());
    SNAPVM_CHECK(rest.size() <= gateway::OutputLines::kMaxLineBytes);
  }
  return found;
}

bool CheckOutput(const std::string& input) {
  const Inputs lines = LinesOf({input});
  for (const std::string& line : lines) SNAPVM_CHECK(IsPrintable(line));
  SNAPVM_CHECK(LinesOf(Pieces(input)) == lines);
  return true;
}

bool Run(std::string_view input) {
  constexpr bool (*kChecks[])(const std::string&) = {CheckPlan, CheckExpansion, CheckStoredLog,
                                                     CheckOutput};
  return !input.empty() && kChecks[input[0] & 3](std::string(input.substr(1)));
}

Inputs Seeds() {
  return {R"(0{"fromImage": "a", "startCmd": "b", "steps": [{"type": "RUN", "args": ["c"]},
             {"type": "ENV", "args": ["A", "a$A$A"]}, {"type": "WORKDIR", "args": ["$A"]},
             {"type": "USER", "args": ["u"]}, {"type": "COPY", "args": ["a", "b", "", "0755"],
             "filesHash": ")" +
              std::string(64, 'a') + R"("}]})",
          "1$A ${E:-${A+x}} $(no) $1",
          R"(2{"entries": [{"time": 1, "level": "info", "step": "1", "text": "a"}]})",
          "3one\r\n\ttwo \x1b[2J\xff\nthree"};
}

const bool kRegistered = Register({"serve_templates", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::serve_templates_target
