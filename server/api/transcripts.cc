#include "server/api/transcripts.h"

#include <map>
#include <optional>
#include <utility>

#include "base/units.h"
#include "server/records/snapshots.h"
#include "server/transcript/outline.h"
#include "server/transcript/stored.h"
#include "server/transcript/utf8.h"

namespace snapvm::server {
namespace {

using transcript::Outline;

// One item may be larger, and then has a message of its own.
constexpr size_t kTranscriptMessageBytes = 512 * kKiB;

std::optional<std::string> OriginOfSnapshot(const snapshot::Catalog& catalog,
                                            const std::string& id) {
  const auto snapshot = catalog.Find(snapshot::kSnapshots, id);
  if (!snapshot.ok() || !*snapshot) return std::nullopt;
  const std::string& session_id = (*snapshot)->info().session_id();
  if (session_id.empty()) return "";
  const auto session = catalog.Find(snapshot::kSessions, session_id);
  if (!session.ok() || !*session) return std::nullopt;
  return (*session)->info().origin().snapshot();
}

// Sends one step, in as many messages as it takes.
class TranscriptStepWriter {
 public:
  TranscriptStepWriter(const StreamWriter<v1::ReadTranscriptResponse>& write,
                       v1::TranscriptStep heading)
      : write_(write), bytes_(heading.ByteSizeLong()) {
    *message_.mutable_step() = std::move(heading);
  }

  Status Add(v1::TranscriptItem item) {
    RETURN_IF_ERROR(MakeRoom(item.ByteSizeLong()));
    *message_.mutable_step()->add_items() = std::move(item);
    return OkStatus();
  }

  Status Add(const v1::ModelCall& call) {
    RETURN_IF_ERROR(MakeRoom(call.ByteSizeLong()));
    *message_.mutable_step()->add_calls() = call;
    return OkStatus();
  }

  bool has_content() const { return has_content_; }

  Status Flush() {
    bytes_ = 0;
    return write_(std::exchange(message_, {}));
  }

 private:
  Status MakeRoom(size_t bytes) {
    constexpr size_t kFramingBytes = 8;
    if (bytes_ + bytes > kTranscriptMessageBytes) RETURN_IF_ERROR(Flush());
    bytes_ += bytes + kFramingBytes;
    has_content_ = true;
    return OkStatus();
  }

  const StreamWriter<v1::ReadTranscriptResponse>& write_;
  v1::ReadTranscriptResponse message_;
  size_t bytes_;
  bool has_content_ = false;
};

v1::TranscriptItem UnendedRequests(const v1::Step& step, uint64_t count) {
  v1::TranscriptItem gap;
  gap.set_kind(v1::TranscriptItem::GAP);
  gap.set_source(v1::TranscriptItem::REQUEST);
  gap.set_text(Cat("the prompt and answer of ", count == 1 ? "a request" : Cat(count, " requests"),
                   " are missing: no end is on record",
                   step.state() == v1::Step::RUNNING ? " yet" : ""));
  return gap;
}

Status SendTranscriptStep(const transcript::StoredTranscript& stored, const v1::Step& step,
                          const Outline::Entry* entry, uint64_t max_text_bytes,
                          const StreamWriter<v1::ReadTranscriptResponse>& write) {
  v1::TranscriptStep heading;
  *heading.mutable_step() = step;
  if (entry != nullptr) {
    if (entry->undone_by) heading.set_undone_by(*entry->undone_by);
    heading.set_last_snapshot(entry->last_snapshot);
  }
  TranscriptStepWriter writer(write, std::move(heading));
  const auto add_item = [&](v1::TranscriptItem& item) {
    if (max_text_bytes > 0) {
      item.set_omitted_bytes(item.omitted_bytes() +
                             transcript::CutUtf8(*item.mutable_text(), max_text_bytes));
    }
    return writer.Add(std::move(item));
  };
  RETURN_IF_ERROR(stored.ReadStep(step.number(), add_item,
                                  [&](const v1::ModelCall& call) { return writer.Add(call); }));
  if (entry != nullptr && entry->unended_requests > 0) {
    RETURN_IF_ERROR(writer.Add(UnendedRequests(step, entry->unended_requests)));
  }
  const bool goes_back = step.kind() == v1::Step::REWIND || step.kind() == v1::Step::RESTORE_FILES;
  return entry != nullptr || goes_back || writer.has_content() ? writer.Flush() : OkStatus();
}

}  // namespace

Status ReadTranscript(Database& db, SessionRegistry& sessions, const Caller& caller,
                      const v1::ReadTranscriptRequest& in,
                      const StreamWriter<v1::ReadTranscriptResponse>& write,
                      const storage::Progress& progress) {
  if (in.has_last_step() && in.last_step() < in.first_step()) {
    return Error(v1::INVALID_REQUEST, "the last step is before the first; swap them");
  }
  ASSIGN_OR_RETURN(const auto session, sessions.Find(caller, in.session()));
  const snapshot::Catalog& catalog = db.catalog();
  const std::string prefix = snapshot::Key(session->id(), "");

  // The steps come from the events too, so that all is as of one entry though the session runs on.
  Outline outline([&](const std::string& id) { return OriginOfSnapshot(catalog, id); });
  std::map<uint64_t, uint64_t> latest_events;  // By step.
  uint64_t last_sequence = 0;
  const auto take = [&](std::string_view, const v1::Event& event) -> StatusOr<bool> {
    if (in.last_sequence() > 0 && event.sequence() > in.last_sequence()) return false;
    RETURN_IF_ERROR(progress("", 0, 0));
    outline.Add(event);
    last_sequence = event.sequence();
    const uint64_t step = event.step().number();
    if (event.has_step() && step >= in.first_step() &&
        (!in.has_last_step() || step <= in.last_step())) {
      latest_events[step] = last_sequence;
    }
    return true;
  };
  RETURN_IF_ERROR(catalog.Scan(snapshot::kEvents, prefix, "", take));
  const std::map<uint64_t, Outline::Entry> entries = std::move(outline).Finish();

  const transcript::StoredTranscript stored(catalog, db.volumes(), session->id(), last_sequence);
  for (const auto& [number, sequence] : latest_events) {
    RETURN_IF_ERROR(progress("", 0, 0));
    ASSIGN_OR_RETURN(v1::Event event,
                     catalog.Get(snapshot::kEvents, snapshot::Key(session->id(), sequence)));
    RETURN_IF_ERROR(MarkIfUnsynced(catalog, *event.mutable_step()));
    const auto entry = entries.find(number);
    RETURN_IF_ERROR(SendTranscriptStep(stored, event.step(),
                                       entry == entries.end() ? nullptr : &entry->second,
                                       in.max_text_bytes(), write));
  }
  return OkStatus();
}

}  // namespace snapvm::server
