// An object as its difference from another of its kind. storage/README.md has the format.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace snapvm::storage {

// Nothing unless both are pages or both are nodes, and the delta takes at most `max_bytes`. It has
// only bytes of `content`, and none of `base`.
std::optional<std::string> MakeDelta(std::string_view base, std::string_view content,
                                     size_t max_bytes);

// Nothing if the delta is malformed. Any bytes are safe to pass.
std::optional<std::string> ApplyDelta(std::string base, std::string_view delta);

// The largest delta that is likely to take less room than `content` would, once compressed.
size_t MaxUsefulDeltaBytes(std::string_view content);

}  // namespace snapvm::storage
