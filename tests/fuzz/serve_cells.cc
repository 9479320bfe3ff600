// What a guest's code interpreter prints for a cell, and a client's request to run one.

#include "clients/gateway/e2b/interpreter/cell_output.h"
#include "clients/gateway/e2b/interpreter/program.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::serve_cells_target {
namespace {

constexpr int64_t kTime = 1;

// The lines, with neighbouring pieces of stdout joined.
std::optional<std::string> Translate(const std::vector<std::string>& pieces) {
  gateway::CellOutput output;
  std::string lines;
  for (const std::string& piece : pieces) {
    lines += output.AddStdout(piece, kTime);
    SNAPVM_CHECK(output.in_line() == (!lines.empty() && lines.back() != '\n'));
  }
  const StatusOr<std::string> last = output.Finish(kTime);
  if (!last.ok()) return std::nullopt;
  lines += *last;
  constexpr std::string_view kSeam = "\",\"timestamp\":1,\"type\":\"stdout\"}\n{\"text\":\"";
  for (size_t at = 0; (at = lines.find(kSeam, at)) != std::string::npos;) {
    lines.erase(at, kSeam.size());
  }
  return lines;
}

void CheckRequest(const gateway::Json& body) {
  const StatusOr<gateway::CellCommand> cell = gateway::ParseCellRequest(body);
  if (!cell.ok()) return;
  std::string code = cell->input;
  for (int i = 3; i < cell->spec.argv_size(); ++i) code += cell->spec.argv(i);
  SNAPVM_CHECK(body.at("code") == code);
}

bool Run(std::string_view input) {
  if (const StatusOr<gateway::Json> body = gateway::ParseJson(input); body.ok())
    CheckRequest(*body);
  const std::optional<std::string> lines = Translate({std::string(input)});
  SNAPVM_CHECK(Translate(Pieces(input)) == lines);
  return lines.has_value();
}

Inputs Seeds() {
  return {"\x1e\ncaf\xc3\xa9 \xf0\x9f\x98\x80\xff\n\x1e{\"type\":\"result\",\"text\":\"2\"}\nmore",
          R"({"code": "1\u0000", "language": " Bash", "env_vars": {"A": "b"}})",
          R"json({"code": "print(1)", "context_id": "default", "env_vars": null})json"};
}

const bool kRegistered = Register({"serve_cells", Run, Seeds});

}  // namespace
}  // namespace snapvm::fuzz::serve_cells_target
