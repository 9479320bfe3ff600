// One request that the policy names as a turn's: it is read whole, may be held, and is answered
// only once the VM has been captured. With its answer, it goes into the transcript.
#pragma once

#include <memory>
#include <string>

#include "server/net/connection_log.h"
#include "server/proxy/client.h"
#include "server/proxy/redactor.h"
#include "server/proxy/turn.h"
#include "snapshot/volume.h"

namespace snapvm::server::proxy {

inline constexpr uint64_t kMaxTurnRequestBytes = 64 * kMiB;
// The rest of an answer still reaches the guest, and is a gap in the transcript.
inline constexpr uint64_t kMaxTranscribedAnswerBytes = 32 * kMiB;

// For one thread, which calls these in order.
class TurnRequest {
 public:
  TurnRequest(TurnKeeper& keeper, Client& client, const Request& request)
      : keeper_(keeper), client_(client), request_(request) {}
  TurnRequest(const TurnRequest&) = delete;
  TurnRequest& operator=(const TurnRequest&) = delete;
  ~TurnRequest();

  // Returns once all of the body has come and the user lets it go, so that the agent now waits for
  // its model. OUT_OF_RANGE for a body that is too long, RESOURCE_EXHAUSTED if there is no room for
  // it now, and otherwise as Client's calls.
  Status AwaitClearance(const std::string& summary);

  // Starts the snapshot.
  void Begin(const std::string& summary);
  bool begun() const { return turn_ != nullptr; }

  // As Turn::MayAnswer. The client's poller is woken when this changes.
  StatusOr<bool> MayAnswer() const;

  // The server's answer, as the guest gets it.
  void NoteAnswer(const Head& head);
  void NoteAnswer(std::string_view data);

  // In place of ConnectionLog::RequestEnded, which it calls once the turn's number is known.
  void End(net::ConnectionLog& log, snapshot::Volumes& volumes, const Redactor& redactor,
           v1::Connection record, net::ConnectionLog::Exchange exchange, bool whole);

 private:
  Status ReadBody();

  TurnKeeper& keeper_;
  Client& client_;
  const Request& request_;
  uint64_t room_bytes_ = 0;
  std::shared_ptr<Turn> turn_;
  Lease watch_;

  int status_ = 0;
  std::string answer_encoding_;
  std::string answer_;
  bool answer_cut_ = false;
};

}  // namespace snapvm::server::proxy
