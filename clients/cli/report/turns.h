// Adds what was said in each turn to a report's rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/status.h"
#include "clients/cli/report/report.h"
#include "snapvm/client.h"

namespace snapvm::cli::report {

// Transcripts have a byte budget of their own in a page, divided as DetailReader's is.
class TurnReader {
 public:
  // `turns` is how many rows have `is_turn`, in all the sessions that will be read.
  TurnReader(Client client, size_t turns);

  // Reads no further than the entry `last_entry`. `ref` is what finds the session. Fails only as
  // EndsReport says.
  Status Read(Session& session, const std::string& ref, uint64_t last_entry);

 private:
  const Client client_;
  const size_t share_bytes_;
  size_t spare_bytes_;
};

}  // namespace snapvm::cli::report
