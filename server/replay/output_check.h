// Compares what a command prints in a copy with what it printed on record.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "server/machine/output_log.h"
#include "server/replay/ignore_rules.h"
#include "vmm/agent_call.h"

namespace snapvm::server {

// Works line by line as the output comes, in bounded memory. The two streams are compared apart,
// since their order among one another is chance. Thread-safe.
class OutputCheck {
 public:
  // With `limit`, the record counts only up to that offset, and the copy may print more. So it does
  // up to where output was dropped. `ignore_rules` must outlive this.
  OutputCheck(snapshot::Volumes& volumes, const OutputLog& recorded, std::optional<uint64_t> limit,
              const IgnoreRules& ignore_rules, vmm::Cancelled cancelled = {});

  void Take(const v1::Output& piece);

  // Whether more output could not change the outcome, given a limit.
  bool CaughtUp();

  // Adds the differences to `replay`. Later output is ignored.
  Status Finish(v1::StepReplay& replay);

 private:
  class Lines {
   public:
    void Add(std::string_view data);
    // The next whole line, or part of a very long one.
    std::optional<std::string> Next();
    std::string_view rest() const { return std::string_view(buffer_).substr(position_); }

   private:
    std::string buffer_;
    size_t position_ = 0;
  };

  struct Stream {
    v1::Output::Stream name;
    OutputLog::Cursor cursor;
    uint64_t offset = 0;     // Of the cursor.
    bool exhausted = false;  // The cursor has no more,
    bool cut = false;        // though the command printed more.
    Lines recorded;
    std::optional<std::string> expected;  // The next line of that, cleaned.
    uint64_t lines = 0;                   // Taken from `recorded`.
    Lines replayed;
    bool settled = false;
    std::optional<v1::StepReplay::OutputDifference> difference;
  };

  bool Working() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void LookAhead(Stream& stream) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Compare(Stream& stream, const std::string& line) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::optional<uint64_t> limit_;
  const IgnoreRules& ignore_rules_;
  const vmm::Cancelled cancelled_;

  Mutex mutex_;
  std::array<Stream, 2> streams_ ABSL_GUARDED_BY(mutex_);
  Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
