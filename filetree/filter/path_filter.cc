#include "filetree/filter/path_filter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "base/text.h"
#include "base/units.h"
#include "filetree/entry.h"
#include "proto/errors.h"
#include "snapvm/v1/disk.pb.h"

namespace snapvm::filetree {
namespace {

constexpr size_t kMaxFilterBytes = 2 * kMiB;

std::vector<std::string_view> NamesOf(std::string_view relative) {
  std::vector<std::string_view> names;
  for (size_t begin = 0; begin <= relative.size(); begin += names.back().size() + 1) {
    names.push_back(relative.substr(begin, relative.find('/', begin) - begin));
  }
  return names;
}

bool IsPlainRelative(std::string_view path) {
  return path.size() <= kMaxPathBytes && path.find('\0') == std::string_view::npos &&
         std::ranges::none_of(NamesOf(path), [](std::string_view name) {
           return name.empty() || name == "." || name == "..";
         });
}

Status NotPlain(std::string_view what, std::string_view path, std::string_view example) {
  return Error(v1::INVALID_REQUEST,
               Cat("the filter's ", what, " ", Quoted(path), " must be a path such as ", example,
                   ", with no '.', '..' or spare slash"));
}

}  // namespace

Status PathFilter::Check(const v1::PathFilter& filter) {
  if (const size_t bytes = filter.ByteSizeLong(); bytes > kMaxFilterBytes) {
    return Error(v1::LIMIT_EXCEEDED,
                 Cat("the filter's rules and tracked paths have ", FormatSize(bytes),
                     ", more than the limit of ", FormatSize(kMaxFilterBytes)));
  }
  const std::string_view root = filter.root();
  if (root != "/" && (!root.starts_with('/') || !IsPlainRelative(root.substr(1)))) {
    return NotPlain("root", root, "/work");
  }
  for (const v1::PathFilter::IgnoreFile& file : filter.ignore_files()) {
    if (!file.directory().empty() && !IsPlainRelative(file.directory())) {
      return NotPlain("directory", file.directory(), "src/lib");
    }
  }
  for (const std::string& path : filter.tracked()) {
    if (!IsPlainRelative(path)) return NotPlain("tracked file", path, "src/main.c");
  }
  return OkStatus();
}

StatusOr<PathFilter> PathFilter::Parse(const v1::PathFilter& filter) {
  RETURN_IF_ERROR(Check(filter));
  PathFilter parsed;
  parsed.root_ = filter.root() == "/" ? "/" : filter.root() + "/";
  for (const v1::PathFilter::IgnoreFile& file : filter.ignore_files()) {
    parsed.files_by_directory_.emplace(file.directory(), parsed.files_.size());
    parsed.files_.emplace_back(file.content());
  }
  parsed.tracked_.insert(filter.tracked().begin(), filter.tracked().end());
  return parsed;
}

PathFilter::Verdict PathFilter::Judge(std::string_view path, bool is_directory,
                                      Verdict parent) const {
  if (parent == Verdict::kHidden) return parent;
  if (!path.starts_with(root_)) {
    const bool leads_there = is_directory && root_.starts_with(path) && root_[path.size()] == '/';
    return leads_there ? Verdict::kAboveRoot : Verdict::kHidden;
  }
  if (absl::EndsWithIgnoreCase(ToAbsl(path), "/.git")) return Verdict::kHidden;
  const std::string_view relative = path.substr(root_.size());
  if (parent != Verdict::kIgnored && !Ignores(relative, is_directory)) return Verdict::kPasses;
  if (!is_directory) return tracked_.contains(relative) ? Verdict::kPasses : Verdict::kHidden;
  const std::string inside = Cat(relative, "/");
  const auto first = tracked_.lower_bound(inside);
  return first != tracked_.end() && first->starts_with(inside) ? Verdict::kIgnored
                                                               : Verdict::kHidden;
}

PathFilter::Verdict PathFilter::Judge(std::string_view path, bool is_directory) const {
  Verdict verdict = Verdict::kAboveRoot;
  for (size_t end = 0; end + 1 < path.size();) {
    end = std::min(path.find('/', end + 1), path.size());
    verdict = Judge(path.substr(0, end), is_directory || end < path.size(), verdict);
  }
  return verdict;
}

bool PathFilter::Ignores(std::string_view relative, bool is_directory) const {
  const std::vector<std::string_view> names = NamesOf(relative);
  std::vector<std::pair<size_t, size_t>> applying;  // Each file's index, and its depth.
  for (size_t depth = 0; depth < names.size(); ++depth) {
    const size_t size = depth == 0 ? 0 : names[depth].data() - relative.data() - 1;
    const auto [begin, end] = files_by_directory_.equal_range(relative.substr(0, size));
    for (auto file = begin; file != end; ++file) applying.emplace_back(file->second, depth);
  }
  std::ranges::sort(applying, std::greater());
  for (const auto& [index, depth] : applying) {
    const auto ignores = files_[index].Ignores(std::span(names).subspan(depth), is_directory);
    if (ignores) return *ignores;
  }
  return false;
}

}  // namespace snapvm::filetree
