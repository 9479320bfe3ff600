// snapvm-bundle-reader: verifies and unpacks one bundle for the daemon. It has one socket and
// nothing else, and gets the file, for reading only, once its jail has closed.

#include <sys/resource.h>

#include "audit/report_bundle.h"
#include "server/evidence/reader/program.h"
#include "server/helper/inside.h"

namespace snapvm::bundle_reader {
namespace {

using helper::Require;

constexpr std::chrono::milliseconds kProgressInterval(100);

StatusOr<Fd> RequestIndexFile(uint64_t bytes) {
  reader::BundleReport report;
  report.set_index_bytes(bytes);
  helper::Send(report.SerializeAsString());
  return helper::ReceiveFile();
}

void Serve() {
  // An index can then be written through its mapping, and cannot be made any larger.
  constexpr rlimit kNone{0, 0};
  Require(setrlimit(RLIMIT_FSIZE, &kNone) == 0);
  // The first hash sets libsodium up, which opens files.
  audit::Hash::Of("");
  helper::CloseJail(kMemoryBytes);

  reader::BundleJob job;
  Require(job.ParseFromString(helper::Receive().message));
  const Fd file = helper::ReceiveFile();
  const auto send = [](const reader::BundleReport& report, std::string_view payload) {
    helper::Send(report.SerializeAsString(), payload);
  };
  Deadline next = Clock::now();
  const auto progress = [&](std::string_view stage, uint64_t done, uint64_t total) {
    if (Clock::now() < next) return OkStatus();
    next = After(kProgressInterval);
    reader::BundleReport report;
    report.mutable_progress()->set_stage(std::string(stage));
    report.mutable_progress()->set_done_bytes(done);
    report.mutable_progress()->set_total_bytes(total);
    send(report, "");
    return OkStatus();
  };
  audit::ReportBundle(file.get(), job, RequestIndexFile, progress, send);
}

}  // namespace
}  // namespace snapvm::bundle_reader

int main(int argc, char** /*argv*/) {
  if (argc > 1) return snapvm::helper::PrintVersion();
  snapvm::bundle_reader::Serve();
}
