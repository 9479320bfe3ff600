#include "clients/cli/image/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "base/units.h"

namespace snapvm::cli {
namespace {

constexpr size_t kPieceBytes = 256 * kKiB;

using EntryHandle = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

EntryHandle NewEntry() { return {archive_entry_new(), archive_entry_free}; }

Status FailureOf(archive* handle) {
  const char* text = archive_error_string(handle);
  const std::string message = Printable(text != nullptr ? text : "the archive is cut short");
  const int error = archive_errno(handle);
  return error > 0 && error != EILSEQ ? ErrnoError(error, message) : absl::UnknownError(message);
}

StatusOr<std::string> ReadMember(archive* reader, size_t max_bytes) {
  std::string content;
  std::string piece(kPieceBytes, '\0');
  while (const la_ssize_t got = archive_read_data(reader, piece.data(), piece.size())) {
    if (got < 0) return FailureOf(reader);
    content.append(piece, 0, got);
    if (content.size() > max_bytes) {
      return absl::InvalidArgumentError(Cat("it is over the limit of ", FormatSize(max_bytes)));
    }
  }
  return content;
}

Status WriteDirectory(const std::string& directory, const Sink& sink,
                      const std::function<void(std::string_view)>& on_skipped) {
  const ArchiveHandle disk(archive_read_disk_new(), archive_read_free);
  archive_read_disk_set_behavior(disk.get(), ARCHIVE_READDISK_NO_FFLAGS);
  // The dot makes a link to a directory count as the directory.
  const std::string root = directory + "/.";
  if (archive_read_disk_open(disk.get(), root.c_str()) != ARCHIVE_OK) return FailureOf(disk.get());
  const std::unique_ptr<archive_entry_linkresolver, void (*)(archive_entry_linkresolver*)> links(
      archive_entry_linkresolver_new(), archive_entry_linkresolver_free);
  archive_entry_linkresolver_set_strategy(links.get(), ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);

  TarWriter tar(sink);
  std::optional<dev_t> root_device;
  for (const EntryHandle owned = NewEntry();;) {
    archive_entry* entry = owned.get();
    const int result = archive_read_next_header2(disk.get(), entry);
    if (result == ARCHIVE_EOF) return tar.Finish();
    if (result != ARCHIVE_OK) return Annotate(FailureOf(disk.get()), Quoted(directory));
    const std::string name = archive_entry_pathname(entry) + directory.size() + 1;
    const std::string shown = Quoted(directory + name.substr(1));
    if (!root_device) root_device = archive_entry_dev(entry);
    if (archive_entry_filetype(entry) == AE_IFSOCK) {
      on_skipped(Cat("the socket ", shown));
      continue;
    }
    if (archive_entry_filetype(entry) == AE_IFDIR && archive_entry_dev(entry) != root_device) {
      on_skipped(Cat("what is mounted on ", shown));
    } else {
      archive_read_disk_descend(disk.get());
    }
    archive_entry_copy_pathname(entry, name.c_str());
    archive_entry* spare = nullptr;
    archive_entry_linkify(links.get(), &entry, &spare);
    RETURN_IF_ERROR(tar.Copy(disk.get(), entry));
  }
}

}  // namespace

Archive ArchiveInFile(Fd file) {
  struct stat info {};
  const bool sized = fstat(file.get(), &info) == 0 && S_ISREG(info.st_mode);
  const auto write = [shared = std::make_shared<Fd>(std::move(file))](const Sink& sink) -> Status {
    for (std::string piece(kMiB, '\0');;) {
      ASSIGN_OR_RETURN(const size_t got, ReadSome(shared->get(), piece));
      if (got == 0) return OkStatus();
      RETURN_IF_ERROR(sink({piece.data(), got}));
    }
  };
  return {write, sized ? static_cast<uint64_t>(info.st_size) : 0};
}

Archive ArchiveOfDirectory(std::string directory,
                           std::function<void(std::string_view)> on_skipped) {
  while (directory.ends_with('/')) directory.pop_back();
  return {[directory = std::move(directory), on_skipped = std::move(on_skipped)](const Sink& sink) {
    return WriteDirectory(directory, sink, on_skipped);
  }};
}

TarReader::TarReader(int file) : reader_(archive_read_new(), archive_read_free) {
  archive_read_support_format_tar(reader_.get());
  // If this fails, so does Next.
  archive_read_open_fd(reader_.get(), file, kPieceBytes);
}

StatusOr<bool> TarReader::Next() {
  const int result = archive_read_next_header(reader_.get(), &entry_);
  if (result == ARCHIVE_EOF) return false;
  // A name that is not ASCII gets a warning, and keeps its bytes.
  if (result != ARCHIVE_OK && result != ARCHIVE_WARN) return FailureOf(reader_.get());
  return true;
}

std::string_view TarReader::path() const {
  const char* spelled = archive_entry_pathname(entry_);
  const std::string_view path = spelled != nullptr ? spelled : "";
  return path.substr(path.starts_with("./") ? 2 : 0);
}

StatusOr<std::string> TarReader::ReadContent(size_t max_bytes) {
  return ReadMember(reader_.get(), max_bytes);
}

TarWriter::TarWriter(Sink sink)
    : sink_(std::move(sink)), writer_(archive_write_new(), archive_write_free) {
  const auto write = [](archive*, void* self, const void* data, size_t size) -> la_ssize_t {
    TarWriter& tar = *static_cast<TarWriter*>(self);
    if (tar.sink_status_.ok()) tar.sink_status_ = tar.sink_({static_cast<const char*>(data), size});
    return tar.sink_status_.ok() ? static_cast<la_ssize_t>(size) : -1;
  };
  archive_write_set_format_pax(writer_.get());
  archive_write_set_options(writer_.get(), "hdrcharset=BINARY,xattrheader=LIBARCHIVE");
  archive_write_set_bytes_per_block(writer_.get(), kPieceBytes);
  archive_write_set_bytes_in_last_block(writer_.get(), 1);
  SNAPVM_CHECK(archive_write_open(writer_.get(), this, nullptr, write, nullptr) == ARCHIVE_OK);
}

TarWriter::~TarWriter() { sink_status_ = absl::CancelledError("the archive was abandoned"); }

Status TarWriter::Check(int64_t result) {
  RETURN_IF_ERROR(sink_status_);
  return result >= 0 || result == ARCHIVE_WARN ? OkStatus() : FailureOf(writer_.get());
}

Status TarWriter::WriteData(std::string_view data) {
  return data.empty() ? OkStatus()
                      : Check(archive_write_data(writer_.get(), data.data(), data.size()));
}

// `data` is a file's content, or a link's target.
Status TarWriter::Add(const std::string& path, uint32_t mode, uint32_t owner,
                      std::string_view data) {
  const EntryHandle entry = NewEntry();
  archive_entry_copy_pathname(entry.get(), path.c_str());
  archive_entry_set_mode(entry.get(), mode);
  archive_entry_set_uid(entry.get(), owner);
  archive_entry_set_gid(entry.get(), owner);
  if (S_ISLNK(mode)) {
    archive_entry_copy_symlink(entry.get(), std::string(std::exchange(data, {})).c_str());
  }
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(data.size()));
  RETURN_IF_ERROR(Check(archive_write_header(writer_.get(), entry.get())));
  return WriteData(data);
}

