#include "clients/gateway/e2b/templates/build_log.h"

#include "base/text.h"

namespace snapvm::gateway {
namespace {

// The end of the year 9999.
constexpr int64_t kLatestLogMillis = 253'402'300'799'000;

}  // namespace

std::string BuildLogEntry::timestamp() const {
  google::protobuf::Timestamp time;
  time.set_seconds(time_millis / 1000);
  time.set_nanos(static_cast<int32_t>(time_millis % 1000) * 1'000'000);
  return FormatTime(time);
}

Json BuildLogEntry::ToJson() const {
  return {{"timestamp", timestamp()}, {"level", level}, {"step", step}, {"message", message}};
}

std::string EncodeBuildLog(const std::vector<BuildLogEntry>& entries) {
  Json list = Json::array();
  for (const BuildLogEntry& entry : entries) {
    list.push_back({{"time", entry.time_millis},
                    {"level", entry.level},
                    {"step", entry.step},
                    {"text", entry.message}});
  }
  return Dump({{"entries", std::move(list)}});
}

StatusOr<std::vector<BuildLogEntry>> DecodeBuildLog(std::string_view text) {
  ASSIGN_OR_RETURN(const Json json, ParseJson(text));
  const JsonFields fields(json);
  std::vector<BuildLogEntry> entries;
  for (const JsonFields& entry : fields.Objects("entries")) {
    entries.push_back({entry.Integer("time", 0, kLatestLogMillis).value_or(0),
                       entry.String("level"), entry.String("step"), entry.String("text")});
  }
  RETURN_IF_ERROR(fields.status());
  return entries;
}

void OutputLines::Add(bool is_stderr, std::string_view data) {
  if (is_stderr != partial_is_stderr_) Finish();
  partial_is_stderr_ = is_stderr;
  added_bytes_ += data.size();
  for (const char c : data) {
    const bool ends_line = c == '\n' || c == '\r';
    if (ends_line || partial_.size() == kMaxLineBytes) Finish();
    if (!ends_line) partial_ += c == '\t' ? ' ' : c;
  }
}

void OutputLines::Finish() {
  if (!partial_.empty()) lines_.push_back({partial_is_stderr_, Printable(partial_)});
  partial_.clear();
}

}  // namespace snapvm::gateway
