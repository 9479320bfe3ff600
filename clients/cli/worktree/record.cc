#include "clients/cli/worktree/record.h"

#include <fcntl.h>

#include "base/text.h"
#include "base/units.h"
#include "snapvm/disk.h"

namespace snapvm::cli::worktree {
namespace {

constexpr char kRecordVersion[] = "snapvm baseline 1";
constexpr uint64_t kMaxRecordBytes = 512 * kMiB;

std::string RecordPath(const std::string& hash) { return "/var/lib/snapvm/baselines/" + hash; }

// 128 bits, which is short enough for the log.
std::string RecordHash(std::string_view bytes) { return BlobId("sha256", bytes).substr(0, 32); }

}  // namespace

std::string IdentityOf(const std::string& directory) {
  struct statx status = {};
  // Inode numbers are soon used again, so they are no identity by themselves.
  if (statx(AT_FDCWD, directory.c_str(), 0, STATX_INO | STATX_BTIME, &status) != 0 ||
      (status.stx_mask & STATX_BTIME) == 0) {
    return "";
  }
  return Cat(status.stx_ino, "-", status.stx_btime.tv_sec, "-", status.stx_btime.tv_nsec);
}

StatusOr<Record> MakeRecord(const Listing& listing) {
  const Host& host = listing.host;
  Record record{.root = host.root,
                .identity = IdentityOf(host.root),
                .is_repository = host.is_repository(),
                .format = host.format,
                .head = host.head,
                .filter = listing.filter};
  if (!host.head.empty()) {
    ASSIGN_OR_RETURN(record.first_commit,
                     host.git().Line({"rev-list", "--first-parent", "--max-parents=0", host.head}));
  }
  return record;
}

StatusOr<std::string> WriteRecord(const Client& client, const std::string& session,
                                  const Record& record, const std::string& label) {
  FieldWriter fields;
  fields.Add(kRecordVersion);
  fields.Add(Hex(RandomBytes(16)));
  fields.Add(record.root);
  fields.Add(record.identity);
  fields.AddNumber(record.is_repository ? 1 : 0);
  fields.Add(record.format);
  fields.Add(record.head);
  fields.Add(record.first_commit);
  fields.Add(record.filter.SerializeAsString());
  fields.AddTree(record.files);
  const std::string hash = RecordHash(fields.bytes());

  v1::WriteFileRequest::Start start;
  start.set_session(session);
  start.mutable_file()->set_path(RecordPath(hash));
  start.mutable_file()->set_user("0:0");
  start.set_mode(0400);
  if (!label.empty()) (*start.mutable_labels())[label] = hash;
  ASSIGN_OR_RETURN(GuestFileWriter writer, client.WriteFile(std::move(start)));
  RETURN_IF_ERROR(writer.Write(fields.bytes()));
  RETURN_IF_ERROR(writer.Finish().status());
  return hash;
}

StatusOr<Record> ReadRecord(const Client& client, const std::string& snapshot,
                            const std::string& hash) {
  v1::ReadDiskFileRequest request;
  request.set_ref(snapshot);
  request.set_path(RecordPath(hash));
  request.set_limit_bytes(kMaxRecordBytes);
  request.set_allow_unsynced(true);
  std::string bytes;
  RETURN_IF_ERROR(DiskClient(client).ReadFile(request, [&](const v1::ReadDiskFileResponse& piece) {
    bytes += piece.data();
    return OkStatus();
  }));
  if (RecordHash(bytes) != hash) {
    return absl::DataLossError(Cat("the guest has changed ", Quoted(request.path())));
  }
  FieldReader fields(bytes);
  const bool known = fields.Next() == kRecordVersion;
  fields.Next();
  Record record;
  record.root = fields.Next();
  record.identity = fields.Next();
  record.is_repository = fields.NextNumber() != 0;
  record.format = fields.Next();
  record.head = fields.Next();
  record.first_commit = fields.Next();
  const bool parsed = record.filter.ParseFromString(fields.Next());
  record.files = fields.NextTree();
  if (!known || !parsed || !fields.ok()) {
    return absl::FailedPreconditionError("a newer snapctl made this session; use that one");
  }
  return record;
}

}  // namespace snapvm::cli::worktree
