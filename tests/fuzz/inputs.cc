#include "tests/fuzz/inputs.h"

#include <fcntl.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"

namespace snapvm::fuzz {
namespace {

constexpr char kPartMarker[] = "<|>";

}  // namespace

std::vector<std::string> Parts(std::string_view input) {
  return absl::StrSplit(ToAbsl(input), kPartMarker);
}

std::string Join(const std::vector<std::string>& parts) {
  return absl::StrJoin(parts, kPartMarker);
}

std::vector<std::string> Pieces(std::string_view bytes) {
  std::minstd_rand random(std::hash<std::string_view>()(bytes));
  const size_t longest = 1 + random() % 16 + bytes.size() / 64;
  std::vector<std::string> pieces;
  while (!bytes.empty()) {
    bytes.remove_prefix(pieces.emplace_back(bytes.substr(0, 1 + random() % longest)).size());
  }
  return pieces;
}

std::string BigEndian(uint64_t number, size_t width) {
  std::string bytes;
  while (width-- > 0) bytes += static_cast<char>(number >> (8 * width));
  return bytes;
}

uint64_t NumberAt(std::string_view bytes, size_t offset, size_t width) {
  SNAPVM_CHECK(offset + width <= bytes.size());
  uint64_t number = 0;
  for (const char byte : bytes.substr(offset, width)) {
    number = number << 8 | static_cast<uint8_t>(byte);
  }
  return number;
}

std::string Counted(size_t width, std::string_view content) {
  return BigEndian(content.size(), width).append(content);
}

bool IsPrintable(std::string_view text) { return Printable(text, SIZE_MAX) == text; }

Deadline Patience() { return After(std::chrono::seconds(20)); }

void Must(const Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.ToString().c_str());
  std::abort();
}

const std::string& ScratchDirectory() {
  struct Directory {
    Directory() { SNAPVM_CHECK(mkdtemp(path.data()) != nullptr); }
    ~Directory() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
    std::string path = std::filesystem::temp_directory_path() / "snapvm-fuzz-XXXXXX";
  };
  static const Directory directory;
  return directory.path;
}

void WriteFile(const std::string& path, std::string_view content) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  Must(WriteAll(OpenFile(path, O_WRONLY | O_CREAT | O_TRUNC).value().get(), content));
}

}  // namespace snapvm::fuzz
