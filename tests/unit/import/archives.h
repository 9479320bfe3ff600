// Makes archives byte by byte, so that a test can also make ones that no tool would.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace snapvm::snapshot {

struct Member {
  std::string path;
  std::string data;  // Content, or a link's target.
  char type = '0';
  uint32_t mode = 0644;
  std::map<std::string, std::string> pax;  // Such as "uid" or "SCHILY.xattr.user.a".
  uint32_t major = 0;
  uint32_t minor = 0;
};

inline Member Directory(std::string path) { return {std::move(path), "", '5', 0755}; }
inline Member Symlink(std::string path, std::string to) {
  return {std::move(path), std::move(to), '2', 0777};
}
inline Member HardLink(std::string path, std::string to) {
  return {std::move(path), std::move(to), '1'};
}

using Members = std::vector<Member>;

std::string Tar(const Members& members);

// `format` is "gzip", "zstd", "xz" or "bzip2".
std::string Compress(const std::string& format, const std::string& bytes);

std::string Digest(const std::string& bytes, const std::string& algorithm = "sha256");

// An image's configuration. `settings` is the inside of its "config" object.
std::string Config(const std::vector<std::string>& layers, const std::string& settings = "",
                   const std::string& architecture = "amd64");

// An OCI layout. Descriptors are JSON text, and `extra` is more members for one.
class Layout {
 public:
  std::string AddBlob(const std::string& bytes, const std::string& extra = "");
  std::string AddManifest(const std::string& config, const std::vector<std::string>& layer_blobs,
                          const std::string& extra = "");
  // Of one layer, with the file "which" in it.
  std::string AddImage(const std::string& which, const std::string& extra = "");
  std::string AddIndex(const std::vector<std::string>& descriptors, const std::string& extra = "");

  Members Files(const std::vector<std::string>& descriptors) const;

  std::string algorithm = "sha256";

 private:
  Members blobs_;
};

// The archive of a layout that holds one image of these layers, which are tars.
std::string OciArchive(const std::vector<std::string>& layers, const std::string& settings = "");

}  // namespace snapvm::snapshot
