// What a session's events say about its machine and its snapshots.
#pragma once

#include <optional>
#include <string>

#include "snapvm/v1/step.pb.h"

namespace snapvm {

// Whether the session stood on the event's snapshot from then on.
inline bool NamesHead(const v1::Event& event) {
  return !event.snapshot().empty() &&
         (event.kind() == v1::Event::STEP_ENDED || event.kind() == v1::Event::SNAPSHOT_TAKEN ||
          event.kind() == v1::Event::PAUSED || event.kind() == v1::Event::COMMAND_ENDED);
}

// The others end in whatever snapshot was there already.
inline bool TouchesMachine(const v1::Step& step) {
  return step.kind() != v1::Step::UPDATE && step.kind() != v1::Step::SET_POLICY;
}

// Is fed a session's events in order, and notices when its machine goes away with no last snapshot.
class MachineLossDetector {
 public:
  // `saved_at_removal` is false if the session's head is known not to have the cause REMOVAL.
  explicit MachineLossDetector(bool saved_at_removal) : saved_at_removal_(saved_at_removal) {}

  // What happened, if the event is such a loss. It may hold a guest's text.
  std::optional<std::string> Add(const v1::Event& event) {
    const bool was_running = running_;
    switch (event.kind()) {
      case v1::Event::STEP_STARTED:
      case v1::Event::STEP_ENDED:
        // A step that is interrupted may have outlived its machine.
        running_ |= TouchesMachine(event.step()) && event.step().state() != v1::Step::INTERRUPTED;
        return std::nullopt;
      case v1::Event::RESUMED:
        running_ = true;
        return std::nullopt;
      case v1::Event::FAILED:
        running_ = false;
        return "its machine failed: " + event.detail();
      case v1::Event::PAUSED:
        running_ = false;
        if (!was_running || !event.snapshot().empty()) return std::nullopt;
        return event.detail();
      case v1::Event::REMOVED:
        running_ = false;
        // It reads "with no last snapshot: CAUSE".
        if (!event.detail().empty()) return "it was removed " + event.detail();
        if (!was_running || saved_at_removal_) return std::nullopt;
        return "it was removed with no last snapshot";
      default:
        return std::nullopt;
    }
  }

 private:
  const bool saved_at_removal_;
  bool running_ = false;
};

}  // namespace snapvm
