// Turns what the guest's interpreter prints for a cell into the JSON lines of E2B's /execute.
//
// The program prints the cell's stdout and stderr as they are, so that the record can be read. All
// else is on stdout, in records: the byte 0x1E, JSON and a newline. The first one is empty, and
// says that the cell was accepted.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"
#include "base/units.h"

namespace snapvm::gateway {

// A record may be an image of any size, so it is passed on as it comes, and is not parsed.
class CellOutput {
 public:
  // stderr waits until the cell is accepted, and while a record is open. An honest program gets no
  // further ahead than its pipe holds.
  static constexpr size_t kMaxHeldBytes = kMiB;

  // Each returns what to send next. `time_ns` is since 1970.
  std::string AddStdout(std::string_view bytes, int64_t time_ns);
  StatusOr<std::string> AddStderr(std::string_view bytes, int64_t time_ns);
  // DATA_LOSS if a record is open.
  StatusOr<std::string> Finish(int64_t time_ns);

  bool accepted() const { return accepted_; }
  // Whether what was returned so far ends in the middle of a line.
  bool in_line() const { return state_ == State::kRecord; }
  // If the cell was not accepted, this says why.
  const std::string& held_stderr() const { return stderr_; }

 private:
  enum class State { kText, kRecordStart, kRecord };

  std::string FlushStderr(int64_t time_ns);

  State state_ = State::kText;
  bool accepted_ = false;
  // Not yet sent: at least the start of a character whose end is to come.
  std::string stdout_;
  std::string stderr_;
};

// The line for an error that the program could not report itself.
std::string CellErrorLine(std::string_view name, std::string_view value);

}  // namespace snapvm::gateway
