// An image's files, merged in memory. No name from an archive ever reaches the host's file system.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <ctime>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "snapshot/import/meter.h"
#include "snapshot/import/spool.h"

namespace snapvm::snapshot {

inline constexpr size_t kMaxNameBytes = 255;
inline constexpr size_t kMaxPathBytes = 4095;

using Xattrs = std::vector<std::pair<std::string, std::string>>;

struct Attributes {
  struct OtherTimes {
    timespec accessed;
    timespec changed;
    timespec created;
  };

  uint32_t mode = S_IFDIR | 0755;  // With the type.
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t flags = 0;  // Those of chattr.
  timespec modified{};
  std::optional<OtherTimes> other_times;  // By default, the same as `modified`.
  Xattrs xattrs;
};

// A file of any type. Hard links are names that share a node.
struct Node {
  bool is_directory() const { return S_ISDIR(attributes.mode); }
  bool is_symlink() const { return S_ISLNK(attributes.mode); }
  bool is_regular() const { return S_ISREG(attributes.mode); }

  Attributes attributes;
  Content content;                                     // Of a regular file.
  std::string symlink_target;                          // Of a symbolic link.
  uint32_t device_major = 0;                           // Of a device.
  uint32_t device_minor = 0;                           //
  std::map<std::string, Node*, std::less<>> children;  // Of a directory. The tree owns them.
  int layer = 0;                                       // The one that brought it.
};

// One member of a tar archive. Paths are from the root, without "." or "..", nor a slash at either
// end. The root's is empty.
struct Entry {
  std::string path;
  std::string hard_link_target;  // If this is set, `node` means nothing.
  Node node;
};

// After a failure, a tree is good only for destruction.
class Tree {
 public:
  // Directories that no entry names are charged to `budget`.
  Tree(Budget& budget, Progress& progress) : budget_(budget), progress_(progress) {}
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;

  // Adds the entries in order, as tar would inside a chroot.
  Status Extract(std::deque<Entry> entries);

  // The same, but by the OCI rules: names that begin with ".wh." remove files of earlier layers.
  Status ApplyLayer(std::deque<Entry> entries);

  // As `mkdir -p`, with `mode` for the directories that it makes.
  Status MakeDirectory(std::string_view path, uint32_t mode);

  // Follows symbolic links, inside the tree. Null if nothing is there.
  const Node* Find(std::string_view path);

  const Node& root() const { return nodes_.front(); }

 private:
  struct Walk {
    // If set, what the missing directories are made with.
    const Attributes* create = nullptr;
    // If set, links that lead nowhere.
    const std::set<const Node*>* dead_links = nullptr;
  };

  // Null if nothing is there.
  StatusOr<Node*> Resolve(std::string_view path, Walk walk);
  // Does not follow a link that is the path's last part.
  Node* FindEntry(std::string_view path);
  Node* Adopt(Node node);
  Status ApplyWhiteouts(const std::vector<std::string>& whiteouts, const std::deque<Entry>& others);
  Status Add(Entry& entry);

  Budget& budget_;
  Progress& progress_;
  // Flat, so that neither depth nor hard links matter to destruction. The first is the root.
  std::deque<Node> nodes_ = std::deque<Node>(1);
  int layer_ = 0;
  // Hard links' targets as they were before this layer's whiteouts.
  std::map<std::string, Node*> earlier_targets_;
};

}  // namespace snapvm::snapshot
