// A guest's request, once it is sure that its server will read it as the policy does.
#pragma once

#include <string>

#include "server/proxy/http.h"
#include "server/proxy/request_policy.h"

namespace snapvm::server::proxy {

struct Request : GuestRequest {
  // What the server is to be sent, but for any secrets.
  Head head;
  bool expects_invitation = false;  // It holds its body back until it gets "100 Continue".

  bool is_websocket() const { return head.method != line.method; }
  bool chunked() const { return head.has_body && !head.length; }

  // As Exchange.key.
  std::string Key() const;
};

// Fails with a clause that says why: PERMISSION_DENIED if it is for another host than it was sent
// to, and otherwise INVALID_ARGUMENT.
StatusOr<Request> CheckRequest(Head head, const Destination& destination, bool secure);

}  // namespace snapvm::server::proxy
