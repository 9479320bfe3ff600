#include "audit/report_bundle.h"

#include "base/text.h"
#include "proto/errors.h"

namespace snapvm::audit {
namespace {

using reader::BundleReport;

constexpr size_t kReportPayloadBytes = kMiB;

void SendEntry(const SealedEntry& sealed, const ReportSink& send) {
  const std::string bytes = sealed.stored.SerializeAsString();
  BundleReport report;
  for (size_t sent = 0; sent < bytes.size(); sent += kReportPayloadBytes) {
    report.set_entry(bytes.size() - sent <= kReportPayloadBytes);
    send(report, std::string_view(bytes).substr(sent, kReportPayloadBytes));
  }
}

void SendSnapshots(const BundleRecords& contents, const ReportSink& send) {
  BundleReport report;
  report.set_snapshots(true);
  std::string ids;
  for (const std::string& id : contents.present()) {
    if (ids.size() + id.size() > kReportPayloadBytes) send(report, std::exchange(ids, {}));
    ids += id;
  }
  send(report, ids);
}

Status SendObjects(const BundleReader& bundle, uint64_t size_bytes, const Progress& progress,
                   const ReportSink& send) {
  BundleReport report;
  BundleReport::Objects& objects = *report.mutable_objects();
  std::string contents;
  const auto add = [&](const storage::Object& object) {
    if (static_cast<size_t>(objects.sizes_size()) == kReportPayloadBytes / kPageBytes) {
      send(report, contents);
      objects.Clear();
      contents.clear();
    }
    objects.add_sizes(object.content.size());
    objects.mutable_ids()->append(object.id.bytes()).append(object.previous.bytes());
    contents += object.content;
    return OkStatus();
  };
  RETURN_IF_ERROR(bundle.objects().ForEach(
      add, [&](uint64_t done) { return progress("Storing", done, size_bytes); }));
  send(report, contents);
  return OkStatus();
}

Status SendAll(int fd, const reader::BundleJob& job, const IndexFiles& files,
               const Progress& progress, const ReportSink& send) {
  BundleReport report;
  const auto send_header = [&](const records::BundleHeader& header) {
    report.set_header(true);
    send(report, header.SerializeAsString());
  };
  // Entries go at once, so that the daemon checks each while the next is checked here.
  BundleReader bundle(fd, job.size_bytes(), files,
                      {send_header, [&](const SealedEntry& sealed) { SendEntry(sealed, send); }});
  ASSIGN_OR_RETURN(const v1::Verification verification,
                   bundle.VerifyStructure(job.trust(), progress, kMaxImportedEntryBytes));
  if (!verification.intact()) return Error(v1::BUNDLE_INVALID, verification.finding().message());
  SendSnapshots(bundle.contents(), send);
  report.set_intact_pages(verification.checked_pages());
  report.set_left_out_pages(verification.bundle().left_out().pages());
  send(report, "");
  return SendObjects(bundle, job.size_bytes(), progress, send);
}

}  // namespace

void ReportBundle(int fd, const reader::BundleJob& job, const IndexFiles& files,
                  const Progress& progress, const ReportSink& send) {
  BundleReport report;
  if (const Status sent = SendAll(fd, job, files, progress, send); sent.ok()) {
    report.set_end(true);
  } else {
    report.mutable_refusal()->set_reason(ReasonOf(sent));
    report.mutable_refusal()->set_message(Printable(ToStd(sent.message())));
  }
  send(report, "");
}

}  // namespace snapvm::audit
