#include "clients/cli/worktree/tree.h"

#include <openssl/evp.h>
#include <sys/stat.h>

#include <charconv>

#include "base/text.h"

namespace snapvm::cli::worktree {

const Entry& Lookup(const std::string& path, const Tree& tree, const Tree& beneath) {
  static const Entry none;
  if (const auto found = tree.find(path); found != tree.end()) return found->second;
  const auto found = beneath.find(path);
  return found != beneath.end() ? found->second : none;
}

uint32_t ModeOfFile(uint32_t permissions) {
  return (permissions & S_IXUSR) != 0 ? Entry::kProgram : Entry::kFile;
}

Words ParentsOf(const std::string& path) {
  Words parents;
  for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    parents.push_back(path.substr(0, end));
  }
  return parents;
}

std::string_view LeafOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

BlobHasher::BlobHasher(const std::string& format, uint64_t size_bytes)
    : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  SNAPVM_CHECK(context_ != nullptr);
  SNAPVM_CHECK(EVP_DigestInit_ex(context_.get(), format == "sha1" ? EVP_sha1() : EVP_sha256(),
                                 nullptr) == 1);
  Add(Cat("blob ", size_bytes) + '\0');
}

void BlobHasher::Add(std::string_view piece) {
  SNAPVM_CHECK(EVP_DigestUpdate(context_.get(), piece.data(), piece.size()) == 1);
}

std::string BlobHasher::Finish() {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned int size = 0;
  SNAPVM_CHECK(EVP_DigestFinal_ex(context_.get(), digest, &size) == 1);
  return Hex({reinterpret_cast<const char*>(digest), size});
}

std::string BlobId(const std::string& format, std::string_view content) {
  BlobHasher hasher(format, content.size());
  hasher.Add(content);
  return hasher.Finish();
}

void FieldWriter::Add(std::string_view field) { bytes_ += Cat(field.size(), ":", field); }

void FieldWriter::AddNumber(int64_t number) { Add(Cat(number)); }

void FieldWriter::AddTree(const Tree& tree) {
  AddNumber(tree.size());
  for (const auto& [path, entry] : tree) {
    Add(path);
    AddNumber(entry.mode);
    Add(entry.id);
  }
}

std::string FieldReader::Next() {
  size_t size = 0;
  const char* end = rest_.data() + rest_.size();
  const auto [colon, error] = std::from_chars(rest_.data(), end, size);
  ok_ = ok_ && error == std::errc() && size < static_cast<size_t>(end - colon) && *colon == ':';
  if (!ok_) return "";
  rest_ = {colon + 1 + size, end};
  return {colon + 1, size};
}

int64_t FieldReader::NextNumber() {
  const std::string field = Next();
  int64_t number = 0;
  ok_ = ok_ && std::from_chars(field.data(), field.data() + field.size(), number).ec == std::errc();
  return number;
}

Tree FieldReader::NextTree() {
  Tree tree;
  for (int64_t left = NextNumber(); ok_ && left > 0; --left) {
    std::string path = Next();
    const auto mode = static_cast<uint32_t>(NextNumber());
    tree.emplace_hint(tree.end(), std::move(path), Entry{mode, Next()});
  }
  return tree;
}

}  // namespace snapvm::cli::worktree
