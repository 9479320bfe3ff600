// The path and the query of an HTTP request, normalised so that all servers read them alike.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace snapvm::policy {

struct Target {
  // What the server is sent: it has no "." or ".." and no empty segment but at its end. Escapes
  // stay as they were written, since signatures cover them.
  std::string path;
  // Empty, or "?" and what follows it.
  std::string query;
  // Those of `path`, decoded, without an empty one at the end.
  std::vector<std::string> segments;
  // The same as the most lenient server would read them: see LenientSegments.
  std::vector<std::string> loose;
};

// `text` begins with "/", and may be any bytes. INVALID_ARGUMENT, with a clause that says why, if
// servers could disagree on where it leads.
StatusOr<Target> ParseTarget(std::string_view text);

// A decoded segment in lower case, split at the slashes and backslashes that were escaped in it,
// and without ";parameters" and the dots and spaces at the end of each part.
std::vector<std::string> LenientSegments(std::string_view segment);

// `text` with each %XX decoded. Any other '%' stays.
std::string PercentDecoded(std::string_view text);

// `text` with %XX for each byte but letters, digits and "-._~".
std::string PercentEncoded(std::string_view text);

// The parameters of a query, with or without its "?", as they are written.
std::vector<std::string_view> ParametersOf(std::string_view query);

}  // namespace snapvm::policy
