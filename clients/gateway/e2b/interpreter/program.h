// How to call kInterpreterProgram, whose source is in clients/cli/image/interpreter/.
#pragma once

#include <string>
#include <string_view>

#include "clients/gateway/json.h"
#include "snapvm/v1/command.pb.h"

namespace snapvm::gateway {

// "python" or "bash", which is also the id of that language's default context. Empty is Python.
StatusOr<std::string> ParseCellLanguage(std::string_view name);

struct CellCommand {
  v1::CommandSpec spec;
  // The code, if it cannot be in the arguments. The spec then has `open_input`.
  std::string input;
};

// From the body of POST /execute.
StatusOr<CellCommand> ParseCellRequest(const Json& body);

// Why the program did not do what it was asked.
Status InterpreterFailure(const v1::Exit& exit, std::string_view standard_error);

}  // namespace snapvm::gateway
