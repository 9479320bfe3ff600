// Picks events from a record by time, kind and text.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/status.h"
#include "server/transcript/stored.h"
#include "snapvm/v1/session.pb.h"

namespace snapvm::server {

class EventFilter {
 public:
  // Checks the request's filters. The request must outlive the result.
  static StatusOr<EventFilter> Of(const v1::ListEventsRequest& request);

  bool Passes(const v1::Event& event) const;

  // The same, and a turn also mentions what was said in it. For the events of one session.
  StatusOr<bool> Passes(const v1::Event& event, const transcript::StoredTranscript& transcript);

 private:
  explicit EventFilter(const v1::ListEventsRequest& request);

  bool PassesButForText(const v1::Event& event) const;

  const v1::ListEventsRequest& request_;
  std::u32string text_;  // In lower case.
  std::map<uint64_t, bool> searched_turns_;
};

}  // namespace snapvm::server
