// Carries one request to its server and the answer back, both at once and in bounded memory.
#pragma once

#include "server/proxy/exchange_recorder.h"
#include "server/proxy/scrubber.h"

namespace snapvm::server::proxy {

// `head` is what the server is sent for `request`. Returns, once the answer is whole, whether
// `server` can take another request. Fails as Client's calls do, or with UNAVAILABLE for a fault of
// the server's or of its turn's snapshot. With `drop_cookies`, the guest is given none to send
// back.
StatusOr<bool> Relay(Client& client, const Request& request, const Head& head, Stream& server,
                     Scrubber& scrubber, ExchangeRecorder& recorder, bool drop_cookies);

}  // namespace snapvm::server::proxy
