// Shows what is in a guest's files without letting it act on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace snapvm::cli {

// Lines as Printable makes them, but with their tabs and newlines.
std::string PrintableLines(std::string_view bytes);

// What FormatPatch made, as PrintableLines, and in git's colours if `color`.
std::string PatchForTerminal(std::string_view patch, bool color);

}  // namespace snapvm::cli
