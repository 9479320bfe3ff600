// snapvm-image-builder: makes an image's file system, of an archive or of the files on a guest's
// disk. It has one socket and nothing else, and sees no input until its jail has closed.

#include "proto/errors.h"
#include "server/helper/inside.h"
#include "server/images/builder/live_files.h"
#include "server/images/builder/program.h"
#include "snapshot/import/importer.h"
#include "snapshot/import/stream.h"
#include "snapvm/builder/builder.pb.h"

namespace snapvm::builder {
namespace {

// Nothing here fails: the daemon ends a builder whose request it cannot meet.
class DaemonFile final : public snapshot::DiskFile {
 public:
  explicit DaemonFile(FileId id) : id_(id) {}

  Status Read(uint64_t offset, std::span<char> buffer) override {
    if (!buffer.empty()) Fetch(offset, buffer.size()).copy(buffer.data(), buffer.size());
    return OkStatus();
  }

  std::string Fetch(uint64_t offset, uint32_t size) const {
    Report report;
    report.mutable_read()->set_file(id_);
    report.mutable_read()->set_offset(offset);
    report.mutable_read()->set_size(size);
    helper::Send(report.SerializeAsString());
    return helper::Receive().payload;
  }

  Status Write(uint64_t offset, std::string_view bytes) override {
    Report report;
    report.mutable_write()->set_file(id_);
    report.mutable_write()->set_offset(offset);
    helper::Send(report.SerializeAsString(), bytes);
    return OkStatus();
  }

  Status SetSize(uint64_t bytes) override {
    Report report;
    report.set_output_bytes(bytes);
    helper::Send(report.SerializeAsString());
    return OkStatus();
  }

 private:
  const FileId id_;
};

// Most files are small, so a message for each would cost more than its bytes do.
class CopyBatch {
 public:
  Status Add(uint64_t spool_offset, uint64_t size, uint64_t disk_offset) {
    for (const uint64_t number : {spool_offset, size, disk_offset}) {
      report_.mutable_copy()->add_pieces(number);
    }
    bytes_ += size;
    if (report_.copy().pieces_size() == kMaxCopyNumbers || bytes_ >= 4 * kMiB) Flush();
    return OkStatus();
  }

  void Flush() {
    if (std::exchange(bytes_, 0) > 0) helper::Send(report_.SerializeAsString());
    report_.Clear();
  }

 private:
  Report report_;
  uint64_t bytes_ = 0;
};

Status SendProgress(std::string_view stage, uint64_t done_bytes, uint64_t total_bytes) {
  Report report;
  report.mutable_progress()->set_stage(std::string(stage));
  report.mutable_progress()->set_done_bytes(done_bytes);
  report.mutable_progress()->set_total_bytes(total_bytes);
  helper::Send(report.SerializeAsString());
  return OkStatus();
}

StatusOr<v1::ImageConfig> Build(const Job& job) {
  DaemonFile input(INPUT);
  DaemonFile output(OUTPUT);
  if (!job.input_is_disk()) {
    DaemonFile spool(SPOOL);
    CopyBatch copies;
    StatusOr<v1::ImageConfig> config =
        snapshot::ImportArchive({input, job.input_bytes() - job.module_bytes(), spool, output,
                                 std::bind_front(&CopyBatch::Add, &copies), job.module_bytes()},
                                {.reference = job.reference(), .progress = SendProgress});
    copies.Flush();
    return config;
  }
  reader::Blocks blocks(job.input_bytes() / kPageBytes, [&](uint64_t first, uint32_t count) {
    return input.Fetch(first * kPageBytes, count * kPageBytes);
  });
  snapshot::Progress progress(SendProgress);
  RETURN_IF_ERROR(CopyLiveFiles(blocks, output, snapshot::ImportLimits().entries, progress));
  return v1::ImageConfig();
}

void Serve() {
  // OpenSSL reads its settings when it is first used.
  snapshot::DigestCheck("sha256:" + std::string(64, '0')).Add("");
  helper::CloseJail(kMemoryBytes);
  Job job;
  helper::Require(job.ParseFromString(helper::Receive().message));
  const StatusOr<v1::ImageConfig> config = Build(job);
  Report report;
  report.mutable_done()->set_reason(ReasonOf(config.status()));
  report.mutable_done()->set_message(std::string(config.status().message()));
  if (config.ok()) *report.mutable_done()->mutable_config() = *config;
  helper::Send(report.SerializeAsString());
}

}  // namespace
}  // namespace snapvm::builder

int main(int argc, char** /*argv*/) {
  if (argc > 1) return snapvm::helper::PrintVersion();
  snapvm::builder::Serve();
  return 0;
}
