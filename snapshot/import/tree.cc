#include "snapshot/import/tree.h"

#include <algorithm>

#include "base/text.h"

namespace snapvm::snapshot {
namespace {

constexpr std::string_view kWhiteoutPrefix = ".wh.";
constexpr std::string_view kOpaqueWhiteout = ".wh..wh..opq";

// As in Linux.
constexpr int kMaxLinksInPath = 40;
// More than the longest path has, and a bound on what links can make one entry cost.
constexpr int kMaxPartsInPath = 4096;

std::string_view ParentOf(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view NameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

Node* ChildOf(const Node& directory, std::string_view name) {
  const auto found = directory.children.find(name);
  return found == directory.children.end() ? nullptr : found->second;
}

// Takes the first part off the last of `paths`, and drops that path once it is used up.
std::string_view TakePart(std::vector<std::string_view>& paths) {
  const size_t slash = paths.back().find('/');
  const std::string_view part = paths.back().substr(0, slash);
  if (slash == std::string_view::npos) {
    paths.pop_back();
  } else {
    paths.back().remove_prefix(slash + 1);
  }
  return part;
}

}  // namespace

StatusOr<Node*> Tree::Resolve(std::string_view path, Walk walk) {
  std::vector<Node*> trail = {&nodes_.front()};
  std::vector<std::string_view> pending = {path};
  for (int parts = 0, links = 0; !pending.empty(); ++parts) {
    if (links > kMaxLinksInPath || parts > kMaxPartsInPath) {
      return InvalidImage("its path goes through a loop of symbolic links, or too many of them");
    }
    const std::string_view name = TakePart(pending);
    if (name.empty() || name == ".") continue;
    if (name == "..") {
      if (trail.size() > 1) trail.pop_back();
      continue;
    }
    Node* node = ChildOf(*trail.back(), name);
    if (node != nullptr && node->is_symlink()) {
      if (walk.dead_links != nullptr && walk.dead_links->contains(node)) return nullptr;
      ++links;
      if (node->symlink_target.starts_with('/')) trail.resize(1);
      pending.emplace_back(node->symlink_target);
      continue;
    }
    if (walk.create != nullptr && (node == nullptr || !node->is_directory())) {
      // A layer need not list the directory with which it replaces an earlier layer's file.
      if (node != nullptr && node->layer == layer_) {
        return InvalidImage(Cat(Quoted(name), " in its path is not a directory"));
      }
      if (name.size() > kMaxNameBytes) {
        return InvalidImage(Cat("a name in its path is over ", kMaxNameBytes, " bytes long"));
      }
      RETURN_IF_ERROR(budget_.SpendEntry());
      RETURN_IF_ERROR(budget_.SpendMemory(name.size()));
      node = trail.back()->children[std::string(name)] = Adopt({.attributes = *walk.create});
    }
    if (node == nullptr) return nullptr;
    trail.push_back(node);
  }
  return trail.back();
}

const Node* Tree::Find(std::string_view path) { return Resolve(path, {}).value_or(nullptr); }

Node* Tree::FindEntry(std::string_view path) {
  const Node* parent = Find(ParentOf(path));
  return parent == nullptr ? nullptr : ChildOf(*parent, NameOf(path));
}

Node* Tree::Adopt(Node node) {
  node.layer = layer_;
  return &nodes_.emplace_back(std::move(node));
}

Status Tree::MakeDirectory(std::string_view path, uint32_t mode) {
  if (const Node* node = Find(path); node != nullptr && !node->is_directory()) {
    return InvalidImage("it is not a directory");
  }
  const Attributes attributes{.mode = S_IFDIR | mode, .modified = root().attributes.modified};
  return Resolve(path, {.create = &attributes}).status();
}

Status Tree::Add(Entry& entry) {
  const bool is_hard_link = !entry.hard_link_target.empty();
  const bool is_directory = !is_hard_link && entry.node.is_directory();
  if (entry.path.empty()) {
    if (!is_directory) return InvalidImage("the root must be a directory");
    nodes_.front().attributes = std::move(entry.node.attributes);
    return OkStatus();
  }

  const Attributes implied{.modified = entry.node.attributes.modified};
  ASSIGN_OR_RETURN(Node* const parent, Resolve(ParentOf(entry.path), {.create = &implied}));
  Node* node = ChildOf(*parent, NameOf(entry.path));
  if (is_hard_link) {
    node = FindEntry(entry.hard_link_target);
    if (node == nullptr) node = earlier_targets_[entry.hard_link_target];
    if (node == nullptr || node->is_directory()) {
      return InvalidImage(Cat("it is a hard link to ", Quoted(entry.hard_link_target), ", which ",
                              node == nullptr ? "is not in the image" : "is a directory"));
    }
  } else if (is_directory && node != nullptr && node->is_directory()) {
    node->attributes = std::move(entry.node.attributes);
  } else {
    node = Adopt(std::move(entry.node));
  }
  parent->children[std::string(NameOf(entry.path))] = node;
  return OkStatus();
}

Status Tree::Extract(std::deque<Entry> entries) {
  ++layer_;
  for (; !entries.empty(); entries.pop_front()) {
    RETURN_IF_ERROR(progress_.Poll());
    Entry& entry = entries.front();
    if (Status added = Add(entry); !added.ok()) return Annotate(added, Quoted(entry.path));
  }
  earlier_targets_.clear();
  return OkStatus();
}

// Whiteouts act on earlier layers alone, wherever they stand in their own. So all are looked up,
// and then all applied, before any of the layer's files is added.
Status Tree::ApplyWhiteouts(const std::vector<std::string>& whiteouts,
                            const std::deque<Entry>& others) {
  // A layer that turns a link into a directory marks the directory opaque. That must not empty the
  // directory that the link led to.
  std::set<const Node*> replaced_links;
  for (const Entry& entry : others) {
    RETURN_IF_ERROR(progress_.Poll());
    const Node* old = FindEntry(entry.path);
    if (old != nullptr && old->is_symlink()) replaced_links.insert(old);
    if (!entry.hard_link_target.empty()) {
      earlier_targets_[entry.hard_link_target] = FindEntry(entry.hard_link_target);
    }
  }

  std::vector<std::pair<Node*, std::string_view>> removals;
  for (const std::string& path : whiteouts) {
    RETURN_IF_ERROR(progress_.Poll());
    const std::string_view hidden = NameOf(path).substr(kWhiteoutPrefix.size());
    if (hidden.empty() || hidden == "." || hidden == "..") {
      return InvalidImage(Cat(Quoted(path), " is a whiteout that names no file"));
    }
    Node* parent = Resolve(ParentOf(path), {.dead_links = &replaced_links}).value_or(nullptr);
    if (parent != nullptr) removals.emplace_back(parent, NameOf(path));
  }
  for (const auto& [parent, name] : removals) {
    if (name == kOpaqueWhiteout) {
      parent->children.clear();
    } else {
      parent->children.erase(std::string(name.substr(kWhiteoutPrefix.size())));
    }
  }
  return OkStatus();
}

Status Tree::ApplyLayer(std::deque<Entry> entries) {
  std::vector<std::string> whiteouts;
  std::erase_if(entries, [&](const Entry& entry) {
    if (NameOf(entry.path).starts_with(kWhiteoutPrefix)) whiteouts.push_back(entry.path);
    return entry.path.starts_with(kWhiteoutPrefix) || entry.path.find("/.wh.") != std::string::npos;
  });
  if (!whiteouts.empty()) RETURN_IF_ERROR(ApplyWhiteouts(whiteouts, entries));
  return Extract(std::move(entries));
}

}  // namespace snapvm::snapshot
