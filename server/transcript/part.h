// Decides what of a request and its answer goes on record. A request repeats its conversation, so
// its context is kept only where that is not on record yet.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/transcript/bodies.h"

namespace snapvm::server::transcript {

// The arguments that tell most about a tool call, in the order in which they are shown.
inline constexpr std::array<std::string_view, 9> kMainArguments = {
    "command", "commands", "cmd", "file_path", "pattern", "path", "url", "query", "old_string"};

// The hashes of a session's items: at least the `capacity` that were last added or found, and at
// most twice that.
class RecordedItems {
 public:
  explicit RecordedItems(size_t capacity = 100'000) : capacity_(capacity) {}

  void Add(std::string_view hash);
  bool Find(std::string_view hash);

 private:
  using Hash = std::pair<uint64_t, uint64_t>;

  static Hash Unpack(std::string_view hash);

  const size_t capacity_;
  absl::flat_hash_set<Hash> newer_;
  absl::flat_hash_set<Hash> older_;
};

// Adds to `recorded` what it keeps. The result is within the limits, and its strings are UTF-8.
v1::TranscriptPart MakePart(BodyContent request, BodyContent answer,
                            const std::function<std::string(std::string_view)>& redact,
                            RecordedItems& recorded);

// One short printable line: the tool calls, or else the start of the text, or else what went wrong.
std::string SummaryOfAnswer(const v1::TranscriptPart& part);

}  // namespace snapvm::server::transcript
