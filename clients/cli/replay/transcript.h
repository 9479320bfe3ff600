// A session's recording as text for a screen.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "clients/cli/replay/screen_filter.h"
#include "snapvm/v1/replay.pb.h"

namespace snapvm::cli {

// Our own lines begin with the step's number in brackets. The guest's are indented, so that they
// cannot pass for ours.
class Transcript {
 public:
  struct Style {
    bool color = false;
    // Output is neither filtered nor indented.
    bool raw = false;
    // Only output is shown, and it is not indented.
    bool quiet = false;
    // For a screen that no terminal driver stands before: lines end in CRLF, and no character is
    // split between two results.
    bool for_cast = false;
  };

  explicit Transcript(Style style) : style_(style) {}

  // What to show for the next part.
  std::string Take(const v1::RecordingPart& part);

 private:
  struct Stream {
    ScreenFilter filter;
    std::string held;  // In raw output, the start of a character.
  };

  struct OpenStep {
    bool terminal = false;
    std::string ending;  // Empty if it ended well.
    Stream output;
    Stream errors;
  };

  std::string Begin(uint64_t step, const v1::RecordingPart::Begun& begun);
  std::string Pass(uint64_t step, const OpenStep& open, Stream& stream, std::string_view data,
                   bool last);
  std::string Note(uint64_t step, std::string_view text, const char* color_code);

  const Style style_;
  std::map<uint64_t, OpenStep> open_;
  uint64_t shown_step_ = 0;  // Whose line is the last on the screen.
  bool in_line_ = false;
};

// "exec: make test", "write file: /etc/motd". One printable line.
std::string StepTitle(const v1::Step& step);

// "4096 bytes of output are not on record".
std::string DescribeGap(const v1::RecordingPart::Gap& gap);

}  // namespace snapvm::cli
