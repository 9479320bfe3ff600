// The files that the daemon reads and writes for a jailed builder of images.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "server/helper/process.h"
#include "snapvm/builder/builder.pb.h"

namespace snapvm::server {

// Trusts nothing in a request. For one thread at a time.
class BuilderFiles {
 public:
  struct Input {
    uint64_t size_bytes = 0;
    std::function<Status(uint64_t offset, std::span<char> buffer)> read;
    // The most that may be written for it, in all.
    uint64_t max_scratch_bytes = 0;
  };

  // `program` gives the words for a request that makes no sense.
  static StatusOr<BuilderFiles> Open(const HelperProgram& program, Input input,
                                     const std::string& scratch_directory);

  StatusOr<std::string> Read(const builder::Report::Read& request) const;
  Status Write(const builder::Report::Write& request, std::string_view bytes);
  Status Copy(const builder::Report::Copy& request);
  Status SizeOutput(uint64_t bytes);

  // 0 until it is set.
  uint64_t output_bytes() const { return output_bytes_; }
  uint64_t spent_bytes() const { return spent_bytes_; }
  Fd TakeOutput() { return std::move(output_); }

 private:
  BuilderFiles(const HelperProgram& program, Input input, std::string scratch_directory)
      : program_(program),
        input_(std::move(input)),
        scratch_directory_(std::move(scratch_directory)) {}

  uint64_t SizeOf(builder::FileId file) const;
  Status WriteOutput(uint64_t offset, std::string_view bytes);
  Status Spend(uint64_t bytes);

  HelperProgram program_;
  Input input_;
  std::string scratch_directory_;
  Fd spool_;
  Fd output_;
  uint64_t spool_bytes_ = 0;
  uint64_t output_bytes_ = 0;
  uint64_t spent_bytes_ = 0;
  uint64_t room_checked_bytes_ = 0;  // The volume had room for `spent_bytes_` to grow to this.
};

}  // namespace snapvm::server
