#include "audit/walker.h"

#include <algorithm>

#include "audit/finding.h"
#include "audit/history.h"
#include "audit/parse.h"
#include "base/text.h"
#include "base/units.h"
#include "snapshot/node.h"
#include "snapvm/store/v1/network.pb.h"

namespace snapvm::audit {
namespace {

using snapshot::kFanOut;
using snapshot::PagesUnder;

// A tree can name one page over and over, so a few bytes could stand for any size.
constexpr uint64_t kMaxMachineBytes = kTiB;
constexpr uint64_t kMaxPayloadBytes = kGiB;
constexpr uint64_t kMaxKernelBytes = 512 * kMiB;  // With its modules.
constexpr uint64_t kMaxTableBytes = 128 * kMiB;
constexpr uint64_t kMaxBlobBytes = 16 * kMiB;
// For the same reason, what is read in order to be parsed is bounded by the pages that there are.
constexpr uint64_t kFreeLoadBytes = kGiB;
constexpr uint64_t kLoadBytesPerPage = 16 * kPageBytes;

// Over twice what a guest can have. A restore starts a thread for each that is running.
constexpr int kMaxTableCommands = 1024;

constexpr int kLevelBits = 8;

Status Malformed(std::string_view what) { return FindingError(v1::Finding::DAMAGED, what); }

uint64_t PagesOf(const records::Volume& volume) {
  return (volume.size_bytes() + kPageBytes - 1) / kPageBytes;
}

Hash RootOf(const records::Volume& volume) {
  return volume.root().size() == Hash::kBytes ? Hash::FromBytes(volume.root()) : Hash();
}

}  // namespace

Status CheckIsPage(const Hash& id, const StatusOr<std::string>& content) {
  RETURN_IF_ERROR(content.status());
  if (content->size() == kPageBytes) return OkStatus();
  return Malformed(Cat("a tree has the node ", Hex(id.bytes()), " in place of a page"));
}

Status Walker::Walk(const records::Entry& entry,
                    const std::function<StatusOr<bool>(const std::string&)>& present) {
  for (const records::Snapshot& snapshot : entry.snapshots()) {
    ASSIGN_OR_RETURN(const bool there, present(snapshot.info().id()));
    if (there) RETURN_IF_ERROR(WalkSnapshot(snapshot));
    // A fork or a rewind names again the snapshot that it goes on from.
    NoteLatest(snapshot);
  }
  for (const records::Command& command : entry.commands()) RETURN_IF_ERROR(WalkCommand(command));
  for (const auto& [step, command] : entry.step_commands()) RETURN_IF_ERROR(WalkCommand(command));
  for (const auto& [step, input] : entry.step_inputs()) {
    RETURN_IF_ERROR(WalkBlob(input.request(), kMaxBlobBytes));
    RETURN_IF_ERROR(WalkBlob(input.payload(), kMaxPayloadBytes));
  }
  for (const records::Exchange& exchange : entry.exchanges()) {
    RETURN_IF_ERROR(WalkBlob(exchange.head(), kMaxBlobBytes));
    RETURN_IF_ERROR(WalkBlob(exchange.body(), kMaxPayloadBytes));
    RETURN_IF_ERROR(WalkBlob(exchange.transcript(), kMaxPayloadBytes));
  }
  return OkStatus();
}

Status Walker::WalkImage(const records::Snapshot& snapshot) {
  in_image_ = true;
  Status status = WalkSnapshot(snapshot);
  in_image_ = false;
  return status;
}

void Walker::NoteLatest(const records::Snapshot& snapshot) {
  if (!objects_.find_previous || !seen_.Find(RootOf(snapshot.memory()))) return;
  latest_memory_ = RootOf(snapshot.memory());
  latest_disk_ = RootOf(snapshot.disk());
  latest_devices_ = RootOf(snapshot.devices().volume());
}

Status Walker::WalkSnapshot(const records::Snapshot& snapshot) {
  RETURN_IF_ERROR(WalkVolume(snapshot.memory(), kMaxMachineBytes, latest_memory_));
  RETURN_IF_ERROR(WalkVolume(snapshot.disk(), kMaxMachineBytes, latest_disk_));
  RETURN_IF_ERROR(snapshot.devices().has_volume()
                      ? WalkVolume(snapshot.devices().volume(), kMaxBlobBytes, latest_devices_)
                      : WalkBlob(snapshot.devices(), kMaxBlobBytes));

  ASSIGN_OR_RETURN(const bool new_names, IsNew("names", snapshot.names()));
  if (new_names) {
    records::GuestNetwork names;
    RETURN_IF_ERROR(Load(snapshot.names(), kMaxTableBytes, names));
  }
  ASSIGN_OR_RETURN(const bool new_system, IsNew("system", snapshot.system()));
  if (new_system) {
    records::System system;
    RETURN_IF_ERROR(Load(snapshot.system(), kMaxBlobBytes, system));
    const records::Kernel& kernel = system.kernel();
    RETURN_IF_ERROR(WalkBlob(kernel.image(), kMaxKernelBytes));
    uint64_t left = kMaxKernelBytes - kernel.image().volume().size_bytes();
    for (const records::Kernel::Module& module : kernel.modules()) {
      RETURN_IF_ERROR(WalkBlob(module.content(), left));
      left -= module.content().volume().size_bytes();
    }
  }
  ASSIGN_OR_RETURN(const bool new_table, IsNew("commands", snapshot.commands()));
  if (new_table) {
    records::CommandTable table;
    RETURN_IF_ERROR(Load(snapshot.commands(), kMaxTableBytes, table));
    if (table.commands_size() > kMaxTableCommands) {
      return Malformed(
          Cat("a snapshot has more than the limit of ", kMaxTableCommands, " commands"));
    }
    if (!HasSaneTimes(table)) return Malformed("a snapshot's commands have impossible times");
    for (const records::Command& command : table.commands()) RETURN_IF_ERROR(WalkCommand(command));
  }
  return OkStatus();
}

Status Walker::WalkCommand(const records::Command& command) {
  RETURN_IF_ERROR(WalkBlob(command.spec(), kMaxBlobBytes));
  for (const records::Command::Segment& segment : command.input()) {
    RETURN_IF_ERROR(WalkBlob(segment.content(), kMaxBlobBytes));
  }
  uint64_t end = 0;
  for (const records::Command::Segment& segment : command.output()) {
    if (segment.offset() < end || segment.offset() + segment.size_bytes() < segment.offset()) {
      return Malformed("a command's output is out of order");
    }
    end = segment.offset() + segment.size_bytes();
    RETURN_IF_ERROR(WalkOutput(segment));
  }
  return OkStatus();
}

// A reader would wait for ever for the rest of a segment that holds less than it says.
Status Walker::WalkOutput(const records::Command::Segment& segment) {
  ASSIGN_OR_RETURN(const bool is_new, IsNew("output", segment));
  if (!is_new) return OkStatus();
  records::OutputSegment content;
  RETURN_IF_ERROR(Load(segment.content(), kMaxBlobBytes, content));
  uint64_t size = 0;
  for (const v1::Output& piece : content.pieces()) {
    if (piece.offset() != segment.offset() + size) return Malformed("a command's output has a gap");
    size += piece.data().size();
  }
  return size == segment.size_bytes() ? OkStatus() : Malformed("a command's output is miscounted");
}

Status Walker::WalkBlob(const records::Blob& blob, uint64_t max_bytes) {
  if (blob.has_volume()) return WalkVolume(blob.volume(), max_bytes);
  if (blob.content().size() <= max_bytes) return OkStatus();
  return Malformed(Cat("it has a blob of ", FormatSize(blob.content().size()),
                       ", where the limit is ", FormatSize(max_bytes)));
}

Status Walker::WalkVolume(const records::Volume& volume, uint64_t max_bytes, const Hash& previous) {
  if (volume.size_bytes() > max_bytes) {
    return Malformed(Cat("it has a volume of ", FormatSize(volume.size_bytes()),
                         ", where the limit is ", FormatSize(max_bytes)));
  }
  if (!volume.root().empty() && volume.root().size() != Hash::kBytes) {
    return Malformed("a volume's root is malformed");
  }
  ASSIGN_OR_RETURN(const Shape shape,
                   WalkTree(RootOf(volume), snapshot::HeightFor(PagesOf(volume)), previous));
  if (shape.end_page > PagesOf(volume)) return Malformed("a volume has pages past its end");
  if (shape.data_pages != volume.data_pages()) return Malformed("a volume miscounts its pages");
  return OkStatus();
}

Hash Walker::IfReached(const Hash& id, int level) const {
  const std::optional<ObjectTable::Value> seen = seen_.Find(id);
  return seen && static_cast<int>(seen->first % (1 << kLevelBits)) == level ? id : Hash();
}

StatusOr<Walker::Shape> Walker::WalkTree(const Hash& id, int level, Hash previous) {
  if (id.zero()) return Shape();
  if (const std::optional<ObjectTable::Value> seen = seen_.Find(id)) {
    if (static_cast<int>(seen->first % (1 << kLevelBits)) != level) {
      return Malformed(Cat("a tree has the object ", Hex(id.bytes()), " at the wrong level"));
    }
    return Shape{seen->first >> kLevelBits, seen->second};
  }
  previous = IfReached(previous, level);
  Shape shape{1, 1};
  if (level > 0) {
    ASSIGN_OR_RETURN(const std::string content, objects_.get(id));
    const StatusOr<snapshot::Node> node = snapshot::DecodeNode(content);
    snapshot::Node before;
    if (!previous.zero()) {
      ASSIGN_OR_RETURN(const std::string former, objects_.get(previous));
      ASSIGN_OR_RETURN(before, snapshot::DecodeNode(former));
    }
    shape = {};
    if (node.ok() && snapshot::EncodeNode(*node) == content) {
      for (size_t i = 0; i < kFanOut; ++i) {
        ASSIGN_OR_RETURN(const Shape child, WalkTree((*node)[i], level - 1, before[i]));
        shape.data_pages += child.data_pages;
        if (child.end_page > 0) shape.end_page = i * PagesUnder(level - 1) + child.end_page;
      }
    }
    if (shape.data_pages == 0) return Malformed(Cat("the node ", Hex(id.bytes()), " is malformed"));
  }
  RETURN_IF_ERROR(objects_.reach({id, level == 0, in_image_, previous}));
  ++(level == 0 ? pages_ : nodes_);
  RETURN_IF_ERROR(seen_.Insert(id, {shape.data_pages << kLevelBits | level, shape.end_page}));
  return shape;
}

StatusOr<bool> Walker::IsNew(std::string_view role, const google::protobuf::Message& message) {
  // The hash of 32 bytes, which no page or node is, so that it is no object's id.
  const Hash id = Hash::Of(Hash::Of(Cat(role, "/", Canonical(message))).bytes());
  if (seen_.Find(id)) return false;
  RETURN_IF_ERROR(seen_.Insert(id, {.first = (1 << kLevelBits) - 1}));
  return true;
}

Status Walker::Load(const records::Blob& blob, uint64_t max_bytes,
                    google::protobuf::Message& message) {
  RETURN_IF_ERROR(WalkBlob(blob, max_bytes));
  std::string content = blob.content();
  if (blob.has_volume()) {
    const records::Volume& volume = blob.volume();
    loaded_bytes_ += volume.size_bytes();
    if (loaded_bytes_ > kFreeLoadBytes + pages_ * kLoadBytesPerPage) {
      return Malformed("its output unpacks to far more than its pages hold");
    }
    content.resize(volume.size_bytes());
    RETURN_IF_ERROR(ReadTree(RootOf(volume), snapshot::HeightFor(PagesOf(volume)), 0, content));
  }
  if (ParseBounded(content, message)) return OkStatus();
  return Malformed(Cat("it has a malformed ", message.GetDescriptor()->name()));
}

// For a tree that has been walked.
Status Walker::ReadTree(const Hash& id, int level, uint64_t first_page, std::string& content) {
  if (id.zero()) return OkStatus();
  ASSIGN_OR_RETURN(const std::string object, objects_.get(id));
  if (level == 0) {
    const size_t offset = first_page * kPageBytes;
    object.copy(&content[offset], std::min(kPageBytes, content.size() - offset));
    return OkStatus();
  }
  ASSIGN_OR_RETURN(const snapshot::Node node, snapshot::DecodeNode(object));
  for (size_t i = 0; i < kFanOut; ++i) {
    RETURN_IF_ERROR(ReadTree(node[i], level - 1, first_page + i * PagesUnder(level - 1), content));
  }
  return OkStatus();
}

}  // namespace snapvm::audit
