// Tar archives on their way to the daemon.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/fd.h"

struct archive;
struct archive_entry;

namespace snapvm::cli {

using Sink = std::function<Status(std::string_view bytes)>;

// An archive that is ready to be sent, once.
struct Archive {
  std::function<Status(const Sink&)> write;
  uint64_t size_bytes = 0;  // 0: not known.
};

// The bytes of a file or a pipe, from where it stands.
Archive ArchiveInFile(Fd file);

// What is in `directory`, with owners, times, extended attributes, holes and hard links. Sockets,
// and what is mounted below it, are left out, and `on_skipped` is told.
Archive ArchiveOfDirectory(std::string directory, std::function<void(std::string_view)> on_skipped);

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

// Reads a plain tar that we or a program of the host made.
class TarReader {
 public:
  explicit TarReader(int file);

  // Moves to the next member, or returns false at the end.
  StatusOr<bool> Next();

  // Of the present member, without a leading "./".
  std::string_view path() const;
  StatusOr<std::string> ReadContent(size_t max_bytes);

 private:
  friend class TarWriter;

  ArchiveHandle reader_;
  archive_entry* entry_ = nullptr;
};

// Writes a pax archive in which names are bytes. What is added by name has the time 0.
class TarWriter {
 public:
  explicit TarWriter(Sink sink);
  TarWriter(const TarWriter&) = delete;
  TarWriter& operator=(const TarWriter&) = delete;
  // Without Finish, the archive gets no end marker, so that it cannot pass for whole.
  ~TarWriter();

  Status AddDirectory(const std::string& path, uint32_t mode = 0755, uint32_t owner = 0);
  Status AddFile(const std::string& path, std::string_view content, uint32_t mode = 0644);
  Status AddSymlink(const std::string& path, const std::string& target);

  // Adds the member at which `source` stands.
  Status Copy(TarReader& source) { return Copy(source.reader_.get(), source.entry_); }
  Status Copy(archive* source, archive_entry* entry);

  Status Finish();

 private:
  Status Add(const std::string& path, uint32_t mode, uint32_t owner, std::string_view data);
  Status Check(int64_t result);
  Status WriteData(std::string_view data);

  Sink sink_;
  Status sink_status_;
  ArchiveHandle writer_;
};

// The whole of a file that may be compressed with gzip, xz or zstd.
StatusOr<std::string> ReadDecompressed(const std::string& path, size_t max_bytes);

}  // namespace snapvm::cli
