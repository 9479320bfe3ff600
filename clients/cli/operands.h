// Words of the command line that have a syntax of their own. Every failure is a UsageError.
#pragma once

#include <cstdint>
#include <string>

#include "base/status.h"

namespace snapvm::cli {

// One side of `cp`.
struct CopyOperand {
  std::string session;  // Empty for a local path.
  std::string path;

  bool is_standard_stream() const { return session.empty() && path == "-"; }
};

// "SESSION:PATH" if a colon comes before the first slash, and otherwise a local path.
StatusOr<CopyOperand> ParseCopyOperand(const std::string& text);

struct PortPair {
  uint16_t local = 0;  // 0: any that is free.
  uint16_t guest = 0;
};

// "PORT" or "LOCAL:PORT".
StatusOr<PortPair> ParsePorts(const std::string& text);

// "TERM", "sigterm" or "15".
StatusOr<int> ParseSignal(const std::string& text);

// Permissions in octal, such as "644".
StatusOr<uint32_t> ParseMode(const std::string& text);

}  // namespace snapvm::cli
