#include "clients/cli/audit/verification.h"

#include "audit/entry.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/units.h"
#include "clients/cli/format.h"

namespace snapvm::cli {
namespace {

StatusOr<std::string> KeyFrom(const std::string& value) {
  if (const auto key = audit::ParseHex256(value)) return Hex(*key);
  const StatusOr<std::string> text = ReadFile(value, 4 * kKiB);
  if (const auto key = audit::ParseHex256(text.value_or(""))) return Hex(*key);
  const bool wide = text.ok() && (text->starts_with("\xFF\xFE") || text->starts_with("\xFE\xFF"));
  if (wide) return UsageError(Cat("--key: ", Quoted(value), " is UTF-16; save it as UTF-8"));
  return UsageError(Cat("--key: ", Quoted(value),
                        " is neither the 64 hexadecimal digits that 'snapctl audit key' prints, "
                        "nor a file that holds only those"));
}

std::string Contents(const v1::VerifiedRecord& record) {
  const std::string entries = Pluralize(record.entries(), "entry", "entries");
  if (record.session_id() == audit::kDaemonRecord) return Cat("the daemon's own: ", entries);
  const uint64_t gone = record.removed_snapshots() + record.absent_snapshots();
  return Cat(
      record.session_name(), " (", ShortId(record.session_id()), "): ", entries, ", ",
      Pluralize(record.steps(), "step"), ", ", Pluralize(record.snapshots(), "snapshot"),
      record.expired_snapshots() > 0 ? Cat(" (", record.expired_snapshots(), " expired)") : "",
      gone > 0 ? Cat(" (", gone, " gone)") : "");
}

}  // namespace

std::vector<Option> TrustOptions() {
  return {{.name = "key",
           .value = "KEY",
           .help = "trusts only this public key, or the one in this file",
           .repeatable = true},
          {"head", "HEAD", "expects this head, SEQUENCE:HASH, to be in the record"}};
}

StatusOr<v1::Trust> TrustFrom(const Context& context) {
  v1::Trust trust;
  for (const std::string& value : context.Values("key")) {
    ASSIGN_OR_RETURN(*trust.add_keys(), KeyFrom(value));
  }
  if (context.Has("head")) {
    const StatusOr<audit::Head> head = audit::Head::Parse(context.Value("head"));
    if (!head.ok()) return UsageError(Cat("--head: ", head.status().message()));
    trust.set_head(head->ToString());
  }
  return trust;
}

std::string DescribeLeftOut(const v1::Bundle::LeftOut& left_out) {
  return Cat(Pluralize(left_out.pages(), "page"), " of the image ", Quoted(left_out.image()),
             ", as booted in snapshot ", Printable(ShortId(left_out.snapshot())));
}

std::string RenderVerification(const v1::Verification& verification, bool color) {
  Table table;
  if (!verification.intact()) {
    table.AddRow({{"FAILED", Color::kRed}, verification.finding().message()});
    return table.Render(color);
  }
  const auto& records = verification.records();
  for (int i = 0; i < records.size(); ++i) {
    table.AddRow({i == 0 ? Table::Cell("Intact", Color::kGreen) : "", Contents(records[i])});
  }
  if (verification.has_bundle()) {
    const v1::Bundle& bundle = verification.bundle();
    table.AddRow({"Bundle", Cat(FormatSize(bundle.size_bytes()), ", exported ",
                                FormatTime(bundle.export_time()))});
  }
  if (verification.has_checked_pages()) {
    table.AddRow({"Pages", Cat(verification.checked_pages(), ", all as signed")});
  }
  if (verification.bundle().has_left_out()) {
    table.AddRow({{"Left out", Color::kYellow}, DescribeLeftOut(verification.bundle().left_out())});
  }
  if (!records.empty() && !records[0].head().empty()) {
    table.AddRow({"Head", Cat(records[0].head(),
                              verification.head_matched() ? " (has the expected head)" : "")});
  }
  for (const std::string& key : verification.keys()) {
    table.AddRow({"Key", Cat(key, verification.keys_trusted() ? " (trusted)" : "")});
  }
  for (int i = 0; i < verification.caveats_size(); ++i) {
    table.AddRow({{i == 0 ? "Not proved" : "", Color::kYellow}, verification.caveats(i)});
  }
  return table.Render(color);
}

}  // namespace snapvm::cli
