#include "server/transcript/stored.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>

#include "server/records/payload.h"
#include "server/transcript/limits.h"

namespace snapvm::server::transcript {
namespace {

using store::v1::Exchange;

// A bundle's parts were made by somebody else, and a short one could unfold into millions of items.
// Each field of a part is a length and that many bytes.
bool HasFewFields(const std::string& bytes) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                                            static_cast<int>(bytes.size()));
  for (size_t fields = 0; fields <= 4 * kMaxItems; ++fields) {
    const uint32_t tag = in.ReadTag();
    if (tag == 0) return true;
    int length = 0;
    if ((tag & 7) != 2 || !in.ReadVarintSizeAsInt(&length) || !in.Skip(length)) return false;
  }
  return false;
}

StatusOr<v1::TranscriptPart> LoadPart(snapshot::Volumes& volumes, const store::v1::Blob& blob) {
  const Status malformed = absl::DataLossError("its record is malformed");
  if (SizeOf(blob) > kMaxPartBytes) return malformed;
  ASSIGN_OR_RETURN(const std::string bytes, snapshot::ReadBlob(volumes, blob));
  v1::TranscriptPart part;
  if (!HasFewFields(bytes) || !part.ParseFromString(bytes)) return malformed;
  const auto too_large = [](const auto& message) {
    return message.ByteSizeLong() > kMaxTextBytes + 4 * kKiB;
  };
  if (std::any_of(part.request().begin(), part.request().end(), too_large) ||
      std::any_of(part.answer().begin(), part.answer().end(), too_large) ||
      too_large(part.call())) {
    return malformed;
  }
  return part;
}

v1::TranscriptItem UnreadablePart(const Status& cause) {
  v1::TranscriptItem gap;
  gap.set_kind(v1::TranscriptItem::GAP);
  gap.set_source(v1::TranscriptItem::REQUEST);
  gap.set_text(Cat("a request to the model cannot be shown: ", Printable(ToStd(cause.message()))));
  return gap;
}

// An exchange is stored once for each of its steps, so a step that is not among them cannot have
// it.
uint64_t StepAmong(const Exchange& exchange, bool named, uint64_t step, uint64_t otherwise) {
  const auto& steps = exchange.steps();
  return named && std::find(steps.begin(), steps.end(), step) != steps.end() ? step : otherwise;
}

}  // namespace

Status StoredTranscript::ReadStep(uint64_t step, const ItemVisitor& item,
                                  const CallVisitor& call) const {
  return ReadExchanges(Cat(snapshot::KeyPart(step), "/"), item, call);
}

Status StoredTranscript::ForEachItem(const ItemVisitor& item) const {
  return ReadExchanges("", item, [](const v1::ModelCall&) { return OkStatus(); });
}

Status StoredTranscript::ReadExchanges(const std::string& prefix, const ItemVisitor& item,
                                       const CallVisitor& call) const {
  const std::string last_entry = snapshot::KeyPart(last_sequence_);
  const auto visit = [&](std::string_view rest, const Exchange& exchange) -> StatusOr<bool> {
    if (exchange.steps().empty()) return true;
    if (!exchange.has_transcript() && !exchange.has_turn_step()) return true;
    const std::string key = Cat(prefix, rest);  // STEP/ENTRY/INDEX
    if (key.substr(key.find('/') + 1, last_entry.size()) > last_entry) return true;
    const uint64_t latest = *std::max_element(exchange.steps().begin(), exchange.steps().end());
    const uint64_t asked =
        StepAmong(exchange, exchange.has_turn_step(), exchange.turn_step(), latest);
    const uint64_t answered =
        StepAmong(exchange, exchange.has_answer_step(), exchange.answer_step(), asked);
    const bool has_request = key.starts_with(snapshot::KeyPart(asked));
    const bool has_answer = key.starts_with(snapshot::KeyPart(answered));
    if (!has_request && !has_answer) return true;

    StatusOr<v1::TranscriptPart> part = absl::DataLossError("it could not be stored");
    if (exchange.has_transcript()) part = LoadPart(volumes_, exchange.transcript());
    if (!part.ok()) {
      v1::TranscriptItem gap = UnreadablePart(part.status());
      RETURN_IF_ERROR(item(gap));
      return true;
    }
    if (has_request) {
      for (v1::TranscriptItem& each : *part->mutable_request()) RETURN_IF_ERROR(item(each));
    }
    if (has_answer) {
      for (v1::TranscriptItem& each : *part->mutable_answer()) RETURN_IF_ERROR(item(each));
      RETURN_IF_ERROR(call(part->call()));
    }
    return true;
  };
  return catalog_.Scan(snapshot::kExchanges, snapshot::Key(session_id_, prefix), "", visit);
}

}  // namespace snapvm::server::transcript
