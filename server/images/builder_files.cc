#include "server/images/builder_files.h"

#include <unistd.h>

#include "base/extent.h"
#include "base/text.h"
#include "proto/errors.h"
#include "server/images/builder/program.h"
#include "storage/disk_space.h"

namespace snapvm::server {
namespace {

// The largest disk that a session can have.
constexpr uint64_t kMaxOutputBytes = kTiB;

bool IsInside(uint64_t offset, uint64_t size, uint64_t end) {
  return offset <= end && size <= end - offset;
}

}  // namespace

StatusOr<BuilderFiles> BuilderFiles::Open(const HelperProgram& program, Input input,
                                          const std::string& scratch_directory) {
  BuilderFiles files(program, std::move(input), scratch_directory);
  ASSIGN_OR_RETURN(files.spool_, MakeScratchFile(scratch_directory));
  ASSIGN_OR_RETURN(files.output_, MakeScratchFile(scratch_directory));
  return files;
}

uint64_t BuilderFiles::SizeOf(builder::FileId file) const {
  switch (file) {
    case builder::INPUT:
      return input_.size_bytes;
    case builder::SPOOL:
      return spool_bytes_;
    case builder::OUTPUT:
      return output_bytes_;
    default:
      return 0;
  }
}

StatusOr<std::string> BuilderFiles::Read(const builder::Report::Read& request) const {
  if (request.size() == 0 || request.size() > helper::kMaxPayloadBytes ||
      !IsInside(request.offset(), request.size(), SizeOf(request.file()))) {
    return BrokeProtocol(program_);
  }
  std::string bytes(request.size(), '\0');
  if (request.file() == builder::INPUT) {
    RETURN_IF_ERROR(input_.read(request.offset(), bytes));
  } else {
    const Fd& file = request.file() == builder::SPOOL ? spool_ : output_;
    RETURN_IF_ERROR(Annotate(ReadExactlyAt(file.get(), bytes, request.offset()), "scratch file"));
  }
  return bytes;
}

Status BuilderFiles::Write(const builder::Report::Write& request, std::string_view bytes) {
  const uint64_t offset = request.offset();
  if (request.file() == builder::SPOOL && offset == spool_bytes_) {
    RETURN_IF_ERROR(Spend(bytes.size()));
    spool_bytes_ += bytes.size();
    return Annotate(WriteAllAt(spool_.get(), bytes, offset), "scratch file");
  }
  return request.file() == builder::OUTPUT ? WriteOutput(offset, bytes) : BrokeProtocol(program_);
}

Status BuilderFiles::Copy(const builder::Report::Copy& request) {
  const int count = request.pieces_size();
  if (count % 3 != 0 || count > builder::kMaxCopyNumbers) return BrokeProtocol(program_);
  std::string bytes;
  for (int i = 0; i < count; i += 3) {
    const uint64_t offset = request.pieces(i);
    const uint64_t size = request.pieces(i + 1);
    if (size > helper::kMaxPayloadBytes || !IsInside(offset, size, spool_bytes_)) {
      return BrokeProtocol(program_);
    }
    bytes.resize(size);
    RETURN_IF_ERROR(Annotate(ReadExactlyAt(spool_.get(), bytes, offset), "scratch file"));
    RETURN_IF_ERROR(WriteOutput(request.pieces(i + 2), bytes));
  }
  return OkStatus();
}

Status BuilderFiles::WriteOutput(uint64_t offset, std::string_view bytes) {
  if (offset % kPageBytes != 0 || !IsInside(offset, bytes.size(), output_bytes_)) {
    return BrokeProtocol(program_);
  }
  RETURN_IF_ERROR(Spend((bytes.size() + kPageBytes - 1) / kPageBytes * kPageBytes));
  return Annotate(WriteAllAt(output_.get(), bytes, offset), "the image's disk");
}

Status BuilderFiles::SizeOutput(uint64_t bytes) {
  if (output_bytes_ != 0 || bytes == 0 || bytes % kMiB != 0) return BrokeProtocol(program_);
  if (bytes > kMaxOutputBytes) {
    return Error(v1::LIMIT_EXCEEDED, Cat("the image needs a disk of more than the limit of ",
                                         FormatSize(kMaxOutputBytes), "; ", program_.advice));
  }
  if (ftruncate(output_.get(), static_cast<off_t>(bytes)) != 0) {
    return ErrnoError("size the image's disk");
  }
  output_bytes_ = bytes;
  return OkStatus();
}

Status BuilderFiles::Spend(uint64_t bytes) {
  spent_bytes_ += bytes;
  if (spent_bytes_ > input_.max_scratch_bytes) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat("the image needs more than the limit of ",
                     FormatSize(input_.max_scratch_bytes), " of scratch files; ", program_.advice));
  }
  if (spent_bytes_ <= room_checked_bytes_) return OkStatus();
  RETURN_IF_ERROR(storage::CheckScratchSpace(scratch_directory_, bytes + kMiB));
  room_checked_bytes_ = spent_bytes_ + kMiB;
  return OkStatus();
}

}  // namespace snapvm::server
