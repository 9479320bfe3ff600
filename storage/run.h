// Runs: objects that are compressed together, and stored as one value. Each is in a slot, whole or
// as a delta against a slot of an earlier run. storage/README.md has the format.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace snapvm::storage {

inline constexpr size_t kMaxRunSlots = 64;

// The most deltas that lie between an object and a whole one.
inline constexpr int kMaxChainLength = 16;

// A slot holds the same content for as long as it holds any, though not always in the same form.
struct Place {
  uint64_t run = 0;  // Runs count from 1, so the default is no place.
  uint32_t slot = 0;

  explicit operator bool() const { return run != 0; }
  // NOLINTNEXTLINE(modernize-use-nullptr): Clang 14 takes the implied `!= 0` for a pointer's.
  auto operator<=>(const Place&) const = default;
};

// What the index has under an object's id.
struct IndexEntry {
  bool page = false;
  Place place;
  uint64_t alone_bytes = 0;  // The size of EncodeObject's value, or 0 if it was not measured.
  std::optional<uint32_t> checksum;  // Of a page that was stored whole.

  static uint32_t ChecksumOf(std::string_view page);

  std::string Encode() const;

  // Nothing for any other value, such as an object that format 1 stored by itself.
  static std::optional<IndexEntry> Decode(std::string_view value);
};

// It is stored apart from the body, so that a collection need not read the pages.
struct RunHeader {
  struct Slot {
    uint32_t size_bytes = 0;  // Before compression. 0 once it has been emptied.
    Place base;               // If it is a delta.
  };

  bool pages = false;  // Or nodes.
  std::vector<Slot> slots;
  uint64_t body_bytes = 0;
  uint64_t body_checksum = 0;

  // For the run with this number.
  std::string Encode(uint64_t number) const;
  static std::optional<RunHeader> Decode(uint64_t number, std::string_view value);

  bool Has(uint32_t slot) const { return slot < slots.size() && slots[slot].size_bytes > 0; }

  // The part of the body that a slot stands for.
  uint64_t ShareOf(uint32_t slot) const;
};

struct EncodedRun {
  RunHeader header;
  std::string body;
};

class Run {
 public:
  explicit Run(bool pages) : header_{.pages = pages} {}

  // Nothing if the body is not the header's.
  static std::optional<Run> Decode(RunHeader header, std::string body);

  // Fills the next slot. No bytes leave it empty.
  void Append(std::string_view bytes, Place base = {});

  // Without the fields on the body, unless it was decoded.
  const RunHeader& header() const { return header_; }
  size_t size_bytes() const { return content_.size(); }

  // A whole object, or a delta.
  std::string_view BytesOf(uint32_t slot) const;

  EncodedRun Encode() const;

 private:
  RunHeader header_;
  std::vector<uint32_t> offsets_;  // Of each slot in content_.
  std::string content_;
};

}  // namespace snapvm::storage
