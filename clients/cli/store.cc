// gc, fsck and backup.
#include "snapvm/store.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "clients/cli/commands.h"
#include "clients/cli/context.h"
#include "clients/cli/format.h"
#include "clients/cli/output.h"
#include "proto/times.h"

namespace snapvm::cli {
namespace {

using v1::Damage;

constexpr int kMaxShownSnapshots = 50;

StoreProgressFn ShowPercentIn(ProgressBar& bar) {
  return [&bar](const v1::StoreProgress& progress) {
    const uint64_t total = progress.total();
    bar.Update(
        Cat(progress.stage(),
            total == 0 ? "" : Cat(" ", 100 * std::min(progress.done(), total) / total, "%")));
  };
}

StatusOr<v1::Retention> RetentionFrom(const Context& context) {
  v1::Retention retention;
  ASSIGN_OR_RETURN(const std::optional<Duration> age, context.Time("expire-after"));
  if (age) *retention.mutable_expire_after() = ToProto(*age);
  ASSIGN_OR_RETURN(const auto count, context.Number("max-snapshots", 0, 1'000'000'000));
  if (count) retention.set_max_snapshots(*count);
  ASSIGN_OR_RETURN(const std::optional<uint64_t> size, context.Size("max-store"));
  if (size) retention.set_max_store_bytes(*size);
  return retention;
}

std::string RenderCollection(const v1::Collection& result) {
  const bool dry = result.dry_run();
  Table table;
  table.AddRow(
      {dry ? "Would expire" : "Expired", Pluralize(result.expired_snapshots(), "snapshot")});
  for (const v1::Collection::Expired& session : result.sessions()) {
    table.AddRow({"", Cat(session.snapshots(), " of ", session.session_name(), " (",
                          ShortId(session.session_id()), ")")});
  }
  if (result.abandoned_snapshots() > 0) {
    table.AddRow(
        {dry ? "Would remove" : "Removed", Cat(Pluralize(result.abandoned_snapshots(), "snapshot"),
                                               " of images and sessions that are gone")});
  }
  table.AddRow(
      {dry ? "Would delete" : "Deleted", Cat(FormatSize(result.deleted_bytes()), " in ",
                                             Pluralize(result.deleted_objects(), "object"))});
  table.AddRow({"On disk", Cat(FormatSize(result.disk_bytes_after()),
                               dry ? "" : Cat(", from ", FormatSize(result.disk_bytes_before())))});
  if (result.waste_bytes() > 0) {
    table.AddRow({"", Cat(FormatSize(result.waste_bytes()), " of that is left for a later run")});
  }
  return table.Render();
}

Status Gc(Context& context) {
  v1::CollectGarbageRequest request;
  request.set_dry_run(context.Has("dry-run"));
  request.set_thorough(context.Has("thorough"));
  ASSIGN_OR_RETURN(*request.mutable_retention(), RetentionFrom(context));
  ProgressBar bar;
  ASSIGN_OR_RETURN(const v1::Collection result,
                   StoreClient(context.client()).CollectGarbage(request, ShowPercentIn(bar)));
  bar.Clear();
  RETURN_IF_ERROR(context.PrintResult(result, RenderCollection(result)));
  if (result.more_due())
    PrintNotice("more snapshots are due than one collection takes; run it again");
  if (result.over_limit()) {
    PrintNotice(Cat("what must be kept is more than ",
                    FormatSize(result.retention().max_store_bytes()),
                    "; purge sessions, or remove images and named snapshots"));
  }
  return OkStatus();
}

std::vector<Table::Cell> DamageRow(const Damage& damage) {
  const std::string session =
      damage.session_name().empty()
          ? damage.session_id()
          : Cat(damage.session_name(), " (", ShortId(damage.session_id()), ")");
  std::string what;
  if (damage.kind() == Damage::SNAPSHOT) {
    what = ShortId(damage.snapshot());
    if (!damage.image().empty()) what += Cat(" of image ", damage.image());
    if (!damage.session_name().empty())
      what += Cat(" of ", damage.session_name(), "@", damage.step());
  } else if (damage.kind() == Damage::RECORD) {
    what = session.empty() ? "the daemon's" : Cat("of ", session);
  } else {
    what = damage.kind() == Damage::IMAGE ? damage.image() : session;
  }
  return {{Words(Damage::Kind_Name(damage.kind())), Color::kRed}, what, damage.message()};
}

std::string RenderCheck(const v1::StoreCheck& check) {
  const std::string scope =
      Cat(Pluralize(check.sessions(), "session"), ", ", Pluralize(check.snapshots(), "snapshot"),
          " and ", Pluralize(check.images(), "image"),
          check.read_data() ? ", with every page read" : ", with no page read");
  if (check.whole()) return Cat("Whole: ", scope, ".\n");
  Table table({"DAMAGED", "WHICH", "CAUSE"});
  uint64_t shown = 0;
  int snapshots = 0;
  for (const Damage& damage : check.damage()) {
    if (damage.kind() == Damage::SNAPSHOT && ++snapshots > kMaxShownSnapshots) continue;
    table.AddRow(DamageRow(damage));
    ++shown;
  }
  return Cat(table.Render(), "\n", Pluralize(check.damage_count(), "finding"), " in ", scope, ".",
             shown < check.damage_count() ? " --json lists more of them." : " The rest is usable.",
             "\n");
}

Status Fsck(Context& context) {
  v1::CheckStoreRequest request;
  request.set_read_data(context.Has("read-data"));
  ProgressBar bar;
  ASSIGN_OR_RETURN(const v1::StoreCheck check,
                   StoreClient(context.client()).CheckStore(request, ShowPercentIn(bar)));
  bar.Clear();
  if (!check.whole()) context.set_exit_status(1);
  return context.PrintResult(check, RenderCheck(check));
}

Status BackUp(Context& context) {
  const std::string path = context.operand(0);
  ProgressBar bar;
  const auto show = [&](const v1::StoreProgress& progress) {
    bar.Update(progress.stage(), progress.done(), progress.total());
  };
  ASSIGN_OR_RETURN(const v1::Backup backup, StoreClient(context.client()).BackUpStore(path, show));
  bar.Clear();
  return context.PrintResult(backup, Cat(Printable(path), ": ", FormatSize(backup.size_bytes()),
                                         " in ", Pluralize(backup.files(), "file"), "\n"));
}

}  // namespace

void AddStoreCommands(Commands& commands) {
  commands.push_back(
      {.name = "gc",
       .summary = "expires old snapshots, and frees the pages that nothing needs",
       .details = "For admins. Sessions work meanwhile. A limit that is not given is the daemon's, "
                  "and 0 sets none. Named snapshots, each session's latest, images, the snapshots "
                  "that forks began from, and held and imported sessions are always kept. Nothing "
                  "is deleted from a store that is found damaged.",
       .options = {{"dry-run", "", "only says what would go"},
                   {"expire-after", "TIME", "automatic snapshots expire at this age"},
                   {"max-snapshots", "N", "each session keeps its latest N automatic snapshots"},
                   {"max-store", "SIZE", "the oldest expire until the pages fit into this"},
                   {"thorough", "", "rewrites every file that still holds something deleted"}},
       .examples = {"snapctl gc", "snapctl gc --expire-after 7d --max-store 200G --dry-run"},
       .run = Gc});
  commands.push_back(
      {.name = "fsck",
       .summary = "checks the store, and names what damage affects",
       .details =
           "Checks every record, signature and tree, and that each page is there. It changes "
           "nothing, and exits with 1 if it finds something. Sessions work meanwhile.",
       .options = {{"read-data", "", "also reads every page, and checks its hash"}},
       .examples = {"snapctl fsck --read-data"},
       .run = Fsck});
  commands.push_back(
      {.name = "backup",
       .operands = "DIR",
       .summary = "copies the store and its keys into a new directory",
       .details =
           "For admins. The copy has all that was acknowledged before it began, and sessions "
           "work meanwhile. To restore it, start snapvmd with a copy of the directory as its "
           "--home. It holds every guest's memory and is not encrypted.",
       .examples = {"snapctl backup /backups/snapvm-monday"},
       .run = BackUp});
}

}  // namespace snapvm::cli
