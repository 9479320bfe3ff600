// The daemon's log, on standard error. Every message is made Printable.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace snapvm {

enum class LogLevel { kDebug, kInfo, kWarning, kError };
enum class LogFormat { kText, kJson };

// Names and values. In JSON each is a member of its own; in text they follow as NAME=VALUE.
using LogFields = std::initializer_list<std::pair<std::string_view, std::string_view>>;

void SetLogLevel(LogLevel level);
// Before a second thread starts.
void SetLogFormat(LogFormat format);
void LogMessage(LogLevel level, std::string_view message, LogFields fields = {});

template <typename... Parts>
void Log(LogLevel level, const Parts&... parts) {
  LogMessage(level, Cat(parts...));
}

}  // namespace snapvm
