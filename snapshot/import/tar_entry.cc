#include "snapshot/import/tar_entry.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <tuple>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/units.h"

namespace snapvm::snapshot {
namespace {

constexpr int64_t kMaxId = 0xffff'fffe;
constexpr uint64_t kMaxFileBytes = 16 * kTiB - kBlockBytes;
constexpr char kAccessAcl[] = "system.posix_acl_access";
constexpr char kDefaultAcl[] = "system.posix_acl_default";

// ext4 keeps a file's attributes in one block, with a header and a terminator.
constexpr size_t kMaxXattrBytes = kBlockBytes - 36;
constexpr size_t kXattrHeaderBytes = 16;

std::string_view OrEmpty(const char* text) { return text != nullptr ? text : ""; }

StatusOr<std::string> CleanPath(std::string_view path) {
  std::vector<absl::string_view> parts;
  for (const absl::string_view part : absl::StrSplit(ToAbsl(path), '/', absl::SkipEmpty())) {
    if (part == "..") {
      if (parts.empty()) return InvalidImage("the path leads out of the image");
      parts.pop_back();
    } else if (part.size() > kMaxNameBytes) {
      return InvalidImage(Cat("a name in the path is over ", kMaxNameBytes, " bytes long"));
    } else if (part != ".") {
      parts.push_back(part);
    }
  }
  std::string clean = absl::StrJoin(parts, "/");
  if (clean.size() > kMaxPathBytes) {
    return InvalidImage(Cat("the path is over ", kMaxPathBytes, " bytes long"));
  }
  return clean;
}

std::optional<uint16_t> AclTag(int tag) {
  switch (tag) {
    case ARCHIVE_ENTRY_ACL_USER_OBJ:
      return ACL_USER_OBJ;
    case ARCHIVE_ENTRY_ACL_USER:
      return ACL_USER;
    case ARCHIVE_ENTRY_ACL_GROUP_OBJ:
      return ACL_GROUP_OBJ;
    case ARCHIVE_ENTRY_ACL_GROUP:
      return ACL_GROUP;
    case ARCHIVE_ENTRY_ACL_MASK:
      return ACL_MASK;
    case ARCHIVE_ENTRY_ACL_OTHER:
      return ACL_OTHER;
    default:
      return std::nullopt;
  }
}

// An ACL that the archive holds as text, in the kernel's order. A rule that has a name and no
// number is left out, as the name was one of the machine that made the archive.
std::vector<posix_acl_xattr_entry> AclOf(archive_entry* header, int wanted_type) {
  std::vector<posix_acl_xattr_entry> rules;
  if (archive_entry_acl_reset(header, wanted_type) == 0) return rules;
  int type = 0;
  int permissions = 0;
  int tag = 0;
  int id = 0;
  const char* name = nullptr;
  while (archive_entry_acl_next(header, wanted_type, &type, &permissions, &tag, &id, &name) ==
         ARCHIVE_OK) {
    const std::optional<uint16_t> kind = AclTag(tag);
    const bool named = tag == ARCHIVE_ENTRY_ACL_USER || tag == ARCHIVE_ENTRY_ACL_GROUP;
    if (!kind || (named && id < 0)) continue;
    rules.push_back({*kind, static_cast<uint16_t>(permissions & 7),
                     static_cast<uint32_t>(named ? id : ACL_UNDEFINED_ID)});
  }
  std::sort(rules.begin(), rules.end(), [](const auto& a, const auto& b) {
    return std::tie(a.e_tag, a.e_id) < std::tie(b.e_tag, b.e_id);
  });
  return rules;
}

std::string EncodeAcl(const std::vector<posix_acl_xattr_entry>& rules) {
  const posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
  return std::string(reinterpret_cast<const char*>(&header), sizeof header)
      .append(reinterpret_cast<const char*>(rules.data()), rules.size() * sizeof rules[0]);
}

// libext2fs converts an ACL without checking it.
bool IsAcl(std::string_view bytes) {
  const std::string header = EncodeAcl({});
  if (!bytes.starts_with(header) || bytes == header) return false;
  bytes.remove_prefix(header.size());
  for (posix_acl_xattr_entry rule{}; bytes.size() >= sizeof rule;) {
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&rule), sizeof rule));
    if (!std::has_single_bit(rule.e_tag) || rule.e_tag > ACL_OTHER) return false;
  }
  return bytes.empty();
}

// Other systems' attributes, such as macOS's, have no place in Linux.
bool IsLinuxXattr(std::string_view name) {
  for (const std::string_view space : {"user.", "trusted.", "security."}) {
    if (name.starts_with(space)) return name.size() > space.size();
  }
  return name == kAccessAcl || name == kDefaultAcl;
}

