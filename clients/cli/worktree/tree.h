// Files as git knows them: a mode and the hash of the content.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/status.h"
#include "clients/cli/worktree/git.h"

struct evp_md_ctx_st;

namespace snapvm::cli::worktree {

struct Entry {
  static constexpr uint32_t kFile = 0100644;
  static constexpr uint32_t kProgram = 0100755;
  static constexpr uint32_t kLink = 0120000;
  static constexpr uint32_t kSubmodule = 0160000;

  // 0: there is no file.
  uint32_t mode = 0;
  // Hexadecimal.
  std::string id;

  bool exists() const { return mode != 0; }
  bool operator==(const Entry&) const = default;
};

// By path from the root. A tree that lies over another has an Entry that does not exist for each
// file that it removes.
using Tree = std::map<std::string, Entry>;

// The entry in `tree`, else the one in `beneath`, else one that does not exist.
const Entry& Lookup(const std::string& path, const Tree& tree, const Tree& beneath = {});

// kFile or kProgram.
uint32_t ModeOfFile(uint32_t permissions);

// "a/b/c" gives "a" and "a/b".
Words ParentsOf(const std::string& path);
std::string_view LeafOf(std::string_view path);

using Sink = std::function<Status(std::string_view piece)>;

// Computes the id that git gives a file's bytes. `format` is "sha1" or "sha256".
class BlobHasher {
 public:
  BlobHasher(const std::string& format, uint64_t size_bytes);
  void Add(std::string_view piece);
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};
std::string BlobId(const std::string& format, std::string_view content);

// The form of stored records: a list of strings, each after its length.
class FieldWriter {
 public:
  void Add(std::string_view field);
  void AddNumber(int64_t number);
  void AddTree(const Tree& tree);
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Past a fault, every field is empty.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}
  std::string Next();
  int64_t NextNumber();
  Tree NextTree();
  bool ok() const { return ok_; }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace snapvm::cli::worktree
