// DiskClient::MakePatch: a diff, with git's binary patches for the content that it lacks.
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <functional>
#include <memory>

#include "base/text.h"
#include "base/units.h"
#include "clients/cpp/patch.h"
#include "proto/errors.h"
#include "snapvm/disk.h"

namespace snapvm {
namespace {

namespace io = google::protobuf::io;

// Git refuses a patch of 1,023 MiB.
constexpr uint64_t kMaxPatchBytes = 1000 * kMiB;
// A sparse file could otherwise keep the call busy for hours.
constexpr uint64_t kMaxWholeFileBytes = 4 * kGiB;
// Past this, text files are read whole too, and the diff itself stays within its limit.
constexpr uint64_t kMaxPatchHunkBytes = 128 * kMiB;

Status PatchTooLarge(const std::string& path, const std::string& cause) {
  return absl::ResourceExhaustedError(
      Cat("no patch can carry ", Quoted(path), ": ", cause,
          "; give a narrower path, or only name such files with --no-binary (omit_binary)"));
}

// Git's lines of base 85, each after a letter for the number of its bytes.
std::string Base85Lines(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
  constexpr size_t kLineBytes = 52;
  constexpr size_t kFirstLetter = 10;
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += kLineBytes) {
    const std::string_view line = bytes.substr(start, kLineBytes);
    text += kDigits[kFirstLetter + line.size() - 1];
    for (size_t at = 0; at < line.size(); at += 4) {
      uint32_t word = 0;
      for (size_t i = at; i < at + 4; ++i) {
        word = word << 8 | (i < line.size() ? static_cast<uint8_t>(line[i]) : 0);
      }
      char group[5];
      for (size_t i = sizeof group; i-- > 0; word /= 85) group[i] = kDigits[word % 85];
      text.append(group, sizeof group);
    }
    text += '\n';
  }
  return text;
}

// To git, a link is a file that holds its target.
uint64_t BlobSize(const v1::DiskFile* file) {
  if (file == nullptr) return 0;
  const v1::FileInfo& info = file->info();
  return info.type() == v1::FileInfo::SYMLINK ? info.link_target().size() : info.size_bytes();
}

class BinaryPatches {
 public:
  // `disks` and `diff` must outlive this.
  BinaryPatches(const DiskClient& disks, const v1::DiffDisksResponse& diff, bool allow_unsynced)
      : disks_(disks), diff_(diff), allow_unsynced_(allow_unsynced) {}

  // An sdk::BinaryPatcher.
  StatusOr<std::string> Make(const std::string& path, const v1::DiskFile* before,
                             const v1::DiskFile* after) {
    for (const v1::DiskFile* file : {before, after}) {
      if (BlobSize(file) > bytes_left_) {
        return PatchTooLarge(path, Cat("with its ", FormatSize(BlobSize(file)), ", over ",
                                       FormatSize(kMaxWholeFileBytes), " would have to be read"));
      }
      bytes_left_ -= BlobSize(file);
    }
    ASSIGN_OR_RETURN(const std::string old_id,
                     ReadBlob(diff_.before_ref(), path, before, [](auto) { return OkStatus(); }));
    std::string deflated;
    io::StringOutputStream sink(&deflated);
    io::GzipOutputStream::Options format;
    format.format = io::GzipOutputStream::ZLIB;
    format.compression_level = 1;
    io::GzipOutputStream zlib(&sink, format);
    const auto deflate = [&](std::string_view piece) {
      io::CodedOutputStream(&zlib).WriteRaw(piece.data(), static_cast<int>(piece.size()));
      return deflated.size() <= kMaxPatchBytes ? OkStatus() : PastLimit(path);
    };
    ASSIGN_OR_RETURN(const std::string new_id, ReadBlob(diff_.after_ref(), path, after, deflate));
    if (!zlib.Close()) return absl::InternalError(Cat("cannot compress ", Quoted(path)));
    return Cat("index ", old_id, "..", new_id, "\nGIT binary patch\nliteral ", BlobSize(after),
               "\n", Base85Lines(deflated), "\n");
  }

  static Status PastLimit(const std::string& path) {
    return PatchTooLarge(path, Cat("it would be over ", FormatSize(kMaxPatchBytes)));
  }

