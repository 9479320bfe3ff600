// Taking inputs apart, and putting seeds together.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "tests/fuzz/target.h"

namespace snapvm::fuzz {

// An input of several parts has a marker between them. Unlike a length, that survives insertions.
std::vector<std::string> Parts(std::string_view input);
std::string Join(const std::vector<std::string>& parts);

// `bytes` as they might arrive: in short pieces, the same for the same bytes.
std::vector<std::string> Pieces(std::string_view bytes);

// In network order.
std::string BigEndian(uint64_t number, size_t width);
uint64_t NumberAt(std::string_view bytes, size_t offset, size_t width);
// `content` after its length.
std::string Counted(size_t width, std::string_view content);

// Whether Printable would leave it as it is.
bool IsPrintable(std::string_view text);

// For a wait that only a hang outlasts.
Deadline Patience();

// Ends the program, showing `status`, unless it is OK.
void Must(const Status& status);

// A directory that is removed when the program exits.
const std::string& ScratchDirectory();
void WriteFile(const std::string& path, std::string_view content);

}  // namespace snapvm::fuzz
