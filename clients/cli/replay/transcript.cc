#include "clients/cli/replay/transcript.h"

#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/format.h"

namespace snapvm::cli {
namespace {

constexpr char kBold[] = "1";
constexpr char kDim[] = "2";
constexpr char kRed[] = "31";

std::string Ending(const v1::RecordingPart::Begun& begun) {
  const v1::Step& step = begun.step();
  const v1::Command& command = begun.command();
  if (step.has_error()) return Printable(step.error().message());
  if (step.state() == v1::Step::RUNNING || command.state() == v1::Command::RUNNING) {
    return "still running";
  }
  const v1::Exit& exit = command.exit();
  if (exit.status() == 0) return "";
  return Cat("exit ", exit.status(), exit.detail().empty() ? "" : ": ", Printable(exit.detail()));
}

std::string DescribeInput(const v1::Input& input) {
  std::string text = Cat(Printable(input.caller()), " sent");
  if (input.signal() != 0) return Cat(text, " signal ", input.signal());
  if (input.has_resize()) {
    return Cat(text, " the size ", input.resize().columns(), "x", input.resize().rows());
  }
  if (!input.data().empty()) text += Cat(": ", Printable(input.data(), input.data().size()));
  return input.close() ? text + " (end of input)" : text;
}

std::string WithCrlf(const std::string& text) {
  return absl::StrReplaceAll(text, {{"\n", "\r\n"}});
}

}  // namespace

std::string Transcript::Take(const v1::RecordingPart& part) {
  const uint64_t step = part.step();
  if (part.has_begun()) return Begin(step, part.begun());
  const auto found = open_.find(step);
  if (found == open_.end()) return "";
  OpenStep& open = found->second;
  if (part.has_output()) {
    Stream& stream = part.output().stream() == v1::Output::STDERR ? open.errors : open.output;
    return Pass(step, open, stream, part.output().data(), /*last=*/false);
  }
  if (part.has_input()) return Note(step, DescribeInput(part.input()), kDim);
  if (part.has_gap() && part.gap().input()) return Note(step, DescribeGap(part.gap()), kRed);
  if (!part.has_gap() && !part.has_ended()) return "";

  std::string text = Pass(step, open, open.output, "", /*last=*/true);
  text += Pass(step, open, open.errors, "", /*last=*/true);
  if (part.has_gap()) return text + Note(step, DescribeGap(part.gap()), kRed);
  if (!open.ending.empty()) text += Note(step, open.ending, kRed);
  open_.erase(found);
  if (open_.empty() && in_line_ && !style_.quiet) {
    text += style_.for_cast ? "\r\n" : "\n";
    in_line_ = false;
  }
  return text;
}

std::string Transcript::Begin(uint64_t step, const v1::RecordingPart::Begun& begun) {
  const Stream fresh{ScreenFilter(style_.color)};
  open_.insert_or_assign(step, OpenStep{begun.command().terminal(), Ending(begun), fresh, fresh});
  std::string title = StepTitle(begun.step());
  if (begun.command().detached()) title += " (detached)";
  if (!begun.has_command() && begun.input_bytes() > 0) {
    title += Cat(" (", FormatSize(begun.input_bytes()), ")");
  }
  return Note(step, title, kBold);
}

std::string Transcript::Pass(uint64_t step, const OpenStep& open, Stream& stream,
                             std::string_view data, bool last) {
  std::string guest_text;
  if (style_.raw) {
    guest_text = Cat(stream.held, data);
    const size_t held = style_.for_cast && !last ? UnfinishedCharacterBytes(guest_text) : 0;
    stream.held = guest_text.substr(guest_text.size() - held);
    guest_text.resize(guest_text.size() - held);
  } else {
    guest_text = last ? stream.filter.Finish() : stream.filter.Take(data);
  }
  if (guest_text.empty()) return "";

  const std::string heading = step == shown_step_ ? "" : Note(step, "(goes on)", kDim);
  std::string text;
  for (const char c : guest_text) {
    if (!in_line_ && c != '\n' && !style_.raw && !style_.quiet) text += "    ";
    text += c;
    in_line_ = c != '\n';
  }
  const bool has_crlf = style_.raw && open.terminal;
  return heading + (style_.for_cast && !has_crlf ? WithCrlf(text) : text);
}

std::string Transcript::Note(uint64_t step, std::string_view text, const char* color_code) {
  if (style_.quiet) return "";
  std::string line = Cat("[", step, "] ", text);
  if (style_.color) line = Cat("\x1b[0;", color_code, "m", line, "\x1b[0m");
  line = Cat(std::exchange(in_line_, false) ? "\n" : "", line, "\n");
  shown_step_ = step;
  return style_.for_cast ? WithCrlf(line) : line;
}

std::string StepTitle(const v1::Step& step) {
  const std::string kind = Words(v1::Step::Kind_Name(step.kind()));
  return step.summary().empty() ? kind : Cat(kind, ": ", Printable(step.summary()));
}

std::string DescribeGap(const v1::RecordingPart::Gap& gap) {
  return Cat(gap.size_bytes(), " bytes of ", gap.input() ? "input" : "output",
             " are not on record");
}

}  // namespace snapvm::cli
