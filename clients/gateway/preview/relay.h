// Carries one request to a guest's port, and the answer back, both at once.
#pragma once

#include <chrono>

#include "clients/cpp/connection.h"
#include "clients/gateway/http/exchange.h"
#include "clients/gateway/preview/visit.h"

namespace snapvm::gateway::preview {

struct RelayLimits {
  // For the guest to take more of the request, and after its end to send the head of the answer.
  Duration answer = std::chrono::minutes(10);
  // For more of the answer's body, or for a byte either way on a WebSocket.
  Duration silence = std::chrono::hours(1);
  // For one side to close after the other.
  Duration closing = std::chrono::seconds(5);
};

// `guest` is a call of PortService.Connect that has said `connected`. A failure's message is fit
// for any visitor.
Status Relay(const Visit& visit, Exchange& http, sdk::Call& guest, const RelayLimits& limits = {});

}  // namespace snapvm::gateway::preview
