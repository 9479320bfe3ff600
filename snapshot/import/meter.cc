#include "snapshot/import/meter.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"

namespace snapvm::snapshot {
namespace {

constexpr uint64_t kMaxMemoryBytes = 512 * kMiB;
constexpr auto kReportInterval = std::chrono::milliseconds(100);

}  // namespace

Status InvalidImage(std::string_view message) { return Error(v1::IMAGE_INVALID, message); }
Status ImageTooLarge(std::string_view message) { return Error(v1::LIMIT_EXCEEDED, message); }

Status Budget::SpendBytes(uint64_t bytes) {
  RETURN_IF_ERROR(CheckBytesFit(bytes));
  bytes_ += bytes;
  return OkStatus();
}

Status Budget::CheckBytesFit(uint64_t bytes) const {
  if (bytes <= max_bytes_ - bytes_) return OkStatus();
  return ImageTooLarge(Cat("the image unpacks to more than the limit of ", FormatSize(max_bytes_),
                           "; leave large files out, and copy them into a session"));
}

Status Budget::SpendEntry() {
  if (++entries_ <= max_entries_) return OkStatus();
  return ImageTooLarge(Cat("the image has more than the limit of ", max_entries_,
                           " files and directories; leave some out, and copy them into a session"));
}

Status Budget::SpendMemory(uint64_t bytes) {
  memory_bytes_ += bytes;
  if (memory_bytes_ <= kMaxMemoryBytes) return OkStatus();
  return ImageTooLarge(Cat("the image's names, links and attributes pass the limit of ",
                           FormatSize(kMaxMemoryBytes), "; leave some files out"));
}

Status Progress::Begin(std::string stage, uint64_t total_bytes) {
  stage_ = std::move(stage);
  done_bytes_ = 0;
  total_bytes_ = total_bytes;
  next_report_ = {};
  return Poll();
}

Status Progress::Advance(uint64_t bytes) {
  done_bytes_ += bytes;
  if (!listener_ || Clock::now() < next_report_) return OkStatus();
  next_report_ = After(kReportInterval);
  return listener_(stage_, std::min(done_bytes_, total_bytes_), total_bytes_);
}

}  // namespace snapvm::snapshot
