#include "tests/unit/import/archives.h"

#include <archive.h>
#include <archive_entry.h>
#include <openssl/evp.h>

#include <cstdio>
#include <memory>
#include <numeric>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace snapvm::snapshot {
namespace {

constexpr size_t kBlock = 512;

void AddRecord(std::string& tar, const Member& member) {
  const bool is_link = member.type == '1' || member.type == '2';
  std::string header(kBlock, '\0');
  const auto put_number = [&](size_t offset, int digits, size_t value) {
    (void)std::snprintf(&header[offset], digits + 1, "%0*zo", digits, value);
  };
  member.path.copy(&header[0], 100);
  put_number(100, 7, member.mode);
  put_number(108, 7, 0);
  put_number(116, 7, 0);
  put_number(124, 11, is_link ? 0 : member.data.size());
  put_number(136, 11, 1'000'000'000);
  header.replace(148, 8, 8, ' ');
  header[156] = member.type;
  if (is_link) member.data.copy(&header[157], 100);
  header.replace(257, 5, "ustar").replace(263, 2, "00");
  put_number(329, 7, member.major);
  put_number(337, 7, member.minor);
  put_number(148, 6, std::accumulate(header.begin(), header.end(), 0, [](int sum, char byte) {
               return sum + static_cast<unsigned char>(byte);
             }));
  tar += header;
  if (!is_link) tar += member.data;
  tar.resize((tar.size() + kBlock - 1) / kBlock * kBlock);
}

std::string PaxRecords(const std::map<std::string, std::string>& values) {
  std::string records;
  for (const auto& [key, value] : values) {
    const std::string rest = Cat(" ", key, "=", value, "\n");
    size_t size = rest.size();
    while (size != rest.size() + Cat(size).size()) ++size;
    records += Cat(size, rest);
  }
  return records;
}

std::string Index(const std::vector<std::string>& descriptors) {
  return Cat(R"({"schemaVersion":2,"manifests":[)", absl::StrJoin(descriptors, ","), "]}");
}

}  // namespace

std::string Tar(const Members& members) {
  std::string tar;
  for (const Member& member : members) {
    std::map<std::string, std::string> pax = member.pax;
    if (member.path.size() > 100) pax["path"] = member.path;
    if (member.type == '2' && member.data.size() > 100) pax["linkpath"] = member.data;
    if (!pax.empty()) AddRecord(tar, {"pax", PaxRecords(pax), 'x'});
    AddRecord(tar, member);
  }
  return tar.append(2 * kBlock, '\0');
}

std::string Compress(const std::string& format, const std::string& bytes) {
  std::string packed(bytes.size() + bytes.size() / 8 + 4096, '\0');
  size_t used = 0;
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_filetype(entry.get(), AE_IFREG);
  archive_write_set_format_raw(writer.get());
  SNAPVM_CHECK(archive_write_add_filter_by_name(writer.get(), format.c_str()) == ARCHIVE_OK);
  archive_write_open_memory(writer.get(), packed.data(), packed.size(), &used);
  archive_write_header(writer.get(), entry.get());
  archive_write_data(writer.get(), bytes.data(), bytes.size());
  SNAPVM_CHECK(archive_write_close(writer.get()) == ARCHIVE_OK);
  packed.resize(used);
  return packed;
}

std::string Digest(const std::string& bytes, const std::string& algorithm) {
  unsigned char sum[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  SNAPVM_CHECK(EVP_Digest(bytes.data(), bytes.size(), sum, &size,
                          EVP_get_digestbyname(algorithm.c_str()), nullptr) == 1);
  return Cat(algorithm, ":", Hex({reinterpret_cast<char*>(sum), size}));
}

std::string Config(const std::vector<std::string>& layers, const std::string& settings,
                   const std::string& architecture) {
  const auto add_id = [](std::string* out, const std::string& tar) {
    *out += Cat("\"", Digest(tar), "\"");
  };
  return Cat(R"({"os":"linux","architecture":")", architecture, R"(","config":{)", settings,
             R"(},"rootfs":{"type":"layers","diff_ids":[)", absl::StrJoin(layers, ",", add_id),
             "]}}");
}

std::string Layout::AddBlob(const std::string& bytes, const std::string& extra) {
  const std::string digest = Digest(bytes, algorithm);
  blobs_.push_back({Cat("blobs/", algorithm, "/", digest.substr(algorithm.size() + 1)), bytes});
  return Cat(R"({"digest":")", digest, R"(","size":)", bytes.size(), extra.empty() ? "" : ",",
             extra, "}");
}

std::string Layout::AddManifest(const std::string& config,
                                const std::vector<std::string>& layer_blobs,
                                const std::string& extra) {
  const auto add_layer = [&](std::string* out, const std::string& blob) { *out += AddBlob(blob); };
  const std::string layers = absl::StrJoin(layer_blobs, ",", add_layer);
  return AddBlob(Cat(R"({"config":)", AddBlob(config), R"(,"layers":[)", layers, "]}"), extra);
}

std::string Layout::AddImage(const std::string& which, const std::string& extra) {
  const std::string layer = Tar({{"which", which}});
  return AddManifest(Config({layer}), {layer}, extra);
}

std::string Layout::AddIndex(const std::vector<std::string>& descriptors,
                             const std::string& extra) {
  return AddBlob(Index(descriptors), extra);
}

Members Layout::Files(const std::vector<std::string>& descriptors) const {
  Members files = blobs_;
  files.push_back({"oci-layout", R"({"imageLayoutVersion":"1.0.0"})"});
  files.push_back({"index.json", Index(descriptors)});
  return files;
}

std::string OciArchive(const std::vector<std::string>& layers, const std::string& settings) {
  Layout layout;
  return Tar(layout.Files({layout.AddManifest(Config(layers, settings), layers)}));
}

}  // namespace snapvm::snapshot
