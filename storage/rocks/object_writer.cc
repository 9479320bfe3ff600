#include "storage/rocks/object_writer.h"

#include <algorithm>
#include <array>
#include <vector>

#include "storage/compression.h"

namespace snapvm::storage {
namespace {

constexpr size_t kRecentPuts = 32;

// To read one page, its whole run is decompressed. Longer runs hardly compress better.
constexpr size_t kMaxRunBytes = 16 * kPageBytes;

}  // namespace

// Sorts the new objects of one Put into runs. Whole pages are kept apart from deltas, so that
// following a chain decompresses little, and both from nodes, so that walking a tree does.
class ObjectWriter::Packer {
 public:
  struct Member {
    const Object* object = nullptr;
    DeltaBases::Chooser::Choice choice;
    IndexEntry entry;  // It has a place once it is written.
  };
  struct Packed {
    EncodedRun run;
    std::vector<Member> members;
  };

  void Add(Member member) {
    const std::optional<Delta>& delta = member.choice.delta;
    const bool page = member.entry.page = member.object->content.size() == kPageBytes;
    if (page && !delta) member.entry.checksum = IndexEntry::ChecksumOf(member.object->content);
    Open& open = open_[page ? (delta ? 0 : 1) : 2];
    const std::string_view bytes = delta ? delta->bytes : member.object->content;
    if (open.members.size() == kMaxRunSlots ||
        open.run.size_bytes() + bytes.size() > kMaxRunBytes) {
      Close(open);
    }
    open.run.Append(bytes, delta ? delta->base : Place());
    open.members.push_back(std::move(member));
  }

  void Finish() {
    for (Open& open : open_) Close(open);
  }

  std::vector<Packed>& packed() { return packed_; }

 private:
  struct Open {
    Run run;
    std::vector<Member> members;
  };

  void Close(Open& open) {
    if (open.members.empty()) return;
    packed_.push_back({open.run.Encode(), std::exchange(open.members, {})});
    open.run = Run(open.run.header().pages);
  }

