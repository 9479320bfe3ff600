#include "clients/cli/diff_stat.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "clients/cli/format.h"
#include "snapvm/disk.h"

namespace snapvm::cli {
namespace {

constexpr uint64_t kMaxBarColumns = 40;
constexpr size_t kMaxNameColumns = 60;

bool IsFile(const v1::DiskFile& file) {
  return file.has_info() && file.info().type() != v1::FileInfo::DIRECTORY;
}

}  // namespace

void DiffStat::Add(const v1::DiskChange& change) {
  const v1::FileInfo& before = change.before().info();
  const v1::FileInfo& after = change.after().info();
  const bool damaged = !change.before().problem().empty() || !change.after().problem().empty();
  if (!IsFile(change.before()) && !IsFile(change.after()) && !damaged) return;
  File& file = files_.emplace_back(File{.name = QuotePath(change.path())});
  for (const absl::string_view line : absl::StrSplit(change.hunks(), '\n')) {
    file.added += ToStd(line).starts_with('+') ? 1 : 0;
    file.removed += ToStd(line).starts_with('-') ? 1 : 0;
  }
  // A link's target is its one line.
  if (before.link_target() != after.link_target()) {
    file.added += after.link_target().empty() ? 0 : 1;
    file.removed += before.link_target().empty() ? 0 : 1;
  }
  if (damaged) {
    file.remark = "cannot be read in full";
  } else if (change.content() != v1::DiskChange::SAME && change.content() != v1::DiskChange::TEXT) {
    file.remark = Cat(change.content() == v1::DiskChange::BINARY ? "Bin " : "Large ",
                      before.size_bytes(), " -> ", after.size_bytes(), " bytes");
  }
}

std::string DiffStat::Render() const {
  if (files_.empty()) return "";
  size_t name_columns = 0;
  uint64_t most = 0;
  uint64_t added = 0;
  uint64_t removed = 0;
  for (const File& file : files_) {
    name_columns = std::max(name_columns, std::min(file.name.size(), kMaxNameColumns));
    most = std::max(most, file.added + file.removed);
    added += file.added;
    removed += file.removed;
  }
  const auto bar = [&](uint64_t lines, char sign) {
    const uint64_t scale = std::max(most, kMaxBarColumns);
    return std::string((lines * kMaxBarColumns + scale - 1) / scale, sign);
  };
  std::string text;
  for (const File& file : files_) {
    const std::string count = Cat(file.added + file.removed);
    const std::string bars = bar(file.added, '+') + bar(file.removed, '-');
    text += Cat(" ", file.name,
                std::string(name_columns - std::min(name_columns, file.name.size()), ' '), " | ");
    text += file.remark.empty() ? Cat(std::string(Cat(most).size() - count.size(), ' '), count,
                                      bars.empty() ? "" : " ", bars, "\n")
                                : file.remark + "\n";
  }
  return Cat(text, " ", Pluralize(files_.size(), "file"), " changed, ",
             Pluralize(added, "insertion"), "(+), ", Pluralize(removed, "deletion"), "(-)\n");
}

}  // namespace snapvm::cli
