#include "audit/bundle_objects.h"

#include "audit/finding.h"
#include "audit/ordered_jobs.h"
#include "audit/walker.h"
#include "base/text.h"
#include "storage/delta.h"

namespace snapvm::audit {
namespace {

constexpr uint64_t kBlockCacheBytes = 32 * kMiB;
constexpr uint64_t kVersionCacheBytes = 32 * kMiB;
constexpr uint64_t kObjectsPerCheckJob = 2048;

StatusOr<Block> BlockIn(const Frame& frame) {
  std::optional<Block> block;
  if (frame.type == FrameType::kBlock) block = ParseBlock(frame.payload);
  if (frame.type == FrameType::kObject) block = ParseLoneObject(frame.payload);
  if (!block) return DamagedAt(frame.offset, "a list of pages there is malformed");
  return *std::move(block);
}

Status WrongHashAt(uint64_t offset) {
  return DamagedAt(offset, "a page there does not match its hash");
}

Status ChangedAt(uint64_t offset) { return DamagedAt(offset, "it changed while it was read"); }

}  // namespace

Status DamagedAt(uint64_t offset, std::string_view how) {
  return FindingError(v1::Finding::DAMAGED,
                      Cat("the bundle is damaged at byte ", offset, ": ", how));
}

BundleObjects::BundleObjects(int fd, uint64_t size_bytes, const IndexFiles& files)
    : fd_(fd),
      size_bytes_(size_bytes),
      index_(files),
      previous_(files),
      blocks_(kBlockCacheBytes),
      versions_(kVersionCacheBytes) {}

Status BundleObjects::Add(const Frame& frame) {
  ASSIGN_OR_RETURN(const Block block, BlockIn(frame));
  for (uint64_t slot = 0; slot < block.entries.size(); ++slot) {
    const BlockEntry& entry = block.entries[slot];
    if (Has(entry.id)) return DamagedAt(frame.offset, "a page comes twice");
    bool page = entry.size_bytes == kPageBytes;
    uint64_t chain_length = 0;
    if (entry.delta) {
      const StatusOr<Place> base = Locate(entry.previous);
      if (!base.ok()) return DamagedAt(frame.offset, "a delta there has no base before it");
      page = base->page;
      chain_length = base->chain_length + 1;
      if (chain_length > kMaxDeltaChain) {
        return DamagedAt(frame.offset, Cat("a chain has more than ", kMaxDeltaChain, " deltas"));
      }
    }
    RETURN_IF_ERROR(
        index_.Insert(entry.id, {frame.offset, slot << 32 | chain_length << 16 | (page ? 1 : 0)}));
  }
  if (job_offsets_.empty() || objects_in_job_ >= kObjectsPerCheckJob) {
    job_offsets_.push_back(frame.offset);
    objects_in_job_ = 0;
  }
  objects_in_job_ += block.entries.size();
  end_offset_ = frame.end();
  return OkStatus();
}

StatusOr<BundleObjects::Place> BundleObjects::Locate(const Hash& id) const {
  const std::optional<ObjectTable::Value> found = index_.Find(id);
  if (!found) {
    return FindingError(v1::Finding::DAMAGED, Cat("the bundle lacks its page ", Hex(id.bytes())));
  }
  return Place{found->first, static_cast<uint32_t>(found->second >> 32),
               static_cast<uint16_t>(found->second >> 16), (found->second & 1) != 0};
}

Status BundleObjects::NotePrevious(const Hash& id, const Hash& previous) {
  ASSIGN_OR_RETURN(const Place place, Locate(previous));
  return previous_.Insert(id, {.first = place.offset});
}

Status BundleObjects::CheckHasPage(const Hash& id) const {
  ASSIGN_OR_RETURN(const Place place, Locate(id));
  return place.page ? OkStatus() : CheckIsPage(id, Get(id));
}

StatusOr<std::string> BundleObjects::Get(const Hash& id) const {
  ASSIGN_OR_RETURN(const Place place, Locate(id));
  ASSIGN_OR_RETURN(std::string content, Read(id, place));
  if (Hash::Of(content) != id) return WrongHashAt(place.offset);
  return content;
}

StatusOr<BundleObjects::Unpacked> BundleObjects::Unpack(const Frame& frame) {
  ASSIGN_OR_RETURN(Block block, BlockIn(frame));
  std::optional<std::string> body = block.UnpackBody();
  if (!body) return DamagedAt(frame.offset, "the pages there do not unpack to their size");
  return Unpacked{std::move(block.entries), *std::move(body)};
}

StatusOr<std::shared_ptr<const BundleObjects::Unpacked>> BundleObjects::Load(
    uint64_t offset) const {
  if (std::shared_ptr<const Unpacked> cached = blocks_.Find(offset)) return cached;
  FrameReader frames(fd_, size_bytes_, offset, /*read_ahead=*/kKiB);
  ASSIGN_OR_RETURN(const Frame frame, frames.Next());
  ASSIGN_OR_RETURN(Unpacked unpacked, Unpack(frame));
  auto block = std::make_shared<const Unpacked>(std::move(unpacked));
  blocks_.Insert(offset, block, block->body.size() + block->entries.size() * sizeof(BlockEntry));
  return block;
}

StatusOr<std::string> BundleObjects::Read(const Hash& id, const Place& place) const {
  if (const std::shared_ptr<const std::string> cached = versions_.Find(id)) return *cached;
  ASSIGN_OR_RETURN(const std::shared_ptr<const Unpacked> block, Load(place.offset));
  if (place.slot >= block->entries.size() || block->entries[place.slot].id != id) {
    return ChangedAt(place.offset);
  }
  return ContentOf(*block, place);
}

StatusOr<std::string> BundleObjects::ContentOf(const Unpacked& block, const Place& place) const {
  const BlockEntry& entry = block.entries[place.slot];
  const auto bytes = std::string_view(block.body).substr(entry.offset, entry.size_bytes);
  if (!entry.delta) return std::string(bytes);
  ASSIGN_OR_RETURN(const Place base_place, Locate(entry.previous));
  if (base_place.chain_length >= place.chain_length) return ChangedAt(place.offset);
  ASSIGN_OR_RETURN(std::string base, Read(entry.previous, base_place));
  std::optional<std::string> content = storage::ApplyDelta(std::move(base), bytes);
  if (!content) return DamagedAt(place.offset, "a delta there is malformed");
  versions_.Insert(entry.id, std::make_shared<const std::string>(*content), content->size());
  return *std::move(content);
}

Status BundleObjects::Visit(uint64_t begin, uint64_t end,
                            const std::function<Status(uint64_t, storage::Object)>& visit) const {
  FrameReader frames(fd_, size_bytes_, begin);
  while (frames.offset() < end) {
    ASSIGN_OR_RETURN(const Frame frame, frames.Next());
    if (frame.type == FrameType::kSnapshot) continue;
    ASSIGN_OR_RETURN(const Unpacked block, Unpack(frame));
    for (uint32_t slot = 0; slot < block.entries.size(); ++slot) {
      const BlockEntry& entry = block.entries[slot];
      std::string_view content =
          std::string_view(block.body).substr(entry.offset, entry.size_bytes);
      std::string applied;
      if (entry.delta) {
        ASSIGN_OR_RETURN(const Place place, Locate(entry.id));
        if (place.slot != slot) return ChangedAt(frame.offset);
        ASSIGN_OR_RETURN(applied, ContentOf(block, place));
        content = applied;
      }
      RETURN_IF_ERROR(visit(frame.offset, {entry.id, content, entry.previous}));
    }
  }
  return OkStatus();
}

Status BundleObjects::CheckAll(const OffsetProgress& progress) const {
  const auto check = [](uint64_t offset, const storage::Object& object) {
    return Hash::Of(object.content) == object.id ? OkStatus() : WrongHashAt(offset);
  };
  OrderedJobs<Status> jobs{std::identity()};
  for (size_t i = 0; i < job_offsets_.size(); ++i) {
    const uint64_t begin = job_offsets_[i];
    const uint64_t end = i + 1 < job_offsets_.size() ? job_offsets_[i + 1] : end_offset_;
    RETURN_IF_ERROR(progress(begin));
    RETURN_IF_ERROR(jobs.Add([=, this] { return Visit(begin, end, check); }));
  }
  return jobs.TakeAll();
}

Status BundleObjects::ForEach(const Visitor& visit, const OffsetProgress& progress) const {
  if (job_offsets_.empty()) return OkStatus();
  return Visit(job_offsets_[0], end_offset_,
               [&](uint64_t offset, storage::Object object) -> Status {
                 if (const std::optional<ObjectTable::Value> noted = previous_.Find(object.id)) {
                   FrameReader frames(fd_, size_bytes_, noted->first, /*read_ahead=*/kKiB);
                   ASSIGN_OR_RETURN(const Frame frame, frames.Next());
                   ASSIGN_OR_RETURN(const Block block, BlockIn(frame));
                   object.previous = block.entries[0].id;
                 }
                 RETURN_IF_ERROR(visit(object));
                 return progress(offset);
               });
}

}  // namespace snapvm::audit