Status ReadXattrs(archive_entry* header, Attributes& attributes) {
  // One attribute may come in two spellings.
  std::map<std::string, std::string> xattrs;
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(header);
  while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK) {
    if (IsLinuxXattr(OrEmpty(name))) xattrs[name].assign(static_cast<const char*>(value), size);
  }
  if (const auto rules = AclOf(header, ARCHIVE_ENTRY_ACL_TYPE_ACCESS); !rules.empty()) {
    xattrs.emplace(kAccessAcl, EncodeAcl(rules));
    // With an ACL, the mode's group bits are its mask. libarchive puts the group's rule there.
    for (const posix_acl_xattr_entry& rule : rules) {
      if (rule.e_tag == ACL_MASK) attributes.mode = (attributes.mode & ~S_IRWXG) | rule.e_perm << 3;
    }
  }
  if (const auto rules = AclOf(header, ARCHIVE_ENTRY_ACL_TYPE_DEFAULT); !rules.empty()) {
    xattrs.emplace(kDefaultAcl, EncodeAcl(rules));
  }

  const auto padded = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
  size_t total = 0;
  for (const auto& [key, bytes] : xattrs) {
    if (key.size() > kMaxNameBytes) return InvalidImage(Cat(Quoted(key), " is too long a name"));
    if (key.starts_with("system.") && !IsAcl(bytes)) return InvalidImage("its ACL is malformed");
    total += kXattrHeaderBytes + padded(key.size()) + padded(bytes.size());
  }
  if (total > kMaxXattrBytes) {
    return ImageTooLarge(Cat("its extended attributes take ", total, " bytes, and the limit is ",
                             kMaxXattrBytes, "; remove some"));
  }
  attributes.xattrs.assign(xattrs.begin(), xattrs.end());
  return OkStatus();
}

StatusOr<Attributes> AttributesOf(archive_entry* header) {
  const int64_t uid = archive_entry_uid(header);
  const int64_t gid = archive_entry_gid(header);
  if (std::min(uid, gid) < 0 || std::max(uid, gid) > kMaxId) {
    return InvalidImage(Cat("its owner ", uid, ":", gid, " is outside 0 to ", kMaxId));
  }
  Attributes attributes{
      .mode = archive_entry_mode(header) & (S_IFMT | ALLPERMS),
      .uid = static_cast<uint32_t>(uid),
      .gid = static_cast<uint32_t>(gid),
      .modified = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)}};
  RETURN_IF_ERROR(ReadXattrs(header, attributes));
  return attributes;
}

Status ReadPartsOfType(archive_entry* header, Node& node) {
  switch (node.attributes.mode & S_IFMT) {
    case S_IFREG:
      node.content.size = archive_entry_size(header);
      if (node.content.size <= kMaxFileBytes) return OkStatus();
      return ImageTooLarge("it is larger than ext4's limit of 16 TiB");
    case S_IFLNK:
      node.attributes.mode |= ACCESSPERMS;
      node.symlink_target = OrEmpty(archive_entry_symlink(header));
      if (!node.symlink_target.empty() && node.symlink_target.size() <= kMaxPathBytes) {
        return OkStatus();
      }
      return InvalidImage(Cat("a symbolic link's target must be 1 to ", kMaxPathBytes, " bytes"));
    case S_IFCHR:
    case S_IFBLK:
      if (archive_entry_rdevmajor(header) >= 1 << 12 ||
          archive_entry_rdevminor(header) >= 1 << 20) {
        return InvalidImage("its device number is too large for Linux");
      }
      node.device_major = archive_entry_rdevmajor(header);
      node.device_minor = archive_entry_rdevminor(header);
      return OkStatus();
    case S_IFDIR:
    case S_IFIFO:
      return OkStatus();
    default:
      return InvalidImage("it is of an unknown type");
  }
}

}  // namespace

std::string_view PathOf(archive_entry* header) { return OrEmpty(archive_entry_pathname(header)); }

StatusOr<Entry> ToEntry(archive_entry* header) {
  Entry entry;
  ASSIGN_OR_RETURN(entry.path, CleanPath(PathOf(header)));
  ASSIGN_OR_RETURN(entry.node.attributes, AttributesOf(header));
  const char* target = archive_entry_hardlink(header);
  if (target == nullptr) {
    RETURN_IF_ERROR(ReadPartsOfType(header, entry.node));
    return entry;
  }
  entry.hard_link_target = CleanPath(target).value_or("");
  if (entry.hard_link_target.empty()) {
    return InvalidImage(
        Cat("it is a hard link to ", Quoted(target), ", which is not in the image"));
  }
  return entry;
}

}  // namespace snapvm::snapshot
