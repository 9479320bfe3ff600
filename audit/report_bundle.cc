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

Status SendObjects(const BundleReader& bundle, const Progress& progress, const ReportSink& send) {
  BundleReport report;
  auto& sizes = *report.mutable_objects()->mutable_sizes();
  std::string contents;
  const auto add = [&](const Hash&, const std::string& content) {
    if (static_cast<size_t>(sizes.size()) == kReportPayloadBytes / kPageBytes) {
      send(report, contents);
      sizes.Clear();
      contents.clear();
    }
    sizes.Add(content.size());
    contents += content;
    return OkStatus();
  };
  RETURN_IF_ERROR(bundle.ForEachObject(add, progress));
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
                   bundle.Verify(job.trust(), progress, kMaxImportedEntryBytes));
  if (!verification.intact()) return Error(v1::BUNDLE_INVALID, verification.finding().message());
  SendSnapshots(bundle.contents(), send);
  report.set_intact_pages(verification.checked_pages());
  send(report, "");
  return SendObjects(bundle, progress, send);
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
