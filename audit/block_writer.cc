#include "audit/block_writer.h"

#include <algorithm>
#include <optional>

#include "audit/block.h"
#include "audit/verifier.h"
#include "audit/walker.h"
#include "storage/delta.h"

namespace snapvm::audit {
namespace {

constexpr size_t kObjectsPerPackJob = 512;
constexpr size_t kPagesPerRead = 32;

// To try a delta, its base must be read. So after a few in a row were of no use, as when a guest
// reuses memory, only some are tried.
constexpr size_t kMissesBeforeSampling = 4;
constexpr size_t kSampleInterval = 8;

}  // namespace

BlockWriter::BlockWriter(const ObjectReader& objects, IndexFiles files, FrameWriter& frames)
    : objects_(objects), chain_lengths_(std::move(files)), jobs_([&frames](Blocks blocks) {
        RETURN_IF_ERROR(blocks.status());
        for (const std::string& each : *blocks) {
          RETURN_IF_ERROR(frames.Write(FrameType::kBlock, each));
        }
        return OkStatus();
      }) {}

Status BlockWriter::Add(const Object& object) {
  const std::optional<ObjectTable::Value> base = chain_lengths_.Find(object.previous);
  const bool may_be_delta = base && base->first < kMaxDeltaChain;
  RETURN_IF_ERROR(chain_lengths_.Insert(object.id, {.first = may_be_delta ? base->first + 1 : 0}));
  std::vector<Planned>& waiting = waiting_[object.page ? 1 : 0];
  waiting.push_back({object, may_be_delta});
  return waiting.size() < kObjectsPerPackJob ? OkStatus() : StartJob(waiting);
}

Status BlockWriter::Finish() {
  for (std::vector<Planned>& waiting : waiting_) {
    if (!waiting.empty()) RETURN_IF_ERROR(StartJob(waiting));
  }
  return jobs_.TakeAll();
}

Status BlockWriter::StartJob(std::vector<Planned>& objects) {
  return jobs_.Add([this, objects = std::exchange(objects, {})] { return Pack(objects); });
}

BlockWriter::Blocks BlockWriter::Pack(std::span<const Planned> objects) const {
  std::vector<std::string> blocks;
  BlockBuilder builder;
  size_t misses = 0;
  const auto add = [&](const Planned& object, std::string_view content) {
    std::optional<std::string> delta;
    if (object.may_be_delta && (misses < kMissesBeforeSampling || misses % kSampleInterval == 0)) {
      // If the base cannot be read, its own job says so.
      delta = storage::MakeDelta(objects_.get(object.previous).value_or(""), content,
                                 std::min(storage::MaxUsefulDeltaBytes(content), content.size()));
    }
    if (object.may_be_delta) misses = delta ? 0 : misses + 1;
    const std::string_view bytes = delta ? *delta : content;
    if (!builder.HasRoomFor(bytes)) blocks.push_back(builder.Finish());
    // The importer's store may manage a delta where the bundle could not have one.
    builder.Add(object.id, bytes, delta || !object.may_be_delta ? object.previous : Hash(),
                delta.has_value());
  };

  std::string pages(kPagesPerRead * kPageBytes, '\0');
  while (!objects.empty()) {
    const std::span<const Planned> some = objects.first(std::min(kPagesPerRead, objects.size()));
    objects = objects.subspan(some.size());
    std::vector<Hash> ids;
    for (const Planned& object : some) ids.push_back(object.id);
    const bool read_together =
        some[0].page && objects_.get_pages(ids, {pages.data(), ids.size() * kPageBytes}).ok();
    for (size_t i = 0; i < some.size(); ++i) {
      if (read_together) {
        add(some[i], std::string_view(pages).substr(i * kPageBytes, kPageBytes));
      } else {
        ASSIGN_OR_RETURN(const std::string content, Read(some[i]));
        add(some[i], content);
      }
    }
  }
  blocks.push_back(builder.Finish());
  return blocks;
}

StatusOr<std::string> BlockWriter::Read(const Object& object) const {
  StatusOr<std::string> content = objects_.get(object.id);
  const Status status = object.page ? CheckIsPage(object.id, content) : content.status();
  if (status.ok()) return content;
  return LocateFinding(status, std::string(object.record_id), "", object.sequence);
}

}  // namespace snapvm::audit
