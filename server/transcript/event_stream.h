// Puts a streamed answer (server-sent events) together again.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/transcript/json.h"

namespace snapvm::server::transcript {

struct AssembledAnswer {  // NOLINT(bugprone-exception-escape)
  struct Gap {
    std::string cause;
    std::string raw;
  };

  Json answer = Json::object();  // As its API would have sent it unstreamed.
  bool ended = false;            // Whether the stream said that it was complete, or had failed.
  std::vector<Gap> gaps;         // A few at most.
};

bool IsEventStream(std::string_view body);

AssembledAnswer Assemble(std::string_view stream);

}  // namespace snapvm::server::transcript
