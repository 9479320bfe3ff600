#include "server/transcript/transcriber.h"

#include <utility>

#include "server/transcript/bodies.h"
#include "server/transcript/limits.h"
#include "server/transcript/part.h"
#include "server/transcript/stored.h"

namespace snapvm::server {
namespace {

std::unique_ptr<transcript::RecordedItems> LoadRecordedItems(const snapshot::Catalog& catalog,
                                                             snapshot::Volumes& volumes,
                                                             const std::string& session_id) {
  auto recorded = std::make_unique<transcript::RecordedItems>();
  const auto add = [&](const v1::TranscriptItem& item) {
    recorded->Add(item.hash());
    return OkStatus();
  };
  // What cannot be read is only recorded once more.
  transcript::StoredTranscript(catalog, volumes, session_id).ForEachItem(add).IgnoreError();
  return recorded;
}

}  // namespace

Transcriber::Transcriber(const snapshot::Catalog& catalog, snapshot::Volumes& volumes,
                         std::string session_id)
    : catalog_(catalog), volumes_(volumes), session_id_(std::move(session_id)) {}

Transcriber::~Transcriber() = default;

Transcriber::Part Transcriber::Transcribe(const Body& request, int status, const Body& answer,
                                          const Redact& redact) {
  const MutexLock lock(mutex_);
  if (!recorded_) recorded_ = LoadRecordedItems(catalog_, volumes_, session_id_);
  const v1::TranscriptPart part = transcript::MakePart(
      transcript::ReadRequest({request.bytes, request.encoding, request.whole}),
      transcript::ReadAnswer(status, {answer.bytes, answer.encoding, answer.whole}), redact,
      *recorded_);
  return {part.SerializeAsString(), transcript::SummaryOfAnswer(part)};
}

uint64_t Transcriber::MaxExpansion(uint64_t compressed_bytes) {
  return transcript::MaxDecompressedBytes(compressed_bytes);
}

void Transcriber::Reload() {
  const MutexLock lock(mutex_);
  recorded_.reset();
}

}  // namespace snapvm::server
