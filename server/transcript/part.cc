#include "server/transcript/part.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "server/transcript/limits.h"
#include "server/transcript/utf8.h"
#include "storage/object.h"

namespace snapvm::server::transcript {
namespace {

using v1::TranscriptItem;
using Redaction = std::function<std::string(std::string_view)>;
using ItemList = google::protobuf::RepeatedPtrField<TranscriptItem>;

constexpr size_t kItemHashBytes = 16;
constexpr size_t kMaxSummaryBytes = 200;

// Clients trim an answer before they repeat it.
std::string HashOfItem(const TranscriptItem& item) {
  const storage::ObjectId text =
      storage::ObjectId::Of(ToStd(absl::StripAsciiWhitespace(item.text())));
  const std::string all = Cat(static_cast<int>(item.kind()), item.failed() ? "!" : " ",
                              text.bytes(), item.name().size(), " ", item.name(), item.call_id());
  return std::string(storage::ObjectId::Of(all).bytes().substr(0, kItemHashBytes));
}

// Redacts first, so that no cut leaves the start of a secret. Returns how many bytes it cut.
size_t CleanText(std::string& text, size_t max_bytes, const Redaction& redact) {
  if (text.empty()) return 0;
  text = ValidUtf8(redact(text));
  return CutUtf8(text, max_bytes);
}

// Moves the items that have `source` to `out`. Returns how many it left out as repeats.
uint64_t KeepItems(std::vector<TranscriptItem>& items, TranscriptItem::Source source,
                   const Redaction& redact, RecordedItems& recorded, ItemList& out) {
  uint64_t repeats = 0;
  size_t kept = 0;
  size_t kept_bytes = 0;
  size_t dropped = 0;
  for (TranscriptItem& item : items) {
    if (item.source() != source) continue;
    item.set_hash(HashOfItem(item));
    if (source == TranscriptItem::CONTEXT && recorded.Find(item.hash())) {
      ++repeats;
      continue;
    }
    const bool raw = item.kind() == TranscriptItem::GAP || item.kind() == TranscriptItem::ERROR;
    item.set_omitted_bytes(
        CleanText(*item.mutable_text(), raw ? kMaxRawTextBytes : kMaxTextBytes, redact));
    CleanText(*item.mutable_name(), kMaxNameBytes, redact);
    CleanText(*item.mutable_call_id(), kMaxNameBytes, redact);
    const size_t bytes = item.ByteSizeLong();
    if (kept == kMaxItems || kept_bytes + bytes > kMaxItemsBytes) {
      ++dropped;
      continue;
    }
    ++kept;
    kept_bytes += bytes;
    recorded.Add(item.hash());
    out.Add()->Swap(&item);
  }
  if (dropped > 0) {
    TranscriptItem& gap = *out.Add();
    gap.set_kind(TranscriptItem::GAP);
    gap.set_source(source);
    gap.set_text(Cat(dropped, " more items are left out: the limit is ", kMaxItems, " items or ",
                     FormatSize(kMaxItemsBytes)));
  }
  return repeats;
}

std::string_view FirstLine(std::string_view text) {
  text = ToStd(absl::StripLeadingAsciiWhitespace(ToAbsl(text)));
  return text.substr(0, std::min(text.find('\n'), kMaxSummaryBytes + 8));
}

std::string SummaryOfCall(const TranscriptItem& call) {
  std::string_view line = FirstLine(call.text());
  for (const std::string_view name : kMainArguments) {
    if (line.starts_with(Cat(name, ": "))) {
      line.remove_prefix(name.size() + 2);
      break;
    }
  }
  return Cat(call.name(), line.empty() ? "" : ": ", line);
}

}  // namespace

RecordedItems::Hash RecordedItems::Unpack(std::string_view hash) {
  std::array<uint64_t, 2> words{};
  if (hash.size() == sizeof words) std::memcpy(words.data(), hash.data(), sizeof words);
  return {words[0], words[1]};
}

void RecordedItems::Add(std::string_view hash) {
  if (newer_.size() >= capacity_) older_ = std::exchange(newer_, {});
  newer_.insert(Unpack(hash));
}

bool RecordedItems::Find(std::string_view hash) {
  if (newer_.contains(Unpack(hash))) return true;
  if (!older_.contains(Unpack(hash))) return false;
  Add(hash);
  return true;
}

v1::TranscriptPart MakePart(BodyContent request, BodyContent answer, const Redaction& redact,
                            RecordedItems& recorded) {
  v1::TranscriptPart part;
  v1::ModelCall& call = *part.mutable_call() = std::move(answer.call);
  if (call.model().empty()) call.set_model(request.call.model());
  CleanText(*call.mutable_model(), kMaxNameBytes, redact);
  CleanText(*call.mutable_stop_reason(), kMaxNameBytes, redact);
  ItemList& asked = *part.mutable_request();
  call.set_repeated_items(
      KeepItems(request.items, TranscriptItem::CONTEXT, redact, recorded, asked));
  KeepItems(request.items, TranscriptItem::REQUEST, redact, recorded, asked);
  KeepItems(answer.items, TranscriptItem::MODEL, redact, recorded, *part.mutable_answer());
  return part;
}

std::string SummaryOfAnswer(const v1::TranscriptPart& part) {
  std::string calls;
  std::string_view text;
  std::string_view trouble;
  for (const TranscriptItem& item : part.answer()) {
    if (item.kind() == TranscriptItem::TOOL_CALL && calls.size() <= kMaxSummaryBytes) {
      calls += Cat(calls.empty() ? "" : "; ", SummaryOfCall(item));
    }
    if (item.kind() == TranscriptItem::ANSWER && text.empty()) text = FirstLine(item.text());
    if ((item.kind() == TranscriptItem::ERROR || item.kind() == TranscriptItem::GAP) &&
        trouble.empty()) {
      trouble = FirstLine(item.text());
    }
  }
  return Printable(!calls.empty() ? calls : !text.empty() ? text : trouble, kMaxSummaryBytes);
}

}  // namespace snapvm::server::transcript