 private:
  // Passes `take` the file's bytes, and returns git's id for them.
  StatusOr<std::string> ReadBlob(const std::string& ref, const std::string& path,
                                 const v1::DiskFile* file,
                                 const std::function<Status(std::string_view)>& take) const {
    std::string id(SHA_DIGEST_LENGTH, '\0');
    if (file == nullptr) return Hex(id);
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                       EVP_MD_CTX_free);
    const std::string heading = Cat("blob ", BlobSize(file));
    bool hashed = hash != nullptr && EVP_DigestInit_ex(hash.get(), EVP_sha1(), nullptr) == 1 &&
                  EVP_DigestUpdate(hash.get(), heading.c_str(), heading.size() + 1) == 1;
    uint64_t size = 0;
    const auto add = [&](std::string_view piece) {
      hashed = hashed && EVP_DigestUpdate(hash.get(), piece.data(), piece.size()) == 1;
      size += piece.size();
      return take(piece);
    };
    if (file->info().type() == v1::FileInfo::SYMLINK) {
      RETURN_IF_ERROR(add(file->info().link_target()));
    } else if (BlobSize(file) > 0) {
      v1::ReadDiskFileRequest request;
      request.set_ref(ref);
      request.set_path(path);
      request.set_limit_bytes(BlobSize(file) + 1);
      request.set_allow_unsynced(allow_unsynced_);
      RETURN_IF_ERROR(
          disks_.ReadFile(request, [&](const auto& piece) { return add(piece.data()); }));
    }
    if (size != BlobSize(file)) {
      return Error(v1::DISK_UNREADABLE,
                   Cat(Quoted(path), " does not have the size that its diff gave"));
    }
    auto* digest = reinterpret_cast<unsigned char*>(id.data());
    if (!hashed || EVP_DigestFinal_ex(hash.get(), digest, nullptr) != 1) {
      return absl::InternalError("OpenSSL gives no SHA-1, which git's binary patches need");
    }
    return Hex(id);
  }

  const DiskClient& disks_;
  const v1::DiffDisksResponse& diff_;
  const bool allow_unsynced_;
  uint64_t bytes_left_ = kMaxWholeFileBytes;
};

// A damaged directory may hide any number of files.
Status CheckReadable(const v1::DiskChange& change) {
  const std::string& problem =
      change.after().problem().empty() ? change.before().problem() : change.after().problem();
  if (problem.empty()) return OkStatus();
  return Error(v1::DISK_UNREADABLE, Cat("no patch can carry ", Quoted(change.path()),
                                        ", which cannot be read in full: ", Printable(problem),
                                        "; give another path, or see the rest with --name-status"));
}

}  // namespace

StatusOr<Patch> DiskClient::MakePatch(v1::DiffDisksRequest request,
                                      const PatchOptions& options) const {
  request.set_omit_hunks(false);
  if (request.max_hunk_bytes() == 0) request.set_max_hunk_bytes(kMaxPatchHunkBytes);
  ASSIGN_OR_RETURN(const v1::DiffDisksResponse diff, Diff(request));
  if (diff.truncated()) {
    return absl::ResourceExhaustedError(
        Cat("the patch would have more than max_changes, ", request.max_changes(), ", changes"));
  }
  Patch patch{.gaps = {diff.gaps().begin(), diff.gaps().end()},
              .hidden_paths = diff.hidden_paths()};
  for (const v1::EvidenceGap& gap : patch.gaps) {
    patch.text += Cat("# ", Printable(gap.message()), "\n");
  }
  BinaryPatches patches(*this, diff, request.allow_unsynced());
  sdk::BinaryPatcher binary;
  if (!options.omit_binary) binary = std::bind_front(&BinaryPatches::Make, &patches);
  for (const v1::DiskChange& change : diff.changes()) {
    RETURN_IF_ERROR(CheckReadable(change));
    ASSIGN_OR_RETURN(const std::string part, sdk::FormatChange(change, options.raw, binary));
    if (patch.text.size() + part.size() > kMaxPatchBytes) {
      return BinaryPatches::PastLimit(change.path());
    }
    patch.text += part;
  }
  return patch;
}

}  // namespace snapvm
