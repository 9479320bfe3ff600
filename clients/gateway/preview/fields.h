// Which header fields pass between a visitor and a guest.
#pragma once

#include <string>

#include "clients/gateway/http/message.h"
#include "clients/gateway/preview/visit.h"

namespace snapvm::gateway::preview {

// No other protocol is switched to: one such as h2c would carry requests past these filters.
bool AsksForWebSocket(const RequestHead& request);

// The head to send to the guest, with no credential of ours. The body follows in chunks if the
// request has no length.
std::string HeadForGuest(const Visit& visit, const RequestHead& request);

// The fields of a guest's answer that the visitor gets. None says how the body is framed.
Headers FieldsForVisitor(const Visit& visit, const Headers& answer);

}  // namespace snapvm::gateway::preview
