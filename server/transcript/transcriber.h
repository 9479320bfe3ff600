// Turns a model's requests and answers into a session's transcript.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/mutex.h"
#include "snapshot/catalog.h"
#include "snapshot/volume.h"

namespace snapvm::server {

namespace transcript {
class RecordedItems;
}

// One for a session. Thread-safe. Any input is safe.
class Transcriber {
 public:
  struct Body {
    std::string_view bytes;
    std::string_view encoding;  // Its Content-Encoding, or empty.
    bool whole = true;          // Otherwise it broke off, or was cut at a limit.
  };

  // The most that a body of this size is read as, once it is decompressed.
  static uint64_t MaxExpansion(uint64_t compressed_bytes);

  // Takes the values of secrets out of a text.
  using Redact = std::function<std::string(std::string_view)>;

  struct Part {
    std::string record;  // A v1::TranscriptPart, for Exchange.transcript.
    std::string answer;  // One short printable line: the tool calls, or else the answer's start.
  };

  Transcriber(const snapshot::Catalog& catalog, snapshot::Volumes& volumes, std::string session_id);
  ~Transcriber();

  // `status` is the answer's, or 0 if none came. It never fails: what cannot be read is named as a
  // gap.
  Part Transcribe(const Body& request, int status, const Body& answer, const Redact& redact);

  // For when a part could not be stored. The next one then has the history that it lost.
  void Reload();

 private:
  const snapshot::Catalog& catalog_;
  snapshot::Volumes& volumes_;
  const std::string session_id_;

  // Held while bodies are parsed too, so that a guest has only one pair in memory as JSON.
  Mutex mutex_;
  std::unique_ptr<transcript::RecordedItems> recorded_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace snapvm::server