  std::array<Open, 3> open_ = {{{Run(true)}, {Run(true)}, {Run(false)}}};
  std::vector<Packed> packed_;
};

StatusOr<PutSizes> ObjectWriter::Put(std::span<const Object> objects, Sizing sizing) {
  if (const MutexLock lock(marks_mutex_); marks_ != nullptr) {
    for (const Object& object : objects) marks_->Add(object.id);
  }
  const uint64_t puts_before = puts_;
  IdSet ids(objects.size());
  std::vector<const Object*> distinct;
  for (const Object& object : objects) {
    if (!object.id.zero() && ids.insert(object.id).second) distinct.push_back(&object);
  }
  const std::vector<std::optional<std::string>> stored = objects_.FindReadable(distinct);

  DeltaBases::Chooser chooser(bases_);
  Packer packer;
  PutSizes sizes;
  for (size_t i = 0; i < distinct.size(); ++i) {
    const Object& object = *distinct[i];
    uint64_t alone_bytes = 0;
    if (sizing == Sizing::kAlsoAlone) {
      alone_bytes = IndexEntry::Decode(stored[i].value_or("")).value_or(IndexEntry()).alone_bytes;
      if (alone_bytes == 0) alone_bytes = EncodeObject(object.content).size();
      sizes.alone_bytes += ObjectId::kBytes + alone_bytes;
    }
    if (!stored[i]) packer.Add({&object, chooser.Choose(object), {.alone_bytes = alone_bytes}});
  }
  packer.Finish();
  if (packer.packed().empty()) return sizes;
  ASSIGN_OR_RETURN(sizes.added_bytes, Write(packer, puts_before, std::move(ids)));

  for (const Packer::Packed& packed : packer.packed()) {
    for (const auto& [object, choice, entry] : packed.members) {
      const Place place = entry.place;
      if (!place || !choice.compared) continue;
      bases_.Remember(
          *object, {std::string(object->content), place, choice.delta ? choice.delta->root : place,
                    choice.delta ? choice.delta->chain_length : 0});
    }
  }
  return sizes;
}

// Returns the bytes that it added.
StatusOr<uint64_t> ObjectWriter::Write(Packer& packer, uint64_t puts_before, IdSet ids) {
  const MutexLock lock(put_mutex_);
  IdSet added;
  for (const Packer::Packed& packed : packer.packed()) {
    for (const Packer::Member& member : packed.members) {
      if (AddedSince(puts_before, member.object->id)) added.insert(member.object->id);
    }
  }
  uint64_t added_bytes = 0;
  RETURN_IF_ERROR(totals_.Write(DiskSpace::Use::kObjects, [&](ObjectBatch& batch) -> Status {
    for (auto& [run, members] : packer.packed()) {
      uint64_t number = 0;
      for (uint32_t slot = 0; slot < members.size(); ++slot) {
        Packer::Member& member = members[slot];
        if (added.contains(member.object->id)) continue;
        if (number == 0) number = batch.NewRunNumber();
        member.entry.place = {number, slot};
        const std::string entry = member.entry.Encode();
        RETURN_IF_ERROR(
            FromRocks(batch.changes().Put(database_.objects(), member.object->id.bytes(), entry)));
        batch.Count(run.header.pages, 1, static_cast<int64_t>(entry.size()));
        added_bytes += ObjectId::kBytes + entry.size();
      }
      if (number == 0) continue;
      ASSIGN_OR_RETURN(const uint64_t run_bytes, runs_.Put(batch, number, run));
      added_bytes += run_bytes;
    }
    return OkStatus();
  }));
  recent_puts_.push_back(std::move(ids));
  if (recent_puts_.size() > kRecentPuts) recent_puts_.pop_front();
  ++puts_;
  return added_bytes;
}

// Whether another thread has added an object that was missing after so many puts.
bool ObjectWriter::AddedSince(uint64_t puts, const ObjectId& id) const {
  const uint64_t count = puts_ - puts;
  if (count > recent_puts_.size()) return objects_.Has(id);
  return std::any_of(recent_puts_.end() - static_cast<ptrdiff_t>(count), recent_puts_.end(),
                     [&](const IdSet& ids) { return ids.contains(id); });
}

Guard ObjectWriter::MarkWrites(Marks& marks) {
  MutexLock lock(marks_mutex_);
  SNAPVM_CHECK(marks_ == nullptr);
  marks_ = &marks;
  lock.unlock();
  return {this, [this](const void*) {
            const MutexLock done(marks_mutex_);
            marks_ = nullptr;
          }};
}

Status ObjectWriter::DeleteUnmarked(std::span<const Location> locations, const Marks& marks,
                                    bool dry_run, Garbage& garbage) {
  struct Doomed {
    ObjectId id;
    bool page = false;
    uint64_t value_bytes = 0;
    uint64_t slot_bytes = 0;
  };
  std::vector<Doomed> doomed;
  for (const Location& location : locations) {
    ASSIGN_OR_RETURN(const ObjectId id, IdOf(location));
    if (marks.Has(id)) continue;
    const std::optional<IndexEntry> entry = IndexEntry::Decode(location.value);
    std::vector<StoredPart> parts;
    if (entry) runs_.Locate(entry->place, parts).IgnoreError();  // Damage is no reason to keep it.
    doomed.push_back({id, entry ? entry->page : IsPage(location), location.value_bytes,
                      parts.empty() ? 0 : parts[0].bytes});
  }

  const MutexLock marking(marks_mutex_);
  SNAPVM_CHECK(marks_ == &marks);
  return totals_.Write(DiskSpace::Use::kFreeing, [&](ObjectBatch& batch) -> Status {
    for (const Doomed& each : doomed) {
      if (marks.Has(each.id)) continue;
      ++garbage.objects;
      garbage.bytes += ObjectId::kBytes + each.value_bytes + each.slot_bytes;
      if (dry_run) continue;
      RETURN_IF_ERROR(FromRocks(batch.changes().Delete(database_.objects(), each.id.bytes())));
      batch.Count(each.page, -1, -static_cast<int64_t>(each.value_bytes));
    }
    return OkStatus();
  });
}

// For an object that format 1 stored by itself, and compressed only if it was a page. Reads it only
// if its size could be a node's: an encoding, a mask of two bytes, and ids.
bool ObjectWriter::IsPage(const Location& location) const {
  if (location.value_bytes % ObjectId::kBytes != 3 || location.value_bytes > kKiB) return true;
  rocksdb::PinnableSlice value;
  return database_.db().Get({}, database_.objects(), location.key, &value).ok() &&
         value.ToStringView().starts_with(kZstd);
}

}  // namespace snapvm::storage
