#include "server/api/event_filter.h"

#include <algorithm>
#include <bit>
#include <clocale>
#include <cwctype>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "base/units.h"
#include "proto/errors.h"
#include "server/core/validation.h"

namespace snapvm::server {
namespace {

constexpr size_t kMaxTextBytes = kKiB;
constexpr int kMaxKinds = 256;
// Shorter text, such as "bad" or "443", would begin some ids by chance.
constexpr size_t kMinIdDigits = 6;

// The characters of `text`, which Protobuf has found to be UTF-8, in lower case.
std::u32string Folded(std::string_view text) {
  // The daemon's own locale knows only ASCII.
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  std::u32string folded;
  folded.reserve(text.size());
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<unsigned char>(text[i++]);
    const int length = std::countl_one(lead);
    if (length == 0) {
      folded += static_cast<unsigned char>(absl::ascii_tolower(lead));
      continue;
    }
    char32_t character = lead & (0x7fU >> length);
    for (int more = length - 1; more > 0 && i < text.size(); --more) {
      character = (character << 6) | (static_cast<unsigned char>(text[i++]) & 0x3fU);
    }
    folded += unicode != nullptr ? towlower_l(character, unicode) : character;
  }
  return folded;
}

// Looks for one text in the parts of an event that people wrote or would search for.
class Search {
 public:
  explicit Search(const std::u32string& text) : text_(text) {}

  bool In(const v1::Event& event) const {
    return InAny(event.detail(), event.caller()) || Begins(event.snapshot()) ||
           std::ranges::any_of(event.expired_snapshots(),
                               [this](const auto& id) { return Begins(id); }) ||
           Begins(event.command_id()) || (event.has_step() && In(event.step())) ||
           (event.has_connection() && In(event.connection())) ||
           (event.has_approval() && In(event.approval())) ||
           (event.has_policy() && In(event.policy()));
  }

  // A system prompt or a tool's definition mentions much that never happened.
  bool In(const v1::TranscriptItem& item) const {
    return item.kind() != v1::TranscriptItem::SYSTEM &&
           item.kind() != v1::TranscriptItem::TOOL_DEFINITION && InAny(item.name(), item.text());
  }

 private:
  bool In(const std::string& field) const { return Folded(field).find(text_) != std::string::npos; }

  bool Begins(const std::string& id) const {
    return text_.size() >= kMinIdDigits && Folded(id).starts_with(text_);
  }

  template <typename... Parts>
  bool InAny(const Parts&... parts) const {
    return (In(parts) || ...);
  }

  template <typename Part>
  bool In(const google::protobuf::RepeatedPtrField<Part>& parts) const {
    return std::any_of(parts.begin(), parts.end(), [&](const Part& part) { return In(part); });
  }

  bool In(const v1::Step& step) const {
    const auto in_label = [&](const auto& label) {
      return In(Cat(label.first, "=", label.second));
    };
    return InAny(step.summary(), step.caller(), step.tool(), step.error().message(),
                 step.network().refusals(), step.turn().answer()) ||
           Begins(step.command_id()) || Begins(step.request_id()) ||
           std::any_of(step.labels().begin(), step.labels().end(), in_label);
  }

  bool In(const v1::Connection& connection) const {
    return InAny(Cat(connection.host(), ":", connection.port()), connection.address(),
                 connection.rule(), connection.detail(), connection.tools(),
                 connection.request().url(), connection.request().secrets()) ||
           Begins(connection.approval_id());
  }

  bool In(const v1::Approval& approval) const {
    return InAny(approval.subject(), approval.rule(), approval.requester(), approval.decider(),
                 approval.comment(), approval.details()) ||
           Begins(approval.id());
  }

  bool In(const v1::Policy& policy) const {
    return InAny(policy.network(), policy.commands(), policy.writes(), policy.tools(),
                 policy.secrets(), policy.turns());
  }
  bool In(const v1::NetworkRule& rule) const {
    return InAny(Cat(rule.host(), rule.path()), rule.note());
  }
  bool In(const v1::CommandRule& rule) const { return InAny(rule.pattern(), rule.note()); }
  bool In(const v1::WriteRule& rule) const { return InAny(rule.path(), rule.note()); }
  bool In(const v1::ToolGrant& tool) const {
    return InAny(tool.name(), tool.note(), tool.network(), tool.secrets());
  }

  const std::u32string& text_;
};

// Without arithmetic, which a caller's times could overflow.
bool IsBefore(const google::protobuf::Timestamp& a, const google::protobuf::Timestamp& b) {
  return std::pair(a.seconds(), a.nanos()) < std::pair(b.seconds(), b.nanos());
}

}  // namespace

EventFilter::EventFilter(const v1::ListEventsRequest& request)
    : request_(request), text_(Folded(request.text())) {}

StatusOr<EventFilter> EventFilter::Of(const v1::ListEventsRequest& request) {
  RETURN_IF_ERROR(CheckSize("the text to look for", request.text().size(), kMaxTextBytes));
  if (request.kinds_size() > kMaxKinds) {
    return Error(v1::LIMIT_EXCEEDED, Cat("at most ", kMaxKinds, " kinds of event can be given"));
  }
  if (request.has_start_time() && request.has_end_time() &&
      IsBefore(request.end_time(), request.start_time())) {
    return Error(v1::INVALID_REQUEST, "the end time is before the start time; swap them");
  }
  return EventFilter(request);
}

bool EventFilter::PassesButForText(const v1::Event& event) const {
  if (request_.has_start_time() && IsBefore(event.time(), request_.start_time())) return false;
  if (request_.has_end_time() && !IsBefore(event.time(), request_.end_time())) return false;
  const auto& kinds = request_.kinds();
  return kinds.empty() || std::find(kinds.begin(), kinds.end(), event.kind()) != kinds.end();
}

bool EventFilter::Passes(const v1::Event& event) const {
  return PassesButForText(event) && (text_.empty() || Search(text_).In(event));
}

StatusOr<bool> EventFilter::Passes(const v1::Event& event,
                                   const transcript::StoredTranscript& transcript) {
  if (Passes(event)) return true;
  if (event.step().kind() != v1::Step::TURN || !PassesButForText(event)) return false;
  // A turn has two events, and is read once.
  const auto [searched, is_first] = searched_turns_.try_emplace(event.step().number(), false);
  bool& found = searched->second;
  if (!is_first) return found;
  const auto search = [&](const v1::TranscriptItem& item) {
    found = found || Search(text_).In(item);
    return OkStatus();
  };
  RETURN_IF_ERROR(transcript.ReadStep(event.step().number(), search,
                                      [](const v1::ModelCall&) { return OkStatus(); }));
  return found;
}

}  // namespace snapvm::server
