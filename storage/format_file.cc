#include "storage/format_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"
#include "proto/errors.h"
#include "storage/store.h"

namespace snapvm::storage {
namespace {

constexpr char kDraftName[] = "FORMAT.new";
constexpr char kPrefix[] = "snapvm store format ";

Status MakeStoreDirectory(const std::string& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return ErrnoError(error.value(), Cat("make ", Quoted(directory)));
  for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
    if (entry.path().filename() == kDraftName) continue;
    return Error(v1::STORE_DAMAGED,
                 Cat(Quoted(directory), " is not empty and has no ", kFormatFileName,
                     " file, so it is not a snapvm store; use another home"));
  }
  return OkStatus();
}

Status WriteFormat(const std::string& directory) {
  const std::string draft = Cat(directory, "/", kDraftName);
  const std::string path = Cat(directory, "/", kFormatFileName);
  ASSIGN_OR_RETURN(const Fd file, OpenFile(draft, O_WRONLY | O_CREAT | O_TRUNC));
  RETURN_IF_ERROR(WriteAll(file.get(), FormatText()));
  if (fsync(file.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0) {
    return ErrnoError("write the store's format");
  }
  constexpr std::string_view kAction = "sync the store's directory";
  RETURN_IF_ERROR(SyncDirectory(directory, kAction));
  return SyncDirectory(directory + "/..", kAction);
}

}  // namespace

std::string FormatText() { return Cat(kPrefix, kFormatVersion, "\n"); }

Status CheckOrWriteFormat(const std::string& directory) {
  const std::string path = Cat(directory, "/", kFormatFileName);
  const StatusOr<std::string> text = ReadFile(path, 4 * kKiB);
  if (absl::IsNotFound(text.status())) {
    RETURN_IF_ERROR(MakeStoreDirectory(directory));
    return WriteFormat(directory);
  }
  RETURN_IF_ERROR(text.status());

  absl::string_view number = absl::StripAsciiWhitespace(*text);
  uint32_t version = 0;
  if (!absl::ConsumePrefix(&number, kPrefix) || !absl::SimpleAtoi(number, &version) ||
      version == 0) {
    return Error(v1::STORE_DAMAGED, Cat(Quoted(path), " holds ", Quoted(*text), ", and not '",
                                        kPrefix, "N'; restore it from a backup"));
  }
  if (version > kFormatVersion) {
    return Error(v1::STORE_TOO_NEW,
                 Cat("the store in ", Quoted(directory), " has format ", version, ", and snapvm ",
                     Version(), " reads up to format ", kFormatVersion, "; run a newer snapvmd"));
  }
  return OkStatus();
}

Status RaiseFormat(const std::string& directory) {
  ASSIGN_OR_RETURN(const std::string text,
                   ReadFile(Cat(directory, "/", kFormatFileName), 4 * kKiB));
  return text == FormatText() ? OkStatus() : WriteFormat(directory);
}

}  // namespace snapvm::storage
