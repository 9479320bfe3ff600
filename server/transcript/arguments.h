// Spells JSON as people read it and search for it: with no escapes.
#pragma once

#include <string>
#include <string_view>

#include "server/transcript/json.h"

namespace snapvm::server::transcript {

// A list of strings reads as a command line.
std::string Readable(const Json& value);

// "NAME: VALUE" lines, with the one that tells most first. `input` may be JSON in a string.
std::string ReadableArguments(const Json& input);

}  // namespace snapvm::server::transcript
