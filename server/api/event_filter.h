// Picks events from a record by time, kind and text.
#pragma once

#include <string>

#include "base/status.h"
#include "snapvm/v1/session.pb.h"

namespace snapvm::server {

class EventFilter {
 public:
  // Checks the request's filters. The request must outlive the result.
  static StatusOr<EventFilter> Of(const v1::ListEventsRequest& request);

  bool Passes(const v1::Event& event) const;

 private:
  explicit EventFilter(const v1::ListEventsRequest& request);

  const v1::ListEventsRequest& request_;
  std::u32string text_;  // In lower case.
};

}  // namespace snapvm::server
