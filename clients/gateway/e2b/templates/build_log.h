// A build's log, and how a command's output becomes entries of it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "clients/gateway/json.h"

namespace snapvm::gateway {

struct BuildLogEntry {
  int64_t time_millis = 0;
  std::string level;
  std::string step;  // "base", a step's number from 1, or "finalize".
  std::string message;

  // As E2B's API has it.
  Json ToJson() const;
  std::string timestamp() const;
};

// As they are stored.
std::string EncodeBuildLog(const std::vector<BuildLogEntry>& entries);
StatusOr<std::vector<BuildLogEntry>> DecodeBuildLog(std::string_view text);

// Cuts a command's output into printable lines. A line also ends where the stream changes, so that
// the offset of the first byte that is in no line yet is all the state that there is.
class OutputLines {
 public:
  static constexpr size_t kMaxLineBytes = 2 * kKiB;

  struct Line {
    bool is_stderr = false;
    std::string text;
  };

  void Add(bool is_stderr, std::string_view data);
  // Ends a line that has no newline.
  void Finish();

  // Without the empty ones.
  const std::vector<Line>& lines() const { return lines_; }
  // How many of the bytes that were added they account for.
  uint64_t consumed_bytes() const { return added_bytes_ - partial_.size(); }

 private:
  std::vector<Line> lines_;
  uint64_t added_bytes_ = 0;
  std::string partial_;
  bool partial_is_stderr_ = false;
};

}  // namespace snapvm::gateway
