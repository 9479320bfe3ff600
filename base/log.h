// The daemon's log, on standard error. Every message is made Printable.
#pragma once

#include <string_view>

#include "base/text.h"

namespace snapvm {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

void SetLogLevel(LogLevel level);
void LogMessage(LogLevel level, std::string_view message);

template <typename... Parts>
void Log(LogLevel level, const Parts&... parts) {
  LogMessage(level, Cat(parts...));
}

}  // namespace snapvm
