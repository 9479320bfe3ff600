#include "server/egress/session_network.h"

namespace snapvm::server {

// UNWRITTEN
SessionNetwork::SessionNetwork(Session&) {}
SessionNetwork::~SessionNetwork() = default;
void SessionNetwork::Open(const std::shared_ptr<Guest>&) {}
void SessionNetwork::CutConnections() {}
void SessionNetwork::AddPendingEvents(SessionChange&) {}
void SessionNetwork::Describe(v1::Step&) {}
void SessionNetwork::Committed(const SessionChange&) {}

}  // namespace snapvm::server
