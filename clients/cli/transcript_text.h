// A transcript in words, for `transcript` and the audit report.
#pragma once

#include <string>

#include "snapvm/v1/disk.pb.h"
#include "snapvm/v1/transcript.pb.h"

namespace snapvm::cli {

// "prompt", "call", "failed".
std::string ItemLabel(const v1::TranscriptItem& item);

// A tool's definition, or a system prompt that opens a request. These are shown only on demand.
bool IsSetup(const v1::TranscriptItem& item);

// "2 system prompts, 20 tools". Empty if it has none.
std::string DescribeSetup(const v1::TranscriptStep& step);

// "some-model, 1200 tokens in, 80 out". It may have a guest's text. Empty if it has no calls.
std::string DescribeModelCalls(const v1::TranscriptStep& step);

// What a turn did to the disk. For a restore of files, what was done from then to the next turn.
struct TurnFiles {
  v1::DiffDisksResponse diff;
  std::string problem;  // Why there is no diff.
};

struct TranscriptStyle {
  bool full = false;
  bool color = false;
};

// Printable lines. Every line of a guest's or a model's text is indented, so that none can pass for
// a heading or a label. `files` may be null.
std::string RenderTranscriptStep(const v1::TranscriptStep& step, const TurnFiles* files,
                                 const TranscriptStyle& style);

}  // namespace snapvm::cli