Status TarWriter::AddDirectory(const std::string& path, uint32_t mode, uint32_t owner) {
  return Add(path, S_IFDIR | mode, owner, "");
}

Status TarWriter::AddFile(const std::string& path, std::string_view content, uint32_t mode) {
  return Add(path, S_IFREG | mode, 0, content);
}

Status TarWriter::AddSymlink(const std::string& path, const std::string& target) {
  return Add(path, S_IFLNK | 0777, 0, target);
}

Status TarWriter::Copy(archive* source, archive_entry* entry) {
  if (archive_entry_hardlink(entry) != nullptr) archive_entry_sparse_clear(entry);
  RETURN_IF_ERROR(Check(archive_write_header(writer_.get(), entry)));
  if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) {
    return OkStatus();
  }
  for (la_int64_t written = 0;;) {
    const void* data = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    const int result = archive_read_data_block(source, &data, &size, &offset);
    if (result == ARCHIVE_EOF) return OkStatus();
    if (result != ARCHIVE_OK) {
      return Annotate(FailureOf(source), Quoted(archive_entry_pathname(entry)));
    }
    // The writer wants to be handed a hole's zeros, and drops them.
    const std::string zeros(std::clamp<la_int64_t>(offset - written, 0, kMiB), '\0');
    for (; written < offset; written += std::ssize(zeros)) {
      RETURN_IF_ERROR(WriteData(std::string_view(zeros).substr(0, offset - written)));
    }
    RETURN_IF_ERROR(WriteData({static_cast<const char*>(data), size}));
    written = offset + static_cast<la_int64_t>(size);
  }
}

Status TarWriter::Finish() { return Check(archive_write_close(writer_.get())); }

StatusOr<std::string> ReadDecompressed(const std::string& path, size_t max_bytes) {
  ASSIGN_OR_RETURN(const Fd file, OpenFile(path, O_RDONLY));
  const ArchiveHandle reader(archive_read_new(), archive_read_free);
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_filter_xz(reader.get());
  archive_read_support_filter_zstd(reader.get());
  archive_read_support_format_raw(reader.get());
  archive_entry* entry = nullptr;
  const bool opened = archive_read_open_fd(reader.get(), file.get(), kPieceBytes) == ARCHIVE_OK &&
                      archive_read_next_header(reader.get(), &entry) == ARCHIVE_OK;
  StatusOr<std::string> content =
      opened ? ReadMember(reader.get(), max_bytes) : FailureOf(reader.get());
  if (!content.ok()) return Annotate(content.status(), Quoted(path));
  return content;
}

}  // namespace snapvm::cli
