#include "base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>

#include <memory>
#include <string>

#include "absl/strings/str_replace.h"

namespace snapvm {
namespace {

struct Output {
  Output() { logger.set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v"); }

  spdlog::logger logger{"snapvm", std::make_shared<spdlog::sinks::stderr_color_sink_mt>()};
  LogFormat format = LogFormat::kText;
};

// Never destroyed, since the threads of libraries may log while the process exits.
Output& TheOutput() {
  static Output& output = *new Output;
  return output;
}

spdlog::level::level_enum ToSpdlog(LogLevel level) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  return kLevels[static_cast<int>(level)];
}

// Printable text is UTF-8 with no control characters, which leaves only two to escape.
std::string JsonString(std::string_view bytes) {
  return Cat("\"", absl::StrReplaceAll(Printable(bytes), {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
}

}  // namespace

void SetLogLevel(LogLevel level) { TheOutput().logger.set_level(ToSpdlog(level)); }

void SetLogFormat(LogFormat format) {
  if (format == LogFormat::kText) return;
  TheOutput().format = format;
  TheOutput().logger.set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})",
                                 spdlog::pattern_time_type::utc);
}

void LogMessage(LogLevel level, std::string_view message, LogFields fields) {
  Output& output = TheOutput();
  if (!output.logger.should_log(ToSpdlog(level))) return;
  const bool json = output.format == LogFormat::kJson;
  std::string line = json ? Cat("\"message\":", JsonString(message)) : Printable(message);
  for (const auto& [name, value] : fields) {
    if (value.empty()) continue;
    line += json ? Cat(",", JsonString(name), ":", JsonString(value))
                 : Cat(" ", name, "=", Printable(value));
  }
  output.logger.log(ToSpdlog(level), line);
}

}  // namespace snapvm
