#include "clients/cli/operands.h"

#include <charconv>
#include <csignal>
#include <cstring>

#include "base/text.h"
#include "clients/cli/arguments.h"
#include "clients/cli/command.h"

namespace snapvm::cli {

StatusOr<CopyOperand> ParseCopyOperand(const std::string& text) {
  const size_t colon = text.find(':');
  if (colon == 0 || colon >= text.find('/')) return CopyOperand{"", text};
  const std::string session = text.substr(0, colon);
  if (session.find('@') != std::string::npos) {
    return UsageError(Cat("cp: ", Quoted(session),
                          " is not a session; fork a step to copy from it, or write a local name "
                          "with ./ before it"));
  }
  return CopyOperand{session, colon + 1 == text.size() ? "." : text.substr(colon + 1)};
}

StatusOr<PortPair> ParsePorts(const std::string& text) {
  const size_t colon = text.rfind(':');
  ASSIGN_OR_RETURN(const uint64_t guest,
                   ParseNumber("PORT", text.substr(colon + 1), 1, UINT16_MAX));
  ASSIGN_OR_RETURN(const uint64_t local,
                   ParseNumber("LOCAL", text.substr(0, colon), 0, UINT16_MAX));
  return PortPair{static_cast<uint16_t>(local), static_cast<uint16_t>(guest)};
}

StatusOr<int> ParseSignal(const std::string& text) {
  constexpr int kLastSignal = 64;
  const std::string wanted = Keyword(text);
  for (int signal = 1; signal <= kLastSignal; ++signal) {
    if (wanted == Cat(signal)) return signal;
    const char* name = sigabbrev_np(signal);
    if (name != nullptr && (wanted == Keyword(name) || wanted == "sig" + Keyword(name)))
      return signal;
  }
  return UsageError(Cat("--signal: ", Quoted(text),
                        " is not a signal; write a name such as TERM, or a number from 1 to 64"));
}

StatusOr<uint32_t> ParseMode(const std::string& text) {
  const std::string digits = Keyword(text);
  const char* end = digits.data() + digits.size();
  uint32_t mode = 0;
  const auto parsed = std::from_chars(digits.data(), end, mode, 8);
  if (parsed.ec == std::errc() && parsed.ptr == end && mode <= 07777) return mode;
  return UsageError(Cat("--mode: ", Quoted(text), " is not a mode; write it in octal, like 644"));
}

}  // namespace snapvm::cli
