#include "tests/unit/audit/rig.h"

#include <fstream>

#include "base/process.h"
#include "server/core/caller.h"
#include "server/core/validation.h"
#include "server/evidence/audit.h"
#include "server/records/daemon_log.h"
#include "server/records/request.h"
#include "server/records/session_index.h"
#include "snapshot/lineage.h"
#include "snapshot/volume_writer.h"

namespace snapvm::server {
namespace {

Status Quiet(std::string_view, uint64_t, uint64_t) { return OkStatus(); }

Caller Reader() { return Caller().Needing(Need::kRead); }

// With one page that compresses well, so that a bundle is small enough to try every byte of.
records::Volume VolumeOf(snapshot::Volumes& volumes, uint64_t size, std::string_view content) {
  snapshot::VolumeWriter writer(volumes, {.size_bytes = size});
  SNAPVM_CHECK(writer.Write(kMiB, content).ok());
  return snapshot::ToRecord(writer.Finish().value().volume);
}

}  // namespace

void Rig::Restart(const std::string& key_file_text) {
  daemon_.reset();
  if (!key_file_text.empty()) std::ofstream(Cat(home(), "/", kSigningKey.name)) << key_file_text;
  daemon_ = OpenTestDaemon(home()).value();
}

std::string Rig::key() { return Hex(db().signer().key()); }

records::Blob Rig::Blob(std::string_view content) {
  return snapshot::WriteBlob(db().volumes(), content).value();
}

records::Snapshot Rig::NewSnapshot(const v1::Session& of, const SnapshotEdit& edit) {
  records::Snapshot snapshot;
  v1::Snapshot& info = *snapshot.mutable_info();
  info.set_id(snapshot::NewId());
  info.set_session_id(of.id());
  info.set_session_name(of.name());
  info.set_image("base");
  *info.mutable_create_time() = TimestampNow();
  *info.mutable_machine() = ResolveMachine({}, {}).value();
  *snapshot.mutable_memory() = VolumeOf(db().volumes(), info.machine().memory_bytes(), info.id());
  *snapshot.mutable_disk() = VolumeOf(db().volumes(), info.machine().disk_bytes(), "the same disk");
  records::System system;
  *system.mutable_kernel()->mutable_image() = Blob(std::string(5000, 'k'));
  *snapshot.mutable_system() = Blob(system.SerializeAsString());
  if (edit) edit(snapshot);
  return snapshot;
}

std::string Rig::Begin(v1::Session info, v1::Step::Kind kind, const records::Snapshot& start) {
  snapshot::Transaction transaction;
  SessionChange change(db(), {}, transaction);
  info.set_image("base");
  (*info.mutable_labels())["team"] = "blue";
  change.info() = info;
  change.SetState(v1::Session::PAUSED);
  change.SetHead(start.info());
  change.AddWholeStep({kind, "", info.labels(), Request()}, start.info().id());
  AddReference(transaction, info.id(), start.info().id());
  SNAPVM_CHECK(change.Finish().ok() && db().catalog().Commit(transaction).ok());
  return info.id();
}

std::string Rig::Create(const std::string& name, std::string id, const SnapshotEdit& edit) {
  const records::Snapshot booted = NewSnapshot({}, edit);
  snapshot::Transaction transaction;
  snapshot::PutSnapshot(transaction, booted);
  Write(transaction.batch());
  v1::Session info;
  info.set_id(std::move(id));
  info.set_name(name);
  return Begin(info, v1::Step::CREATE, booted);
}

std::string Rig::CreateFrom(const std::string& snapshot_id, const std::string& name) {
  v1::Session info;
  info.set_id(snapshot::NewId());
  info.set_name(name);
  return Begin(info, v1::Step::CREATE,
               db().catalog().Get(snapshot::kSnapshots, snapshot_id).value());
}

std::string Rig::Fork(const std::string& parent, const std::string& name) {
  v1::Session info;
  info.set_id(snapshot::NewId());
  info.set_name(name);
  info.mutable_origin()->set_session_id(parent);
  return Begin(
      info, v1::Step::FORK,
      db().catalog().Get(snapshot::kSnapshots, Record(parent).info().head_snapshot()).value());
}

std::string Rig::Exec(const std::string& id, const std::string& output, const SnapshotEdit& edit) {
  records::Command command;
  command.mutable_info()->set_id(Hex(RandomBytes(6)));
  v1::Step step;
  Change(id, [&](SessionChange& change) {
    step = change.BeginStep({v1::Step::EXEC, "echo", {}, Request(), command.info().id()});
    change.PutCommand(command);
  });
  records::OutputSegment pieces;
  pieces.add_pieces()->set_data(output);
  records::Command::Segment& segment = *command.add_output();
  segment.set_size_bytes(output.size());
  *segment.mutable_content() = Blob(pieces.SerializeAsString());
  const records::Snapshot snapshot = NewSnapshot(Record(id).info(), edit);
  step.set_snapshot(snapshot.info().id());
  Change(id, [&](SessionChange& change) {
    change.PutCommand(command);
    change.PutStepCommand(step.number(), command);
    change.EndStep(step, OkStatus());
    change.SetHead(snapshot.info());
    change.PutSnapshot(snapshot);
  });
  return snapshot.info().id();
}

void Rig::Remove(const std::string& id) {
  Change(id, [](SessionChange& change) {
    change.SetState(v1::Session::REMOVED);
    *change.info().mutable_remove_time() = TimestampNow();
    change.AddEvent(v1::Event::REMOVED, "");
    IndexRemoved(change.transaction(), change.info());
  });
}

void Rig::Change(const std::string& id, const std::function<void(SessionChange&)>& edit) {
  snapshot::Transaction transaction;
  SessionChange change(db(), Record(id), transaction);
  edit(change);
  SNAPVM_CHECK(change.Finish().ok() && db().catalog().Commit(transaction).ok());
}

records::Session Rig::Record(const std::string& id) {
  return db().catalog().Get(snapshot::kSessions, id).value();
}

std::string Rig::Fingerprint() {
  std::string all;
  const auto add = [&](std::string_view key, std::string_view value) {
    all += Cat(key, "=", value);
    return true;
  };
  SNAPVM_CHECK(store().Scan("", "", add).ok());
  return Cat(Hex(audit::Hash::Of(all).bytes()), " ", store().Stats().pages);
}

v1::Verification Rig::Verify(const std::string& id, const v1::Trust& trust, bool pages) {
  v1::VerifyRecordRequest request;
  request.set_session(id);
  if (id == audit::kDaemonRecord) request.set_daemon(true);
  *request.mutable_trust() = trust;
  request.set_pages(pages);
  return VerifyRecord(db(), sessions(), Reader(), request, Quiet).value();
}

StatusOr<std::string> Rig::Export(const std::string& id, bool without_forks, bool without_image) {
  v1::ExportBundleRequest request;
  request.set_session(id);
  request.set_without_forks(without_forks);
  request.set_without_image(without_image);
  std::string bundle;
  const auto append = [&](std::string_view piece) {
    bundle += piece;
    return OkStatus();
  };
  RETURN_IF_ERROR(ExportBundle(db(), sessions(), Reader(), request, append).status());
  return bundle;
}

StatusOr<v1::BundleImport> Rig::Import(const std::string& bundle, const v1::Trust& trust,
                                       const Caller& caller) {
  if (helpers_ == nullptr) {
    const std::string helpers = ProgramDirectory().value() + "/../libexec/snapvm";
    vmm::jail::Options options;
    const auto obstacles = vmm::jail::FindFailingSteps(options, helpers).value();
    for (const auto& obstacle : obstacles) options.waived.insert(obstacle.first);
    helpers_ = HelperLauncher::Open(options, helpers).value();
  }
  ASSIGN_OR_RETURN(const Fd file, MakeMemoryFile("bundle", bundle));
  return ImportBundle(db(), sessions(), *helpers_, caller, file, bundle.size(), trust, Quiet);
}

StatusOr<v1::Verification> VerifyFile(const std::string& bundle, const v1::Trust& trust) {
  ASSIGN_OR_RETURN(const Fd file, MakeMemoryFile("bundle", bundle));
  return audit::BundleReader(file.get(), bundle.size(), nullptr).Verify(trust, Quiet);
}

v1::Trust Trusting(const std::string& key, const std::string& head) {
  v1::Trust trust;
  if (!key.empty()) trust.add_keys(key);
  trust.set_head(head);
  return trust;
}

::testing::AssertionResult Finds(const v1::Verification& verification, v1::Finding::Kind kind,
                                 uint64_t sequence, std::string_view text) {
  const v1::Finding& finding = verification.finding();
  return ::testing::AssertionResult(!verification.intact() && finding.kind() == kind &&
                                    finding.sequence() == sequence &&
                                    finding.message().find(text) != std::string::npos)
         << verification.DebugString();
}

::testing::AssertionResult IsIntact(const v1::Verification& verification) {
  return ::testing::AssertionResult(verification.intact() && !verification.has_finding())
         << verification.DebugString();
}

}  // namespace snapvm::server
