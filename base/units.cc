#include "base/units.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace snapvm {
namespace {

struct Quantity {
  double number = 0;
  std::string unit;  // In lower case; may be empty.
};

// Removes the longest prefix of `text` that is made of `characters`, and returns it.
std::string_view Take(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(taken.size());
  return taken;
}

// Removes one number and its unit from the front of `text`, which is in lower case.
std::optional<Quantity> TakeQuantity(std::string_view& text) {
  constexpr std::string_view kSpace = " \t\r\n";
  Quantity quantity;
  Take(text, kSpace);
  if (!absl::SimpleAtod(ToAbsl(Take(text, "0123456789.")), &quantity.number)) return std::nullopt;
  Take(text, kSpace);
  quantity.unit = Take(text, "abcdefghijklmnopqrstuvwxyz");
  Take(text, kSpace);
  return quantity;
}

std::optional<double> BytesIn(const std::string& unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return std::nullopt;
  return std::pow(1024.0, static_cast<double>(power + 1));
}

std::optional<double> SecondsIn(const std::string& unit) {
  if (unit == "ms") return 1e-3;
  if (unit == "s" || unit == "sec") return 1;
  if (unit == "m" || unit == "min") return 60;
  if (unit == "h") return 3600;
  if (unit == "d") return 86400;
  return std::nullopt;
}

// At most one decimal, and none if it would be zero.
std::string Rounded(double number) {
  std::string text = absl::StrFormat("%.1f", number);
  if (text.ends_with(".0")) text.resize(text.size() - 2);
  return text;
}

}  // namespace

StatusOr<uint64_t> ParseSize(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(ToAbsl(text));
  std::string_view rest = lower;
  const std::optional<Quantity> quantity = TakeQuantity(rest);
  const std::optional<double> scale = quantity ? BytesIn(quantity->unit) : std::nullopt;
  if (!scale || !rest.empty()) {
    return absl::InvalidArgumentError(
        Cat(Quoted(text), " is not a size; write it like 512M, 1.5G or 4096"));
  }
  const double bytes = quantity->number * *scale;
  if (bytes >= 0x1p62) return absl::InvalidArgumentError(Cat(Quoted(text), " is too large a size"));
  return static_cast<uint64_t>(bytes);
}

StatusOr<Duration> ParseDuration(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(ToAbsl(text));
  std::string_view rest = lower;
  double seconds = 0;
  bool first = true;
  do {
    const std::optional<Quantity> quantity = TakeQuantity(rest);
    std::optional<double> scale = quantity ? SecondsIn(quantity->unit) : std::nullopt;
    if (quantity && first && quantity->unit.empty() && rest.empty()) scale = 1;
    if (!scale) {
      return absl::InvalidArgumentError(
          Cat(Quoted(text), " is not a time; write it like 90s, 5m or 1h30m"));
    }
    seconds += quantity->number * *scale;
    first = false;
  } while (!rest.empty());
  if (seconds > 3650 * 86400.0) {
    return absl::InvalidArgumentError(Cat(Quoted(text), " is longer than ten years"));
  }
  return Duration(std::llround(seconds * 1e9));
}

std::string FormatSize(uint64_t bytes) {
  constexpr const char* kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto number = static_cast<double>(bytes);
  size_t unit = 0;
  for (; number >= 1024; ++unit) number /= 1024;
  return Cat(Rounded(number), " ", kUnits[unit]);
}

std::string FormatDuration(Duration duration) {
  const double seconds = std::max(0.0, std::chrono::duration<double>(duration).count());
  if (seconds == 0) return "0s";
  if (seconds < 1) return Rounded(seconds * 1000) + "ms";
  if (seconds < 60) return Rounded(seconds) + "s";
  const int64_t whole = std::llround(seconds);
  const auto part = [](int64_t count, const char* unit) {
    return count > 0 ? Cat(count, unit) : std::string();
  };
  return Cat(part(whole / 3600, "h"), part(whole / 60 % 60, "m"), part(whole % 60, "s"));
}

}  // namespace snapvm
