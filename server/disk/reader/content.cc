#include "server/disk/reader/content.h"

#include <git2.h>

#include <algorithm>

#include "server/disk/frames.h"

namespace snapvm::reader {
namespace {

constexpr uint64_t BlocksFor(uint64_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes; }

struct Output {
  std::string text;
  size_t max_bytes = 0;

  // Anything but 0 stops libgit2.
  int Append(std::string_view bytes) { return text.append(bytes).size() > max_bytes ? 1 : 0; }
};

int AddHunk(const git_diff_delta* /*delta*/, const git_diff_hunk* hunk, void* output) {
  return static_cast<Output*>(output)->Append({hunk->header, hunk->header_len});
}

int AddLine(const git_diff_delta* /*delta*/, const git_diff_hunk* /*hunk*/,
            const git_diff_line* line, void* payload) {
  auto& output = *static_cast<Output*>(payload);
  // The other origins are remarks on a missing newline, which come complete.
  if (line->origin == GIT_DIFF_LINE_CONTEXT || line->origin == GIT_DIFF_LINE_ADDITION ||
      line->origin == GIT_DIFF_LINE_DELETION) {
    output.text += line->origin;
  }
  return output.Append({line->content, line->content_len});
}

}  // namespace

Content::Run Content::RunAt(uint64_t position) const {
  const auto run = std::ranges::upper_bound(runs, position, {}, &Run::end);
  if (run == runs.end()) return {position, 0, UINT64_MAX - position};
  if (run->position > position) return {position, 0, run->position - position};
  return {position, run->block + (position - run->position), run->end() - position};
}

StatusOr<std::string> Content::Read(uint64_t offset, uint64_t size) const {
  if (offset >= size_bytes) return std::string();
  size = std::min(size, size_bytes - offset);
  if (in_inode) return in_inode->substr(offset, size);
  std::string bytes;
  const uint64_t end = BlocksFor(offset + size);
  for (uint64_t position = offset / kBlockBytes; position < end;) {
    const Run run = RunAt(position);
    const uint64_t count = std::min(run.count, end - position);
    if (run.block == 0) {
      bytes.append(count * kBlockBytes, '\0');
    } else {
      ASSIGN_OR_RETURN(const std::string part, blocks->Read(run.block, count));
      bytes += part;
    }
    position += count;
  }
  return bytes.substr(offset % kBlockBytes, size);
}

StatusOr<bool> SameBytes(const Content& first, const Content& second, const BlockSet& changed) {
  if (first.size_bytes != second.size_bytes) return false;
  const bool mapped = !first.in_inode && !second.in_inode;
  for (uint64_t position = 0; position < BlocksFor(first.size_bytes);) {
    const Content::Run ours = first.RunAt(position);
    const Content::Run theirs = second.RunAt(position);
    uint64_t count = std::min(ours.count, theirs.count);
    if (mapped && ours.block == theirs.block) {
      const uint64_t same = ours.block == 0 ? count : changed.Next(ours.block) - ours.block;
      position += std::min(same, count);
      if (same > 0) continue;
    }
    count = std::min<uint64_t>(count, kMaxFetchPages);
    const uint64_t offset = position * kBlockBytes;
    ASSIGN_OR_RETURN(const std::string before, first.Read(offset, count * kBlockBytes));
    ASSIGN_OR_RETURN(const std::string after, second.Read(offset, count * kBlockBytes));
    if (before != after) return false;
    position += count;
  }
  return true;
}

Status StartLineDiffs() {
  return git_libgit2_init() > 0 ? OkStatus() : absl::InternalError("libgit2 did not start");
}

StatusOr<std::optional<std::string>> Hunks(const std::string& first, const std::string& second,
                                           size_t max_bytes) {
  git_diff_options options{};
  git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
  options.flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC;
  Output output{.max_bytes = max_bytes};
  const int result =
      git_diff_buffers(first.data(), first.size(), nullptr, second.data(), second.size(), nullptr,
                       &options, nullptr, nullptr, AddHunk, AddLine, &output);
  if (output.text.size() > max_bytes) return std::nullopt;
  if (result != 0 || output.text.empty()) return Damaged("its lines could not be compared");
  return std::move(output.text);
}

}  // namespace snapvm::reader
