// Files on their way into and out of a guest. Each handle is for one thread at a time. A transfer
// that is under way fails if the daemon goes away; only Client::CopyIn starts again by itself.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "snapvm/v1/file.pb.h"

namespace snapvm {

// One end of a copy.
struct GuestLocation {
  std::string session;
  std::string path;
  // USER or USER:GROUP. Empty: the image's, else root.
  std::string user;
};

struct CopyOptions {
  // For the step, when the destination is a guest.
  std::map<std::string, std::string> labels;
  std::string request_id;
  // Is told how many bytes of content have been copied so far.
  std::function<void(uint64_t bytes)> on_progress;
  // Is told of each socket and device, which are not copied.
  std::function<void(const v1::FileInfo& entry)> on_skipped;
};

// Reads one file. Destruction drops the rest.
class GuestFileReader {
 public:
  GuestFileReader(GuestFileReader&&) noexcept;
  GuestFileReader& operator=(GuestFileReader&&) noexcept;
  ~GuestFileReader();

  // The next bytes. Empty at the end of the file.
  absl::StatusOr<std::string> Read();

 private:
  friend class Client;
  struct Impl;
  explicit GuestFileReader(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

// Writes one file. Destruction without Finish leaves the old content.
class GuestFileWriter {
 public:
  GuestFileWriter(GuestFileWriter&&) noexcept;
  GuestFileWriter& operator=(GuestFileWriter&&) noexcept;
  ~GuestFileWriter();

  // Appends data of any size. A failure may show only in a later call.
  absl::Status Write(std::string_view data);

  // Puts the file in place, and returns once the step is durable.
  absl::StatusOr<v1::FileChange> Finish();

 private:
  friend class Client;
  struct Impl;
  explicit GuestFileWriter(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

// Follows the changes in a directory. Destruction ends the watch.
class FileWatch {
 public:
  FileWatch(FileWatch&&) noexcept;
  FileWatch& operator=(FileWatch&&) noexcept;
  ~FileWatch();

  // Waits for the next events, with no limit. Empty once the directory has gone.
  absl::StatusOr<std::vector<v1::FileEvent>> Next();

  // Makes Next fail with CANCELLED. Safe from any thread.
  void Cancel();

 private:
  friend class Client;
  struct Impl;
  explicit FileWatch(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace snapvm
