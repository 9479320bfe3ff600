#include "tests/fuzz/disks.h"

#include <numeric>

#include "absl/strings/str_format.h"
#include "proto/errors.h"
#include "server/disk/reader/paths.h"
#include "server/images/builder/live_files.h"
#include "tests/fuzz/inputs.h"
#include "tests/unit/import/archives.h"

namespace snapvm::fuzz {
namespace {

constexpr size_t kTarBlockBytes = 512;

Status ReadEnds(reader::FileSystem& files, reader::Inode inode) {
  ASSIGN_OR_RETURN(const reader::Content content, files.Map(inode));
  const uint64_t size = std::min<uint64_t>(content.size_bytes, 5000);
  for (const uint64_t offset : {uint64_t{0}, content.size_bytes - size}) {
    ASSIGN_OR_RETURN(const std::string bytes, content.Read(offset, size));
    SNAPVM_CHECK(bytes.size() == size);
  }
  return OkStatus();
}

void ReadBelow(reader::Walk& walk, const std::string& path, reader::Inode inode, Status& problem) {
  const reader::Walk::Stop stop = walk.Visit(path, inode);
  if (!stop.file.problem().empty()) problem.Update(reader::Damaged(stop.file.problem()));
  walk.files().Trace(inode);
  if (stop.file.info().type() == v1::FileInfo::REGULAR) {
    problem.Update(ReadEnds(walk.files(), inode));
  } else if (stop.file.info().type() == v1::FileInfo::SYMLINK) {
    reader::Resolve(walk.files(), path, /*follow=*/true).IgnoreError();
  }
  for (const auto& [name, child] : stop.entries) {
    SNAPVM_CHECK(!name.empty() && name != "." && name != ".." &&
                 name.find('/') == std::string::npos);
    ReadBelow(walk, reader::JoinPath(path, name), child, problem);
  }
}

}  // namespace

std::string SampleTar() {
  return snapshot::Tar({
      snapshot::Directory("d"),
      {.path = "d/file",
       .data = "text",
       .pax = {{"uid", "70000"},
               {"mtime", "1.5"},
               {"SCHILY.xattr.user.a", "value"},
               {"SCHILY.acl.access", "user::rw-,user:7:r--,group::r--,mask::r--,other::---"}}},
      snapshot::Symlink("link", "d/../d"),
      snapshot::Symlink("long", std::string(70, 'x')),
      snapshot::HardLink("link/hard", "d/file"),
      {.path = "null", .type = '3', .major = 1, .minor = 3},
  });
}

std::string WithChecksums(std::string tar) {
  for (size_t at = 0; at + kTarBlockBytes <= tar.size(); at += kTarBlockBytes) {
    if (tar.compare(at + 257, 5, "ustar") != 0) continue;
    tar.replace(at + 148, 8, 8, ' ');
    const auto* header = reinterpret_cast<const uint8_t*>(&tar[at]);
    const int sum = std::accumulate(header, header + kTarBlockBytes, 0);
    tar.replace(at + 148, 7, absl::StrFormat("%06o", sum) + '\0');
  }
  return tar;
}

StatusOr<snapshot::ImportedDisk> ImportChecked(std::string_view archive) {
  StatusOr<snapshot::ImportedDisk> disk = snapshot::ImportLocally(
      archive, ScratchDirectory(),
      {.limits = {.unpacked_bytes = 4 * kMiB, .entries = 256, .layers = 4}});
  if (disk.ok()) {
    reader::Blocks blocks = BlocksOf(*disk);
    Must(ReadAllFiles(blocks));
    return disk;
  }
  const v1::ErrorReason reason = ReasonOf(disk.status());
  if (reason != v1::IMAGE_INVALID && reason != v1::LIMIT_EXCEEDED) Must(disk.status());
  SNAPVM_CHECK(IsPrintable(ToStd(disk.status().message())));
  return disk;
}

Status CopyChecked(reader::Blocks& blocks) {
  snapshot::LocalFile output(MakeScratchFile(ScratchDirectory()).value());
  snapshot::Progress progress(nullptr);
  Status copied = builder::CopyLiveFiles(blocks, output, 256, progress);
  if (copied.ok()) {
    const snapshot::ImportedDisk disk{std::move(output.fd), output.size_bytes};
    reader::Blocks copy = BlocksOf(disk);
    Must(reader::FileSystem::Open(copy).status());
  }
  SNAPVM_CHECK(IsPrintable(ToStd(copied.message())));
  return copied;
}

reader::Blocks BlocksOf(const snapshot::ImportedDisk& disk) {
  return {disk.size_bytes / kPageBytes, [&disk](uint64_t first, uint32_t count) {
            std::string bytes(count * kPageBytes, '\0');
            Must(ReadExactlyAt(disk.file.get(), bytes, first * kPageBytes));
            return bytes;
          }};
}

Status ReadAllFiles(reader::Blocks& blocks) {
  ASSIGN_OR_RETURN(const auto files, reader::FileSystem::Open(blocks));
  files->Layout();
  reader::Walk walk(*files);
  Status problem;
  ReadBelow(walk, "/", reader::kRootInode, problem);
  return problem;
}

}  // namespace snapvm::fuzz
