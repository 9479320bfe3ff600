// A tree of files that a guest sends to be written on the host. Each part is a TreeChunk.

#include <sys/stat.h>

#include <filesystem>

#include "base/fd.h"
#include "filetree/filetree.h"
#include "tests/fuzz/inputs.h"

namespace snapvm::fuzz::tree_target {
namespace {

namespace fs = std::filesystem;

// So that even a writer with a fault stays in the scratch directory: no path is absolute, and all
// together cannot climb further than the destination lies deep.
constexpr int kMaxClimbs = 3;

bool IsContained(const std::vector<v1::TreeChunk>& chunks) {
  int climbs = 0;
  for (const v1::TreeChunk& chunk : chunks) {
    for (const v1::TreeChunk::Item& item : chunk.items()) {
      for (const std::string& path : {item.entry().name(), item.entry().link_target()}) {
        if (path.starts_with('/')) return false;
        for (size_t at = 0; (at = path.find("..", at)) != std::string::npos; at += 2) ++climbs;
      }
    }
  }
  return climbs <= kMaxClimbs;
}

// Appends each file's name, mode and links, and the time of its last change of any kind.
void Survey(const fs::path& path, const fs::path& except, std::string& survey) {
  if (path == except) return;
  struct stat info {};
  SNAPVM_CHECK(lstat(path.c_str(), &info) == 0);
  survey += Cat(path.string(), " ", info.st_mode, "\n");
  if (!S_ISDIR(info.st_mode)) {
    survey += Cat(info.st_size, " ", info.st_nlink, " ", info.st_ctim.tv_nsec, "\n");
    return;
  }
  for (const fs::path& child : fs::directory_iterator(path)) Survey(child, except, survey);
}

void CheckAndRemove(const fs::path& path) {
  const fs::file_status status = fs::symlink_status(path);
  if (!fs::exists(status)) return;
  SNAPVM_CHECK(fs::is_directory(status) ||
               (status.permissions() & (fs::perms::set_uid | fs::perms::set_gid)) ==
                   fs::perms::none);
  if (fs::is_directory(status)) {
    fs::permissions(path, fs::perms::owner_all);
    for (const fs::path& child : fs::directory_iterator(path)) CheckAndRemove(child);
  }
  fs::remove(path);
}

bool Run(std::string_view input) {
  std::vector<v1::TreeChunk> chunks;
  for (const std::string& part : Parts(input)) {
    if (!chunks.emplace_back().ParseFromString(part)) return false;
  }
  if (!IsContained(chunks)) return false;
  const std::string destination = ScratchDirectory() + "/1/2/3/in";
  if (!fs::exists(ScratchDirectory() + "/1"))
    WriteFile(ScratchDirectory() + "/1/2/3/out/file", "mine");
  std::string before;
  Survey(ScratchDirectory(), destination, before);

  auto writer = filetree::Writer::Create(destination, {});
  Status status;
  for (const v1::TreeChunk& chunk : chunks) status.Update(writer->Add(chunk));
  status.Update(writer->Finish());
  writer.reset();
  SNAPVM_CHECK(IsPrintable(ToStd(status.message())));

  std::string after;
  Survey(ScratchDirectory(), destination, after);
  SNAPVM_CHECK(after == before);
  CheckAndRemove(destination);
  return status.ok();
}

std::string Item(v1::FileInfo::Type type, const char* name, const std::string& text = "") {
  v1::TreeChunk chunk;
  v1::FileInfo& entry = *chunk.add_items()->mutable_entry();
  entry.set_type(type);
  entry.set_name(name);
  entry.set_mode(04755);
  entry.mutable_modify_time()->set_seconds(1);
  if (type == v1::FileInfo::REGULAR) {
    entry.set_size_bytes(text.size());
    chunk.add_items()->set_data(text);
  } else {
    entry.set_link_target(text);
  }
  return chunk.SerializeAsString();
}

Inputs Seeds() {
  using Info = v1::FileInfo;
  return {Item(Info::REGULAR, "", "alone"),
          Join({Item(Info::DIRECTORY, ""), Item(Info::SYMLINK, "l", "../out"),
                Item(Info::SYMLINK, "f", "../out/file"), Item(Info::DIRECTORY, "d"),
                Item(Info::REGULAR, "d/file", "text"), Item(Info::HARD_LINK, "h", "d/file"),
                Item(Info::FIFO, "d/p"), Item(Info::DEVICE, "d/n")})};
}

const bool kRegistered = Register({"tree", Run, Seeds, 1024});

}  // namespace
}  // namespace snapvm::fuzz::tree_target
