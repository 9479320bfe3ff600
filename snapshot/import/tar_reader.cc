#include "snapshot/import/tar_reader.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "base/text.h"
#include "base/units.h"
#include "snapshot/import/tar_entry.h"

namespace snapvm::snapshot {
namespace {

constexpr uint64_t kTarBlockBytes = 512;

// libarchive holds all of a member's headers in memory, its map of holes too.
constexpr uint64_t kMaxHeaderBytes = 8 * kMiB;

// Enough to end a block, and then the archive.
constexpr char kPadding[3 * kTarBlockBytes] = {};

Status CutShort() { return InvalidImage("it is cut short; make or fetch the archive again"); }

class TarReader {
 public:
  TarReader(Stream tar, TarEnd end, Spool& spool, Budget& budget, Progress& progress)
      : tar_(std::move(tar)), end_(end), spool_(spool), budget_(budget), progress_(progress) {}

  StatusOr<std::deque<Entry>> Read() {
    SNAPVM_CHECK(archive_ != nullptr);
    archive_read_support_format_tar(archive_.get());
    if (archive_read_open(archive_.get(), this, nullptr, Feed, nullptr) != ARCHIVE_OK) {
      RETURN_IF_ERROR(feed_status_);
      return InvalidImage(
          "it is not a tar archive, plain or compressed with gzip, zstd, xz or bzip2");
    }
    std::deque<Entry> entries;
    while (true) {
      ASSIGN_OR_RETURN(archive_entry* const header, NextHeader());
      if (header == nullptr) break;
      RETURN_IF_ERROR(budget_.SpendEntry());
      StatusOr<Entry> entry = ReadMember(header);
      if (!entry.ok()) return Annotate(entry.status(), Quoted(PathOf(header)));
      entries.push_back(*std::move(entry));
    }
    RETURN_IF_ERROR(ReadEnd());
    return entries;
  }

 private:
  static la_ssize_t Feed(archive*, void* self, const void** buffer) {
    TarReader& reader = *static_cast<TarReader*>(self);
    if (reader.feed_status_.ok()) reader.feed_status_ = reader.NextPiece();
    if (!reader.feed_status_.ok()) return ARCHIVE_FATAL;
    std::string_view piece = reader.piece_;
    if (piece.empty() && reader.end_ == TarEnd::kCheckedByDigest && !reader.padded_) {
      reader.padded_ = true;
      piece = {kPadding, sizeof kPadding};
    }
    *buffer = piece.data();
    return static_cast<la_ssize_t>(piece.size());
  }

  Status NextPiece() {
    if (header_start_ && fed_bytes_ > *header_start_ + kMaxHeaderBytes) {
      return ImageTooLarge(
          Cat("a member's headers are longer than the limit of ", FormatSize(kMaxHeaderBytes)));
    }
    RETURN_IF_ERROR(progress_.Poll());
    ASSIGN_OR_RETURN(piece_, tar_());
    fed_bytes_ += piece_.size();
    return budget_.SpendBytes(piece_.size());
  }

  // How far libarchive has read.
  uint64_t position() const { return archive_filter_bytes(archive_.get(), 0); }

  std::string_view Complaint() const {
    const char* text = archive_error_string(archive_.get());
    return text != nullptr ? text : "";
  }

  Status Failure() const {
    RETURN_IF_ERROR(feed_status_);
    if (piece_.empty()) return CutShort();
    return InvalidImage(Cat("it is damaged near byte ", position(), " (", Printable(Complaint()),
                            "); make or fetch the archive again"));
  }

  // Null at the end.
  StatusOr<archive_entry*> NextHeader() {
    archive_entry* header = nullptr;
    header_start_ = fed_bytes_;
    const int result = archive_read_next_header(archive_.get(), &header);
    header_start_.reset();
    if (result == ARCHIVE_EOF) return nullptr;
    // In the C locale, libarchive warns of a name that is not ASCII and keeps its bytes as they
    // are.
    const bool kept_bytes =
        result == ARCHIVE_WARN && Complaint().find("can't be converted") != std::string_view::npos;
    if (result != ARCHIVE_OK && !kept_bytes) return Failure();
    if (position() > fed_bytes_) return CutShort();
    return header;
  }

  StatusOr<Entry> ReadMember(archive_entry* header) {
    ASSIGN_OR_RETURN(Entry entry, ToEntry(header));
    Node& node = entry.node;
    uint64_t memory =
        entry.path.size() + entry.hard_link_target.size() + node.symlink_target.size();
    for (const auto& xattr : node.attributes.xattrs) {
      memory += sizeof xattr + xattr.first.size() + xattr.second.size();
    }
    if (node.content.size > 0) {
      if (archive_entry_sparse_count(header) == 0 && node.content.size > fed_bytes_ - position()) {
        RETURN_IF_ERROR(budget_.CheckBytesFit(node.content.size - (fed_bytes_ - position())));
      }
      RETURN_IF_ERROR(ReadContent(node.content));
    }
    RETURN_IF_ERROR(budget_.SpendMemory(memory + node.content.runs.size() * sizeof(Content::Run)));
    return entry;
  }

  Status ReadContent(Content& content) {
    for (uint64_t end = 0;;) {
      const void* data = nullptr;
      size_t size = 0;
      la_int64_t signed_offset = 0;
      const int result = archive_read_data_block(archive_.get(), &data, &size, &signed_offset);
      if (result == ARCHIVE_EOF) return spool_.Finish(content);
      if (result != ARCHIVE_OK) return Failure();
      if (size == 0) continue;
      if (position() + size > fed_bytes_) return CutShort();
      const auto offset = static_cast<uint64_t>(signed_offset);
      if (offset < end || offset > content.size || size > content.size - offset) {
        return InvalidImage("its map of holes is out of order, or passes its end");
      }
      RETURN_IF_ERROR(spool_.Append(content, offset, {static_cast<const char*>(data), size}));
      end = offset + size;
    }
  }

  // Reading on to the last byte is also what checks a compressed stream's sum.
  Status ReadEnd() {
    RETURN_IF_ERROR(feed_status_);
    const bool strict = end_ == TarEnd::kMarked;
    const auto last_header = static_cast<uint64_t>(archive_read_header_position(archive_.get()));
    if (strict && position() < last_header + kTarBlockBytes) return CutShort();
    const uint64_t unread = fed_bytes_ - std::min(fed_bytes_, position());
    piece_.remove_prefix(piece_.size() - std::min<uint64_t>(piece_.size(), unread));
    do {
      if (strict && !IsAllZeros(piece_)) {
        return InvalidImage(Cat("it goes on after the end marker at byte ", last_header,
                                ", so it is damaged or is several archives; make it again"));
      }
      RETURN_IF_ERROR(NextPiece());
    } while (!piece_.empty());
    return OkStatus();
  }

  Stream tar_;
  TarEnd end_;
  Spool& spool_;
  Budget& budget_;
  Progress& progress_;

  Status feed_status_;
  std::string_view piece_;  // The last that `tar_` gave.
  uint64_t fed_bytes_ = 0;  // Without the padding.
  bool padded_ = false;
  std::optional<uint64_t> header_start_;  // Set while headers are being read.
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

}  // namespace

StatusOr<std::deque<Entry>> ReadTar(Stream tar, TarEnd end, Spool& spool, Budget& budget,
                                    Progress& progress) {
  return TarReader(std::move(tar), end, spool, budget, progress).Read();
}

}  // namespace snapvm::snapshot
