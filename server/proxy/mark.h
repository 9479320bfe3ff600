// The requests that the daemon answers itself, at policy::kMarkHost.
#pragma once

#include "server/proxy/exchange_recorder.h"
#include "server/proxy/turn.h"

namespace snapvm::server::proxy {

// For "POST /mark", makes a MARK step whose summary is the body, and answers with its number.
void AnswerMark(TurnKeeper& keeper, Client& client, const Request& request,
                const Redactor& redactor, ExchangeRecorder& recorder);

}  // namespace snapvm::server::proxy
