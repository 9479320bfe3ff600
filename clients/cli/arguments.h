// A parsed command line, and its values as sizes, times and numbers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/time.h"

namespace snapvm::cli {

// Options go by their long names. Every failure is a UsageError that names the option.
class Arguments {
 public:
  void AddOperand(std::string operand) { operands_.push_back(std::move(operand)); }
  void AddOption(const std::string& name, std::string value);

  const std::vector<std::string>& operands() const { return operands_; }

  // Empty for an optional operand that was not given.
  std::string operand(size_t index) const;

  bool Has(const std::string& option) const { return options_.contains(option); }

  // Empty if the option was not given.
  std::string Value(const std::string& option) const;
  std::vector<std::string> Values(const std::string& option) const;

  // Each is unset if the option was not given. A time may be "never", which is 0.
  StatusOr<std::optional<uint64_t>> Size(const std::string& option) const;
  StatusOr<std::optional<Duration>> Time(const std::string& option) const;
  StatusOr<std::optional<uint64_t>> Number(const std::string& option, uint64_t min,
                                           uint64_t max) const;

  std::string request_id() const { return Value("request-id"); }
  // The values of an option that takes KEY=VALUE, or NAME=VALUE.
  StatusOr<std::map<std::string, std::string>> Labels(const std::string& option = "label") const;
  StatusOr<std::vector<std::string>> Variables(const std::string& option) const;

 private:
  std::vector<std::string> operands_;
  std::map<std::string, std::vector<std::string>> options_;
};

// Words of the form KEY=VALUE. `what` names them in the UsageError.
StatusOr<std::map<std::string, std::string>> ParseLabels(const std::string& what,
                                                         const std::vector<std::string>& words);

// A whole number in decimal, from `min` to `max`. `what` names it in the UsageError.
StatusOr<uint64_t> ParseNumber(const std::string& what, const std::string& text, uint64_t min,
                               uint64_t max);

// `text` in lower case and without the space around it, to compare with a fixed word.
std::string Keyword(const std::string& text);

}  // namespace snapvm::cli
