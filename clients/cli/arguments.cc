#include "clients/cli/arguments.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/command.h"

namespace snapvm::cli {
namespace {

template <typename T>
StatusOr<std::optional<T>> AsOption(const std::string& option, const StatusOr<T>& parsed) {
  if (!parsed.ok()) return UsageError(Cat("--", option, ": ", parsed.status().message()));
  return std::optional<T>(*parsed);
}

}  // namespace

void Arguments::AddOption(const std::string& name, std::string value) {
  options_[name].push_back(std::move(value));
}

std::string Arguments::operand(size_t index) const {
  return index < operands_.size() ? operands_[index] : "";
}

std::string Arguments::Value(const std::string& option) const {
  return Has(option) ? options_.at(option).back() : "";
}

std::vector<std::string> Arguments::Values(const std::string& option) const {
  return Has(option) ? options_.at(option) : std::vector<std::string>();
}

StatusOr<std::optional<uint64_t>> Arguments::Size(const std::string& option) const {
  if (!Has(option)) return std::nullopt;
  return AsOption(option, ParseSize(Value(option)));
}

StatusOr<std::optional<Duration>> Arguments::Time(const std::string& option) const {
  if (!Has(option)) return std::nullopt;
  const std::string text = Value(option);
  return AsOption(option, ParseDuration(Keyword(text) == "never" ? "0" : text));
}

StatusOr<std::optional<uint64_t>> Arguments::Number(const std::string& option, uint64_t min,
                                                    uint64_t max) const {
  if (!Has(option)) return std::nullopt;
  ASSIGN_OR_RETURN(const uint64_t number, ParseNumber("--" + option, Value(option), min, max));
  return number;
}

StatusOr<std::map<std::string, std::string>> Arguments::Labels(const std::string& option) const {
  return ParseLabels("--" + option, Values(option));
}

StatusOr<std::vector<std::string>> Arguments::Variables(const std::string& option) const {
  for (const std::string& variable : Values(option)) {
    if (variable.starts_with('=') || variable.find('=') == std::string::npos) {
      return UsageError(
          Cat("--", option, ": ", Quoted(variable), " is not of the form NAME=VALUE"));
    }
  }
  return Values(option);
}

StatusOr<std::map<std::string, std::string>> ParseLabels(const std::string& what,
                                                         const std::vector<std::string>& words) {
  std::map<std::string, std::string> labels;
  for (const std::string& label : words) {
    const size_t equals = label.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return UsageError(Cat(what, ": ", Quoted(label), " is not of the form KEY=VALUE"));
    }
    if (!labels.emplace(label.substr(0, equals), label.substr(equals + 1)).second) {
      return UsageError(
          Cat(what, ": the key ", Quoted(label.substr(0, equals)), " is given twice; keep one"));
    }
  }
  return labels;
}

StatusOr<uint64_t> ParseNumber(const std::string& what, const std::string& text, uint64_t min,
                               uint64_t max) {
  uint64_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= min && number <= max) return number;
  const std::string range =
      max >= UINT32_MAX ? Cat("of ", min, " or more") : Cat("from ", min, " to ", max);
  const bool too_large = max >= UINT32_MAX && number > max;
  return UsageError(Cat(what, ": ", Quoted(text),
                        too_large ? " is too large" : " is not a whole number " + range));
}

std::string Keyword(const std::string& text) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
}

}  // namespace snapvm::cli
