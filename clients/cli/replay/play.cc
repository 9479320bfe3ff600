#include "clients/cli/replay/play.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/fd.h"
#include "base/text.h"
#include "clients/cli/output.h"
#include "clients/cli/replay/transcript.h"
#include "snapvm/replay.h"

namespace snapvm::cli {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::chrono::seconds kDefaultMaxIdle(2);
constexpr double kMinSpeed = 0.01;

// CancellableMutex the times on record into times since the start of the show.
class Pace {
 public:
  // A speed of 0 waits for nothing; a `max_idle` of 0 shortens no wait.
  Pace(double speed, Seconds max_idle) : speed_(speed), max_idle_(max_idle) {}

  Seconds TimeOf(const google::protobuf::Timestamp& time) {
    const Seconds now(static_cast<double>(time.seconds()) + time.nanos() / 1e9);
    if (last_ && speed_ > 0 && now > *last_) {
      const Seconds wait = (now - *last_) / speed_;
      elapsed_ += max_idle_ > Seconds() ? std::min(wait, max_idle_) : wait;
    }
    last_ = now;
    return elapsed_;
  }

 private:
  double speed_;
  Seconds max_idle_;
  std::optional<Seconds> last_;
  Seconds elapsed_{};
};

StatusOr<double> Speed(const Context& context) {
  if (!context.Has("speed")) return 1.0;
  const std::string word = Keyword(context.Value("speed"));
  if (word == "max") return 0.0;
  double speed = 0;
  if (absl::SimpleAtod(absl::StripSuffix(word, "x"), &speed) &&
      (speed == 0 || speed >= kMinSpeed)) {
    return speed;
  }
  return UsageError(Cat("--speed: ", Quoted(word), " is not 'max' or a number from 0.01 up"));
}

// In ASCII, so that the file itself is safe to show. What is not UTF-8 becomes U+FFFD.
std::string Dump(const nlohmann::ordered_json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

std::string CastHeader(const std::string& title, const v1::RecordingPart& first, Seconds max_idle) {
  nlohmann::ordered_json header = {{"version", 2},
                                   {"width", 80},
                                   {"height", 24},
                                   {"timestamp", first.time().seconds()},
                                   {"title", Printable(title)}};
  if (max_idle > Seconds()) header["idle_time_limit"] = max_idle.count();
  return Dump(header) + "\n";
}

std::string CastEvents(const v1::RecordingPart& part, Seconds time, const std::string& screen) {
  std::string lines;
  const auto add = [&](const char* code, const std::string& data) {
    lines += absl::StrFormat("[%.6f, \"%s\", %s]\n", time.count(), code, Dump(data));
  };
  if (part.has_begun()) add("m", Cat("[", part.step(), "] ", StepTitle(part.begun().step())));
  const v1::TerminalSize& size =
      part.has_begun() ? part.begun().spec().terminal() : part.input().resize();
  if (size.rows() > 0 && size.columns() > 0) add("r", Cat(size.columns(), "x", size.rows()));
  if (!screen.empty()) add("o", screen);
  return lines;
}

Status Export(const Context& context, v1::ReadRecordingRequest request, Transcript::Style style,
              double speed, Seconds max_idle) {
  const bool show_input = request.with_input();
  request.set_with_input(true);  // For the resizes.
  style.for_cast = style.color = true;
  Transcript transcript(style);
  Pace pace(speed > 0 ? speed : 1, Seconds());
  const std::string path = context.Value("cast");
  Fd file;
  bool begun = false;
  const auto take = [&](const v1::RecordingPart& part) -> Status {
    std::string lines;
    // Only now, so that a refusal leaves an existing file alone.
    if (!std::exchange(begun, true)) {
      if (path != "-") {
        ASSIGN_OR_RETURN(file, OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC, 0666));
      }
      lines = CastHeader(request.session(), part, max_idle);
    }
    const bool shown = show_input || !(part.has_input() || part.gap().input());
    lines += CastEvents(part, pace.TimeOf(part.time()), shown ? transcript.Take(part) : "");
    return file.valid() ? Annotate(WriteAll(file.get(), lines), Quoted(path)) : Print(lines);
  };
  return ReplayClient(context.client()).ReadRecording(request, take);
}

Status Show(const Context& context, const v1::ReadRecordingRequest& request,
            Transcript::Style style, Pace pace) {
  Transcript transcript(style);
  std::optional<Deadline> start;
  const auto take = [&](const v1::RecordingPart& part) {
    if (!start) start = Clock::now();
    std::this_thread::sleep_until(*start + pace.TimeOf(part.time()));
    if (style.quiet && part.has_gap()) {
      PrintNotice(Cat("step ", part.step(), ": ", DescribeGap(part.gap())));
    }
    const bool to_errors = style.quiet && part.output().stream() == v1::Output::STDERR;
    const std::string text = transcript.Take(part);
    return to_errors ? WriteAll(STDERR_FILENO, text) : Print(text);
  };
  return ReplayClient(context.client()).ReadRecording(request, take);
}

}  // namespace

Status Play(Context& context) {
  v1::ReadRecordingRequest request;
  RETURN_IF_ERROR(SelectSteps(context, request));
  request.set_interleave(true);
  request.set_with_input(context.Has("input"));
  ASSIGN_OR_RETURN(const double speed, Speed(context));
  ASSIGN_OR_RETURN(const std::optional<Duration> idle, context.Time("max-idle"));
  const Seconds max_idle = idle.value_or(kDefaultMaxIdle);
  const Transcript::Style style{
      .color = UseColor(), .raw = context.Has("raw"), .quiet = context.Has("quiet")};
  if (style.quiet && request.with_input()) {
    return UsageError("--quiet shows only output, so it cannot go with --input; drop one");
  }
  if (context.Has("cast")) return Export(context, request, style, speed, max_idle);
  if (!context.json()) return Show(context, request, style, Pace(speed, max_idle));
  return ReplayClient(context.client()).ReadRecording(request, PrintJson);
}

}  // namespace snapvm::cli
