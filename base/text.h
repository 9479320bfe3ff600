// Building strings, and making untrusted bytes safe to show.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace snapvm {

// Debian's Abseil has a string_view of its own. These convert between it and the standard's.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view ToStd(absl::string_view text) { return {text.data(), text.size()}; }

// absl::StrCat that also takes std::string_view.
template <typename... Parts>
std::string Cat(const Parts&... parts) {
  const auto adapt = [](const auto& part) -> decltype(auto) {
    if constexpr (std::is_same_v<decltype(part), const std::string_view&>) {
      return ToAbsl(part);
    } else {
      return (part);
    }
  };
  return absl::StrCat(adapt(parts)...);
}

// One line of valid UTF-8 that cannot act on a terminal or forge a log line: control characters,
// direction overrides and stray bytes become escapes such as \n and \x1b. Input past `max_bytes`
// is replaced by "...".
std::string Printable(std::string_view bytes, size_t max_bytes = 4096);

// Printable, in single quotes, cut to a length that suits an error message.
std::string Quoted(std::string_view bytes);

// Lower-case hexadecimal.
std::string Hex(std::string_view bytes);

// `count` bytes from the kernel's random number generator.
std::string RandomBytes(size_t count);

}  // namespace snapvm
