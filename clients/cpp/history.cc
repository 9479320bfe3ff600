#include "snapvm/history.h"

#include <algorithm>

#include "clients/cpp/lists.h"
#include "proto/times.h"

namespace snapvm {

StatusOr<v1::ListEventsResponse> HistoryClient::ListEventPage(v1::ListEventsRequest request) const {
  if (request.page_size() == 0) request.set_page_size(sdk::kPageSize);
  sdk::CallOptions options = transport_->Query();
  options.timeout += std::max(FromProto(request.wait()), Duration::zero());
  options.is_continuation = request.has_wait();
  return transport_->Unary<v1::ListEventsResponse>("SessionService/ListEvents", request, options);
}

Status HistoryClient::PurgeSession(v1::PurgeSessionRequest request) const {
  return transport_
      ->Unary<v1::PurgeSessionResponse>("SessionService/PurgeSession", sdk::WithRequestId(request),
                                        transport_->Work())
      .status();
}

}  // namespace snapvm
