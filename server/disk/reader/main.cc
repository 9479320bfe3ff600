// snapvm-disk-reader: does the daemon's jobs on file systems that a guest wrote. It has one socket
// and nothing else, and sees no disk until its jail has closed.

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "proto/errors.h"
#include "server/disk/frames.h"
#include "server/disk/reader/diff.h"
#include "server/disk/reader/paths.h"
#include "server/helper/inside.h"
#include "snapvm/reader/reader.pb.h"

namespace snapvm::reader {
namespace {

using helper::Receive;
using helper::Require;

constexpr uint64_t kPieceBytes = kMaxFetchPages * kBlockBytes;

void Send(const Report& report, std::string_view payload = "") {
  helper::Send(report.SerializeAsString(), payload);
}

Blocks OpenDisk(const Job& job, int disk) {
  return {job.disk_pages(disk), [disk](uint64_t first, uint32_t count) {
            Report report;
            report.mutable_fetch()->set_disk(disk);
            report.mutable_fetch()->set_page(first);
            report.mutable_fetch()->set_count(count);
            Send(report);
            return Receive().payload;
          }};
}

StatusOr<std::unique_ptr<FileSystem>> Mount(Blocks& blocks, std::string_view which) {
  auto files = FileSystem::Open(blocks);
  RETURN_IF_ERROR(Annotate(files.status(), Cat(which, " file system cannot be read")));
  return files;
}

std::vector<Extent> Runs(const Pages& pages) {
  std::vector<Extent> runs;
  for (int i = 0; i + 1 < pages.bounds_size(); i += 2) {
    runs.push_back({pages.bounds(i), pages.bounds(i + 1) - pages.bounds(i)});
  }
  return runs;
}

Status SendBytes(const Content& content, uint64_t offset, uint64_t size) {
  Report report;
  report.set_data(true);
  for (uint64_t done = 0; done < size; done += kPieceBytes) {
    ASSIGN_OR_RETURN(const std::string piece,
                     content.Read(offset + done, std::min(size - done, kPieceBytes)));
    Send(report, piece);
  }
  return OkStatus();
}

Status ReadInodes(FileSystem& files, const Inodes& inodes) {
  for (const Inode inode : inodes.numbers()) {
    ASSIGN_OR_RETURN(const Content content, files.Map(inode));
    RETURN_IF_ERROR(SendBytes(content, 0, content.size_bytes));
  }
  return OkStatus();
}

Status ReadBytes(FileSystem& files, const v1::ReadDiskFileRequest& request, uint64_t max_bytes) {
  ASSIGN_OR_RETURN(const Found found, Resolve(files, request.path(), /*follow=*/true));
  const std::string name = Quoted(found.path);
  const v1::FileInfo::Type type = files.Describe(found.inode).info().type();
  if (type == v1::FileInfo::DIRECTORY) {
    return Error(v1::FILE_IS_DIRECTORY, Cat(name, " is a directory; 'snapctl files' lists it"));
  }
  if (type != v1::FileInfo::REGULAR && type != v1::FileInfo::TYPE_UNSPECIFIED) {
    return Error(v1::INVALID_REQUEST,
                 Cat(name, " is a device, a pipe or a socket, and has no bytes on the disk"));
  }
  const StatusOr<Content> content = files.Map(found.inode);
  RETURN_IF_ERROR(Annotate(content.status(), Cat(name, " cannot be read")));
  uint64_t size = content->size_bytes - std::min(content->size_bytes, request.offset());
  if (request.limit_bytes() != 0) size = std::min(size, request.limit_bytes());
  if (size > max_bytes) {
    return Error(
        v1::LIMIT_EXCEEDED,
        Cat(name, " is a sparse file of ", FormatSize(content->size_bytes), "; read up to ",
            FormatSize(max_bytes), " at a time, with --offset and --limit"));
  }
  return SendBytes(*content, request.offset(), size);
}

Status ListFiles(FileSystem& files, const v1::ListDiskFilesRequest& request) {
  const auto send = [](const v1::DiskFile& file) {
    Report report;
    *report.mutable_file() = file;
    Send(report);
  };
  ASSIGN_OR_RETURN(const Found found, Resolve(files, request.path(), /*follow=*/false));
  Walk walk(files);
  std::vector<Walk::Stop> directories;
  const v1::DiskFile& top = directories.emplace_back(walk.Visit(found.path, found.inode)).file;
  if (top.info().type() != v1::FileInfo::DIRECTORY || !top.problem().empty()) send(top);
  while (!directories.empty()) {
    auto& [directory, entries] = directories.back();
    if (entries.empty()) {
      directories.pop_back();
      continue;
    }
    const auto entry = entries.extract(entries.begin());
    const std::string path = JoinPath(directory.info().name(), entry.key());
    if (request.recursive()) {
      send(directories.emplace_back(walk.Visit(path, entry.mapped())).file);
    } else {
      v1::DiskFile file = files.Describe(entry.mapped());
      file.mutable_info()->set_name(path);
      send(file);
    }
  }
  return OkStatus();
}

StatusOr<LeftOut> Do(const Job& job, Index& index) {
  Blocks first = OpenDisk(job, 0);
  if (!job.has_diff()) {
    ASSIGN_OR_RETURN(const auto files, Mount(first, "the snapshot's"));
    RETURN_IF_ERROR(job.has_read()       ? ReadBytes(*files, job.read(), job.max_read_bytes())
                    : job.has_read_all() ? ReadInodes(*files, job.read_all())
                                         : ListFiles(*files, job.list()));
    return LeftOut();
  }
  // Whatever becomes of this job, the next one counts from its first disk.
  index.Invalidate(Runs(job.changed_since()));
  Blocks second = OpenDisk(job, 1);
  ASSIGN_OR_RETURN(const auto before, Mount(first, "the first snapshot's"));
  ASSIGN_OR_RETURN(const auto after, Mount(second, "the second snapshot's"));
  BlockSet changed;
  changed.Add(Runs(job.changed()));
  return Diff(job.diff(), *before, *after, std::move(changed), index, [](v1::DiskChange& change) {
    const std::string hunks = std::exchange(*change.mutable_hunks(), "");
    Report report;
    *report.mutable_change() = std::move(change);
    Send(report, hunks);
  });
}

[[noreturn]] void Serve() {
  Require(StartLineDiffs().ok());
  helper::CloseJail(kMemoryBytes);
  for (Index index;;) {
    Job job;
    Require(job.ParseFromString(Receive().message));
    const StatusOr<LeftOut> left_out = Do(job, index);
    Report report;
    report.mutable_done()->set_reason(ReasonOf(left_out.status()));
    report.mutable_done()->set_message(std::string(left_out.status().message()));
    report.mutable_done()->set_truncated(left_out.ok() && left_out->truncated);
    report.mutable_done()->set_hidden_paths(left_out.ok() ? left_out->hidden_paths : 0);
    Send(report);
  }
}

}  // namespace
}  // namespace snapvm::reader

int main(int argc, char** /*argv*/) {
  if (argc > 1) return snapvm::helper::PrintVersion();
  snapvm::reader::Serve();
}
