// Finds every object that an entry refers to, in trees that may be hostile.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "audit/entry.h"
#include "audit/object_table.h"

namespace snapvm::audit {

// Reaches each object once, however many volumes share it, and fails with a finding unless every
// volume and blob is one that a daemon can read safely.
class Walker {
 public:
  struct Reached {
    Hash id;
    bool page = false;
    bool in_image = false;  // It was reached by WalkImage.
    // With `find_previous`: what had its place in the snapshot before, if that has been reached.
    Hash previous;
  };
  struct Objects {
    // An object's content, checked against its id.
    std::function<StatusOr<std::string>(const Hash&)> get;
    // Is told of each object when it is first reached. A node has been read by then; for a page, it
    // fails unless there is such a page.
    std::function<Status(const Reached&)> reach;
    // It costs a second `get` for each node.
    bool find_previous = false;
  };

  Walker(Objects objects, IndexFiles files)
      : objects_(std::move(objects)), seen_(std::move(files)) {}

  // The entry's commands and inputs, and those of its snapshots that are `present`.
  Status Walk(const records::Entry& entry,
              const std::function<StatusOr<bool>(const std::string&)>& present);

  // The snapshot whose pages a bundle leaves out. Call it before Walk, so that the pages that later
  // snapshots share with it count as its own.
  Status WalkImage(const records::Snapshot& snapshot);

  uint64_t pages() const { return pages_; }
  uint64_t nodes() const { return nodes_; }

 private:
  struct Shape {
    uint64_t data_pages = 0;
    uint64_t end_page = 0;  // One past the last that is not zeros.
  };

  Status WalkSnapshot(const records::Snapshot& snapshot);
  Status WalkCommand(const records::Command& command);
  Status WalkOutput(const records::Command::Segment& segment);
  Status WalkBlob(const records::Blob& blob, uint64_t max_bytes);
  Status WalkVolume(const records::Volume& volume, uint64_t max_bytes, const Hash& previous = {});
  StatusOr<Shape> WalkTree(const Hash& id, int level, Hash previous);
  // Zero unless it has been reached at that level.
  Hash IfReached(const Hash& id, int level) const;
  // Makes the snapshot's volumes those that the next are compared with, if they have been walked.
  void NoteLatest(const records::Snapshot& snapshot);

  // Whether `message` is met for the first time.
  StatusOr<bool> IsNew(std::string_view role, const google::protobuf::Message& message);
  // Walks a blob, and parses it.
  Status Load(const records::Blob& blob, uint64_t max_bytes, google::protobuf::Message& message);
  Status ReadTree(const Hash& id, int level, uint64_t first_page, std::string& content);

  Objects objects_;
  ObjectTable seen_;
  bool in_image_ = false;
  Hash latest_memory_;
  Hash latest_disk_;
  Hash latest_devices_;
  uint64_t pages_ = 0;
  uint64_t nodes_ = 0;
  uint64_t loaded_bytes_ = 0;
};

// For Objects::reach: fails unless `content` is a page's.
Status CheckIsPage(const Hash& id, const StatusOr<std::string>& content);

}  // namespace snapvm::audit
